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
	// Resident, if set, is the namespace and name of a pod that an address would leave behind. See kube.FirstResident.
	Resident string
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

// handoverCause is why a leaving holder's address may move now.
type handoverCause int

const (
	notDue handoverCause = iota
	// byPolicy: what the pool's handover names has happened.
	byPolicy
	// The other causes are the cases of WhenEvicted in which no pod will be evicted.

	// removal: an autoscaler is removing the holder, which has only DaemonSet pods.
	removal
	// replacement: Karpenter drains the holder only once its replacement has an address.
	replacement
)

// karpenterTaint is on a node that Karpenter is about to drain.
const karpenterTaint = "karpenter.sh/disrupted"

func (v *View) handoverCause(a *Address) handoverCause {
	n := a.Holder
	drained := v.Drains[n.Name].Finished
	switch policy := a.Pool.Handover(); {
	case a.HeldOn != nil || a.lastChoice || !n.handsOver() || policy == v1alpha1.HandoverWhenGone:
		return notDue
	case policy == v1alpha1.HandoverWhenLeaving, drained && (a.evicted || policy == v1alpha1.HandoverWhenDrained):
		return byPolicy
	case policy != v1alpha1.HandoverWhenEvicted:
		return notDue
	case drained && kube.NodeBeingRemoved(n.Node, v.LeavingTaints):
		return removal
	case n.awaitsKarpenter():
		return replacement
	default:
		return notDue
	}
}

func (n *Node) awaitsKarpenter() bool {
	return kube.NodeHasTaint(n.Node, karpenterTaint) && n.DeletionTimestamp == nil
}

// isReplacement reports whether Karpenter may have launched the node in place of the address's holder, and waits for the pool's taint to go.
func (v *View) isReplacement(a *Address, n *Node) bool {
	// A taint has no time. If a former leader saw it come, any node counts that Karpenter may still be waiting for.
	tainted, seen := v.LeavingSince[a.Holder.Name]
	if !seen {
		tainted = Latest(v.Now.Add(-replacementTime), a.Status.Since.Time)
	}
	joinedAfter := !n.CreationTimestamp.Time.Before(tainted.Truncate(time.Second))
	return a.Holder.awaitsKarpenter() && joinedAfter && kube.NodeHasTaint(n.Node, string(a.Pool.Spec.Taints.UntilAssigned))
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
// So it does without an eviction, since no disruption budget then sets the pace.
func (p *planner) handOverIn(pl *pool.Pool) {
	due := p.onHolders(pl, func(a *Address) bool { return !p.ledger.booked(a) && p.handoverCause(a) != notDue })
	if len(due) == 0 {
		return
	}
	if pl.HasPods() {
		slices.SortStableFunc(due, func(a, b *Address) int { return pool.TrueFirst(!a.Serving, !b.Serving) })
	}
	queue := p.queue(pl)
	underWay := p.handoverUnderWay(pl)
	for _, a := range due {
		cause := p.handoverCause(a)
		if takesTurns := pl.HasPods() || cause != byPolicy; takesTurns && underWay {
			continue
		}
		queue = p.skipBooked(queue)
		// Karpenter would wait in vain if the address went to an older spare.
		c, found := p.moveToSuccessor(a, queue, record.ReasonHandover, func(n *Node) bool { return p.isReplacement(a, n) })
		if !found && cause != replacement {
			c, found = p.moveToSuccessor(a, queue, record.ReasonHandover, nil)
		}
		if found {
			p.propose(c)
			underWay = true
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
