package plan

func (p *planner) finish() {
	clear(p.spares)
	p.watchHeartbeats()
	p.explainWaiting()
	p.refreshRecords()
	p.findUnfinished()
	p.decideYield()
	// After that, so that the leader does not stay for them.
	p.lookForPTRs()
	p.lookForRoutes()
}

func (p *planner) findUnfinished() {
	for _, a := range p.Addresses {
		if a.Status.Busy() && !p.WaitsForOtherReplica(a.Status) {
			p.plan.Unfinished = append(p.plan.Unfinished, a.IP)
		}
	}
}
