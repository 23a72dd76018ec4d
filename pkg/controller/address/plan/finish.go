package plan

func (p *planner) finish() {
	p.explainPods()
	p.explainNodes()
	p.watchHeartbeats()
	p.shunSilentNodes()
	p.routeAroundQuietGateways()
	p.dedicateGatewayNodes()
	p.refreshRecords()
	p.findUnfinished()
	p.decideYield()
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
