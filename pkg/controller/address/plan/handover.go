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
	if policy != v1alpha1.HandoverWhenEvicted {
		return
	}
	// An eviction counts only if it came after the node began to leave. If a former leader saw that beginning, its record is believed.
	began, sawBeginning := v.LeavingSince[n.Name]
	since := began.Add(-leavingLag)
	if !sawBeginning {
		since = v.Now.Add(-unseenDrain)
	}
	recorded := a.Status.EvictedAt()
	recordCounts := recorded != nil && (!sawBeginning || recorded.After(since))
	a.evicted = recordCounts || v.Drains[n.Name].LastEviction.After(since)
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
	for _, pool := range p.Pools.All {
		if p.active(pool) && !pool.FollowsPods() {
			p.handOverIn(pool)
		}
	}
}

// handOverIn moves one address at a time if the pool has pods, since each move then restarts a pod.
func (p *planner) handOverIn(pl *pool.Pool) {
	due := p.onHolders(pl, func(a *Address) bool { return !p.ledger.booked(a) && p.handoverDue(a) })
	if len(due) == 0 {
		return
	}
	oneAtATime := pl.HasPods()
	if oneAtATime {
		if p.handoverUnderWay(pl) {
			return
		}
		slices.SortStableFunc(due, func(a, b *Address) int { return pool.TrueFirst(!a.Serving, !b.Serving) })
	}
	queue := p.queue(pl)
	for _, a := range due {
		c, found := p.moveToSuccessor(a, queue, record.ReasonHandover, nil)
		if !found {
			continue
		}
		p.propose(c)
		if oneAtATime {
			return
		}
	}
}

func (p *planner) handoverUnderWay(pool *pool.Pool) bool {
	isHandover := func(o *Order) bool { return o.Pool == pool.Name && record.RuleFor(o.Reason).Handover }
	return slices.ContainsFunc(p.plan.Orders, isHandover) || slices.ContainsFunc(p.addressesOf[pool], p.awaitsServiceAfterHandover)
}

func (v *View) awaitsServiceAfterHandover(a *Address) bool {
	s := a.Status
	handedOver := s.Rule().Handover && s.Target != nil
	return handedOver && (s.Moving() || !a.Serving) && !v.due(s.Since.Add(handoverPatience))
}
