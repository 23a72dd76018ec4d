package plan

import (
	"slices"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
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
func (n *Node) handsOver() bool { return n.Leaving && n.Annotations[kube.CordonedBy] == "" }

// reviewDrain has a leaving holder's pods watched, whether a node waits or not: an evicted pod is soon gone.
func (v *View) reviewDrain(a *Address, n *Node) {
	policy := a.Pool.Handover()
	if !n.handsOver() || (policy != v1alpha1.HandoverWhenEvicted && policy != v1alpha1.HandoverWhenDrained) {
		return
	}
	v.needs.WatchPods = append(v.needs.WatchPods, n.Name)
	since, seen := v.LeavingSince[n.Name]
	if since = since.Add(-leavingLag); !seen {
		since = v.Now.Add(-unseenDrain)
	}
	recorded := a.Status.EvictedAt()
	a.evicted = policy == v1alpha1.HandoverWhenEvicted && (v.Drains[n.Name].LastEviction.After(since) || (recorded != nil && (!seen || recorded.After(since))))
}

func (v *View) handoverDue(a *Address) bool {
	switch policy := a.Pool.Handover(); {
	case a.HeldOn != nil || !a.Holder.handsOver() || policy == v1alpha1.HandoverWhenGone:
		return false
	case policy == v1alpha1.HandoverWhenLeaving:
		return true
	default:
		return v.Drains[a.Holder.Name].Finished && (a.evicted || policy == v1alpha1.HandoverWhenDrained)
	}
}

// handOver passes the addresses of leaving holders to Ready waiting nodes.
func (p *planner) handOver() {
	for _, pl := range p.Pools.All {
		if !p.active(pl) || pl.FollowsPods() {
			continue
		}
		due := p.movable(pl, p.handoverDue)
		if len(due) == 0 {
			continue
		}
		queue, waits := p.queue(pl), pl.HasPods() && p.handoverUnderWay(pl)
		if pl.HasPods() {
			slices.SortStableFunc(due, func(a, b *Address) int { return pool.TrueFirst(!a.Serving, !b.Serving) })
		}
		for _, a := range due {
			if n := p.successor(a, queue); n != nil && !waits {
				p.propose(p.send(a, n, record.ReasonHandover))
				waits = pl.HasPods()
			}
		}
	}
}

func (p *planner) handoverUnderWay(pool *pool.Pool) bool {
	return slices.ContainsFunc(p.plan.Orders, func(o *Order) bool { return o.Pool == pool.Name && record.RuleFor(o.Reason).Handover }) ||
		slices.ContainsFunc(p.addressesOf[pool], func(a *Address) bool {
			s := a.Status
			return s.Rule().Handover && s.Target != nil && (s.Moving() || !a.Serving) && !p.due(s.Since.Add(handoverPatience))
		})
}
