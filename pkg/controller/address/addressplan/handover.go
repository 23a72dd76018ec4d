package addressplan

import (
	"slices"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

// Drain is what is known of the pods on one node.
type Drain struct {
	// Finished is true if only DaemonSet, mirror and ended pods remain.
	Finished bool
	// LastEviction is the latest EvictedAt of any pod that was seen there.
	LastEviction time.Time
}

// handsOver is false for the cordon of a CycleNodeRequest, which asks for the move itself.
func (n *node) handsOver() bool { return n.leaving && n.Annotations[kube.CordonedBy] == "" }

// reviewDrain has a leaving holder's pods watched, whether a node waits or not: an evicted pod is soon gone.
func (v *view) reviewDrain(a *poolAddress, n *node) {
	policy := a.pool.Handover()
	if !n.handsOver() || (policy != v1alpha1.HandoverWhenEvicted && policy != v1alpha1.HandoverWhenDrained) {
		return
	}
	v.needs.WatchPods = append(v.needs.WatchPods, n.Name)
	since, seen := v.LeavingSince[n.Name]
	if since = since.Add(-leavingLag); !seen {
		since = v.Now.Add(-unseenDrain)
	}
	recorded := a.status.evictedAt()
	a.evicted = policy == v1alpha1.HandoverWhenEvicted && (v.Drains[n.Name].LastEviction.After(since) || (recorded != nil && (!seen || recorded.After(since))))
}

func (v *view) handoverDue(a *poolAddress) bool {
	switch policy := a.pool.Handover(); {
	case a.heldOn != nil || !a.holder.handsOver() || policy == v1alpha1.HandoverWhenGone:
		return false
	case policy == v1alpha1.HandoverWhenLeaving:
		return true
	default:
		return v.Drains[a.holder.Name].Finished && (a.evicted || policy == v1alpha1.HandoverWhenDrained)
	}
}

// handOver passes the addresses of leaving holders to Ready waiting nodes.
func (p *planner) handOver() {
	for _, pool := range p.Pools.All {
		if !p.active(pool) || pool.FollowsPods() {
			continue
		}
		due := p.movable(pool, p.handoverDue)
		if len(due) == 0 {
			continue
		}
		queue, waits := p.queue(pool), pool.HasPods() && p.handoverUnderWay(pool)
		if pool.HasPods() {
			slices.SortStableFunc(due, func(a, b *poolAddress) int { return trueFirst(!a.serving, !b.serving) })
		}
		for _, a := range due {
			if n := p.successor(a, queue); n != nil && !waits {
				p.propose(p.send(a, n, ReasonHandover))
				waits = pool.HasPods()
			}
		}
	}
}

func (p *planner) handoverUnderWay(pool *Pool) bool {
	return slices.ContainsFunc(p.plan.Orders, func(o Order) bool { return o.Pool == pool.Name && o.Reason == ReasonHandover }) ||
		slices.ContainsFunc(p.addressesOf[pool], func(a *poolAddress) bool {
			s := a.status
			return s.Reason == ReasonHandover && s.Target != nil && (s.Moving() || !a.serving) && !p.due(s.Since.Add(handoverPatience))
		})
}
