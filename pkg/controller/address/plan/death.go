package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
)

// Death is what a failover rests on. Without a Heartbeat, it rests on the holder's Ready condition.
type Death struct {
	// Heartbeat, if set, is the version of the holder's Lease that has not changed.
	Heartbeat string
	// Waited is for how long the API server has answered meanwhile. It is zero if there is other proof.
	Waited time.Duration
}

func (v *View) failsOver(pool *pool.Pool) bool { return v.active(pool) && !pool.Spec.Failover.Disabled }

// reviewDeaths decides which of the holders that are down count as dead.
// While no node could take over, no holder does, and the cloud is not asked about their instances.
func (v *View) reviewDeaths() {
	for _, pool := range v.Pools.All {
		h := v.holdersOf[pool]
		if h == nil || len(h.down) == 0 || !v.failsOver(pool) {
			continue
		}
		var spares []*Node
		for _, n := range v.NodesOf[pool] {
			if n.ready && (pool.FollowsPods() || v.eligible(n)) {
				spares = append(spares, n)
			}
		}
		for _, a := range h.down {
			if len(spares) == 0 || a.Holder == nil || (pool.FollowsPods() && !a.hasReplaceablePod()) {
				continue
			}
			a.death = v.deathOf(a)
			if !slices.ContainsFunc(spares, func(n *Node) bool { return v.mayTakeOver(a, n) }) {
				a.death = nil
			}
		}
	}
}

// hasReplaceablePod reports whether the address's pod is on the holder, and has a controller that would make a successor.
func (a *Address) hasReplaceablePod() bool {
	return a.User != nil && metav1.GetControllerOfNoCopy(a.User) != nil && a.User.Spec.NodeName == a.lastPlace().NodeName
}

// lastPlace returns the node that the address is on or was last on. Its name is empty if there is none.
func (a *Address) lastPlace() *v1alpha1.Placement {
	switch {
	case a.Status.Target != nil:
		return a.Status.Target
	case a.Status.Former != nil:
		return a.Status.Former
	default:
		return &v1alpha1.Placement{}
	}
}

// deathOf returns nil unless the address's holder counts as dead.
func (v *View) deathOf(a *Address) *Death {
	// Kubernetes evicts the pod of a node that is not Ready, and that eviction then stands for the pool's own timer.
	awaitsEviction := a.Pool.LeavesEvictionToKubernetes() && pool.Staying(a.User)
	if a.Pool.LeavesEvictionToKubernetes() && evictedAsDead(a.User) && !v.mostHoldersDown(a.Pool) {
		return &Death{}
	}
	since, notReady := v.NotReadySince[a.Holder.Name]
	after := FailoverAfter(a.Pool)
	if notReady && !awaitsEviction && v.deadFor(a, since, after) {
		return &Death{Waited: after}
	}
	stopped := v.pollInstance(a.Pool, a.Status.Target).Off()
	if notReady && stopped {
		return &Death{}
	}
	if a.Pool.HeartbeatTimeout() == 0 || !a.Holder.silent {
		return nil
	}
	beat := v.Heartbeats[a.Holder.Name]
	patience := max(a.Holder.patience, a.Pool.HeartbeatTimeout())
	if (stopped || v.deadFor(a, beat.Last, patience)) && v.leasesAreHeard(a) {
		return &Death{Heartbeat: beat.Version, Waited: patience}
	}
	return nil
}

// evictedAsDead is false for a pod that a drain has evicted, which may be finishing its calls.
func evictedAsDead(pod *corev1.Pod) bool {
	byTaintManager := pool.PodCondition(pod, corev1.DisruptionTarget).Reason == "DeletionByTaintManager"
	return !pool.Staying(pod) && byTaintManager && !pool.EvictedAt(pod).IsZero()
}

// deadFor counts only the time in which the control plane was well.
// Nodes come back from a partition one by one, so the clock restarts when a pause ends.
func (v *View) deadFor(a *Address, since time.Time, after time.Duration) bool {
	if v.mostHoldersDown(a.Pool) {
		return false
	}
	// A record's times are cut to whole seconds.
	attached := a.Status.Since.Add(time.Second)
	return v.due(Latest(since, attached, v.LastOutage, v.FailoverPausedAt[a.Pool.Name]).Add(after))
}

// mayTakeOver reports whether the holder is dead, and the node is alive enough to take its place.
func (v *View) mayTakeOver(a *Address, n *Node) bool {
	return a.death != nil && n.ready && (a.death.Heartbeat == "" || v.heardSince(a.Holder, n))
}

// podYields reports whether the address may go to another pod although its own pod has not ended.
// That pod is on a dead node, and so may never end. A StatefulSet's pod has no successor while it exists.
func (a *Address) podYields() bool {
	if a.death == nil || a.User == nil || a.Claimant != nil {
		return false
	}
	return kube.PinnedToNode(a.User) || !pool.Staying(a.User)
}

// pollInstance returns a recent description, or the zero value.
func (v *View) pollInstance(pool *pool.Pool, at *v1alpha1.Placement) cloud.Instance {
	// While most holders are down, that many calls could use up the rate limit.
	since := v.Listing.At
	if !v.mostHoldersDown(pool) {
		since = v.Now.Add(-stoppedPoll)
		v.due(v.Now.Add(stoppedPoll))
	}
	if observed, ok := v.observation(v.InstanceOf(at), since); ok {
		return observed.Instance
	}
	return cloud.Instance{}
}
