package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
)

// countShortfalls counts, for each pool, the nodes that a new address would go to. The reserve controller buys
// addresses by that count, and never gives one back. So a node counts for only one of the pools that can buy.
func (p *planner) countShortfalls() {
	p.plan.Shortfall = map[string]int{}
	for _, n := range p.Selected {
		if n.Holds || n.Verdict.Cause != CauseExhausted {
			continue
		}
		serving := slices.DeleteFunc(slices.Clone(n.Pools), func(pl *pool.Pool) bool { return !p.wouldServe(pl, n) })
		buyer := p.buyerAmong(serving)
		for _, pl := range serving {
			if buyer == nil || buyer == pl || pl.Spec.Reserve == nil {
				p.plan.Shortfall[pl.Name]++
			}
		}
	}
}

// wouldServe reports whether the pool would give the node an address if it had one.
func (p *planner) wouldServe(pl *pool.Pool, n *Node) bool {
	if pl.FollowsPods() {
		return !p.mostlyHeld(pl) && slices.ContainsFunc(p.waitingPods, func(w waitingPod) bool { return w.node == n && w.pool == pl })
	}
	return !p.mostlyHeld(pl) && !n.Leaving
}

// buyerAmong returns the pool that is to reserve one more address, or nil. A pool that is below its count does so anyway.
func (p *planner) buyerAmong(pools []*pool.Pool) *pool.Pool {
	var belowMax *pool.Pool
	for _, pl := range pools {
		reserved := meta.FindStatusCondition(pl.Status.Conditions, v1alpha1.ConditionReserved)
		refused := reserved != nil && (reserved.Reason == v1alpha1.ReasonQuotaExceeded || reserved.Reason == v1alpha1.ReasonRefused)
		if pl.Spec.Reserve == nil || pl.Spec.Paused || refused {
			continue
		}
		switch size := len(p.addressesOf[pl]) + p.plan.Shortfall[pl.Name]; {
		case size < int(pl.Spec.Reserve.Count):
			return pl
		case size < int(pl.Spec.Reserve.Max) && belowMax == nil:
			belowMax = pl
		}
	}
	return belowMax
}
