package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// useCordonedNodes gives an address that has lost its holder to a node that is merely cordoned, if no other node wants it.
// Some tools cordon nodes and never drain them, and a DaemonSet's pod serves there as well as anywhere.
func (p *planner) useCordonedNodes() {
	for _, pool := range p.Pools.All {
		if !p.active(pool) || pool.FollowsPods() {
			continue
		}
		cordoned := p.cordonedNodes(pool)
		if len(cordoned) == 0 || !p.runsOnCordonedNodes(pool) {
			continue
		}
		supply := p.supplyOf(pool, nil)
		supply.addresses = slices.DeleteFunc(supply.addresses, func(a *Address) bool { return !a.isMissed() })
		for _, n := range cordoned {
			d := demand{pool: pool, node: n}
			if a := p.choose(d, supply); a != nil && p.checkInstance(n).Cause == "" {
				c := p.deliver(d, a)
				c.reason = record.ReasonLastResort
				p.propose(c)
			}
		}
	}
}

// cordonedNodes returns none while it is not known whether some other node can take an address.
func (p *planner) cordonedNodes(pool *pool.Pool) (nodes []*Node) {
	for _, n := range p.NodesOf[pool] {
		if n.obstacle.Cause == CauseUndecided {
			return nil
		}
		merelyCordoned := n.obstacle.Cause == CauseLeaving && n.handsOver() && !kube.NodeBeingRemoved(n.Node, p.LeavingTaints)
		if merelyCordoned && n.ready && !n.quiet && p.byInstance[n.ID] == n && p.ledger.nodes[n] == nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// runsOnCordonedNodes is also true if the pool's pods are all gone. Any workload but a DaemonSet would have a Pending pod then.
func (v *View) runsOnCordonedNodes(pl *pool.Pool) bool {
	workload := v.Workloads[pl.Name]
	needsScheduler := func(pod *corev1.Pod) bool { return !kube.PinnedToNode(pod) }
	return !pl.HasPods() || (workload.Listed && !slices.ContainsFunc(workload.Pods, needsScheduler))
}

// isMissed reports whether a free address has had a holder, and nobody has taken it out of service.
func (a *Address) isMissed() bool {
	rule := a.Status.Rule()
	return len(a.Status.History) > 0 && (rule.Accident || rule.Absence == record.Missed)
}
