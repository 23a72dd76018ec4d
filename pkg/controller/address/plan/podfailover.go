package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// PodFailover is the deletion of a pod whose node is dead, so that a successor comes.
type PodFailover struct {
	Pool string
	// Force is true once the instance has stopped or ended, or if the pool asks for it.
	Force bool
	Death Death
}

// StillValid reports whether fresh reads, with the pod's node as From, confirm the deletion.
func (f PodFailover) StillValid(r Recheck) bool {
	return r.Pool.FollowsPods() && !r.Pool.Spec.Paused && r.stillDead(f.Death, r.From == nil)
}

// failOverPods decides on the pods of dead nodes, before addresses are brought to their successors.
func (f *follower) failOverPods() {
	slots := maxConcurrent(f.pool)
	var down []*Address
	for _, a := range f.own {
		if a.User == nil || metav1.GetControllerOfNoCopy(a.User) == nil {
			continue
		}
		at, n := cmp.Or(a.Status.Target, a.Status.Former), cmp.Or(a.Holder, f.byName[a.User.Spec.NodeName])
		switch {
		case record.NodeName(at) != a.User.Spec.NodeName || (n != nil && n.ready):
		case a.Holder != nil:
			down = append(down, a)
			if deleted := a.User.DeletionTimestamp; deleted != nil && !f.stalled(deleted.Add(-time.Duration(ptr.Deref(a.User.DeletionGracePeriodSeconds, 0))*time.Second)) {
				slots--
			}
		case a.Status.Orphaned() && a.Listed != nil:
			// Kubernetes would delete the pod too, but only after a minute. A successor on that node gets no address, so this cannot loop.
			if instance := f.pollInstance(f.pool, at); instance.Off() || instance.State == cloud.InstanceMissing {
				f.plan.PodFailovers[*a.Pod] = PodFailover{Pool: f.pool.Name, Force: true}
			}
		}
	}
	for _, a := range down {
		pod, witnesses := a.User, f.podWitnesses(a)
		if !slices.ContainsFunc(witnesses.nodes, func(n *Node) bool { return n.ready }) {
			continue
		}
		// A StatefulSet's pod has no successor while it exists. Any other may never end, so its address does not wait for that.
		if a.Claimant == nil && (kube.PinnedToNode(pod) || !pool.Staying(pod)) {
			f.heirs[a] = witnesses
		}
		if kube.PinnedToNode(pod) || f.cameBack(a) || f.awaitsTaint(a.Holder) {
			continue
		}
		force := (a.Claimant != nil && f.pool.Spec.Failover.Force) || f.pollInstance(f.pool, a.Status.Target).Off()
		if pool.Staying(pod) {
			if slots--; slots < 0 {
				continue
			}
		} else if !force {
			continue
		}
		f.plan.PodFailovers[*a.Pod] = PodFailover{f.pool.Name, force, witnesses.death}
	}
}

// podWitnesses is witnesses for an address that is bound to a pod.
func (f *follower) podWitnesses(a *Address) succession {
	nodes, leftToKubernetes := f.NodesOf[f.pool], f.pool.LeavesEvictionToKubernetes()
	if leftToKubernetes && !pool.Staying(a.User) && evictedAsDead(a.User) && !f.mostHoldersDown(f.pool) {
		return succession{nodes: nodes}
	}
	return f.witnesses(a, nodes, !leftToKubernetes || !pool.Staying(a.User))
}

// evictedAsDead is false for a pod that a drain has evicted, which may be finishing its calls.
func evictedAsDead(pod *corev1.Pod) bool {
	return !pool.EvictedAt(pod).IsZero() && pool.PodCondition(pod, corev1.DisruptionTarget).Reason == "DeletionByTaintManager"
}

// awaitsTaint reports whether nothing keeps a successor off the node yet.
func (f *follower) awaitsTaint(n *Node) bool {
	return kube.NodeReady(n.Node) && f.Refusals[n.Name] == "" && !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == v1alpha1.SilentTaint })
}

// cameBack reports whether the pod was put on the node after that had died, and its successor is likely to be put there too.
func (f *follower) cameBack(a *Address) bool {
	created := a.User.CreationTimestamp.Time
	since, notReady := f.NotReadySince[a.Holder.Name]
	if !notReady {
		// It tolerates Mooring's taint, and the scheduler still takes the node for Ready.
		return created.After(f.Heartbeats[a.Holder.Name].Last.Add(a.Holder.patience - time.Second))
	}
	// Each such pod stays for as long as the node had been dead when it came, so the waits double.
	return !created.Before(since.Truncate(time.Second)) && !f.due(created.Add(min(max(created.Sub(since), minPodBackoff), maxBackoff)))
}

// mayInherit reports whether a pod on the node may take the address now from its own pod.
func (f *follower) mayInherit(a *Address, n *Node) bool {
	return !a.reserved && n.ready && slices.Contains(f.heirs[a].nodes, n) && f.movesUnderWay(f.pool) < maxConcurrent(f.pool)
}
