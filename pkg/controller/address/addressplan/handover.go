package addressplan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

const (
	// handoverPatience is how long a handover waits for the address of the last one to serve.
	handoverPatience = 5 * time.Minute
	// leavingLag is how much earlier than this leader has seen it a node may have begun to leave.
	leavingLag = 5 * time.Second
	// unseenDrain is how old an eviction may be on a node that was leaving before this leader began. A former leader has recorded any older one.
	unseenDrain = 5 * time.Minute
)

// Drain is what is known of the pods on one node.
type Drain struct {
	// Finished is true if only DaemonSet, mirror and ended pods remain.
	Finished bool
	// LastEviction is the latest EvictedAt of any pod that was seen there.
	LastEviction time.Time
}

// EvictedAt returns the zero time unless the pod was evicted, and its successor can go to another node.
func EvictedAt(pod *corev1.Pod) time.Time {
	if c := podCondition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue && !kube.PinnedToNode(pod) {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

func (s *Status) evictedAt() *metav1.Time {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionEvicted); c != nil {
		return &c.LastTransitionTime
	}
	return nil
}

func (s *Status) setEvicted(evicted bool, now time.Time) {
	if evicted {
		s.setCondition(v1alpha1.ConditionEvicted, metav1.ConditionTrue, "HolderIsDrained", "a pod has been evicted from the holder since it began to leave", now)
	} else {
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionEvicted)
	}
}

// handsOver is false for the cordon of a CycleNodeRequest, which asks for the move itself.
func (n *node) handsOver() bool { return n.leaving && n.Annotations[kube.CordonedBy] == "" }

// reviewDrain has a leaving holder's pods watched, whether a node waits or not: an evicted pod is soon gone.
func (p *planner) reviewDrain(a *poolAddress, n *node) {
	policy := a.pool.Handover()
	if !n.handsOver() || (policy != v1alpha1.HandoverWhenEvicted && policy != v1alpha1.HandoverWhenDrained) {
		return
	}
	p.plan.WatchPods = append(p.plan.WatchPods, n.Name)
	since, seen := p.LeavingSince[n.Name]
	if since = since.Add(-leavingLag); !seen {
		since = p.Now.Add(-unseenDrain)
	}
	recorded := a.status.evictedAt()
	a.evicted = policy == v1alpha1.HandoverWhenEvicted && (p.Drains[n.Name].LastEviction.After(since) || (recorded != nil && (!seen || recorded.After(since))))
}

func (p *planner) handoverDue(a *poolAddress) bool {
	switch policy := a.pool.Handover(); {
	case a.held != nil || !a.holder.handsOver() || policy == v1alpha1.HandoverWhenGone:
		return false
	case policy == v1alpha1.HandoverWhenLeaving:
		return true
	default:
		return p.Drains[a.holder.Name].Finished && (a.evicted || policy == v1alpha1.HandoverWhenDrained)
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
				p.move(a, n, ReasonHandover)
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
