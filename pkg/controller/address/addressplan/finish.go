package addressplan

func (p *planner) finish() {
	p.explainWaiting()
	p.refreshRecords()
	p.findUnfinished()
	p.decideYield()
	// After that, so that the leader does not stay for them.
	p.lookForPTRs()
	p.lookForRoutes()
}

func (p *planner) findUnfinished() {
	for _, a := range p.addresses {
		if a.status.Busy() && !p.waitsForOtherReplica(a.status) {
			p.plan.Unfinished = append(p.plan.Unfinished, a.ip)
		}
	}
}
