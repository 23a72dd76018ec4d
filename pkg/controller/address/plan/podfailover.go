package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// deleteDeadPods proposes the deletion of each pod that keeps an address on a dead node.
func (p *planner) deleteDeadPods(pl *pool.Pool) {
	own := p.following[pl].own
	slots := maxConcurrent(pl) - p.deletionsUnderWay(own)
	for _, a := range own {
		if !a.hasReplaceablePod() {
			continue
		}
		if p.outlivesInstance(a) {
			// Kubernetes would delete the pod too, but only after a minute.
			p.propose(change{address: a, verb: deletePod, reason: record.ReasonNodeGone, force: true})
			continue
		}
		if a.death == nil || !p.successorGoesElsewhere(a) {
			continue
		}
		c := change{address: a, verb: deletePod, reason: record.ReasonFailover, death: *a.death, force: p.mayForce(a)}
		switch staying := pool.Staying(a.User); {
		case staying && slots > 0:
			p.propose(c)
			slots--
		case !staying && c.force:
			p.propose(c)
		}
	}
}

// deletionsUnderWay counts the pods that have lately begun to terminate on holders that are down.
func (v *View) deletionsUnderWay(addresses []*Address) (count int) {
	for _, a := range addresses {
		if a.Holder == nil || a.Holder.ready || !a.hasReplaceablePod() || a.User.DeletionTimestamp == nil {
			continue
		}
		grace := time.Duration(ptr.Deref(a.User.DeletionGracePeriodSeconds, 0)) * time.Second
		if !v.stalled(a.User.DeletionTimestamp.Add(-grace)) {
			count++
		}
	}
	return count
}

// outlivesInstance reports whether the address's pod is still there although its instance has gone.
// A successor on that node would get no address, so deleting such pods cannot loop.
func (v *View) outlivesInstance(a *Address) bool {
	n := v.byName[a.User.Spec.NodeName]
	if !a.Status.Orphaned() || a.Listed == nil || (n != nil && n.ready) {
		return false
	}
	instance := v.pollInstance(a.Pool, a.Status.Former)
	return instance.Off() || instance.State == cloud.InstanceMissing
}

func (v *View) mayForce(a *Address) bool {
	askedFor := a.Claimant != nil && a.Pool.Spec.Failover.Force
	return askedFor || v.pollInstance(a.Pool, a.Status.Target).Off()
}

// successorGoesElsewhere reports whether the scheduler would put the pod's successor on another node.
func (v *View) successorGoesElsewhere(a *Address) bool {
	return !kube.PinnedToNode(a.User) && !v.cameBack(a) && !v.awaitsTaint(a.Holder)
}

// awaitsTaint reports whether nothing keeps a successor off the node yet.
func (v *View) awaitsTaint(n *Node) bool {
	tainted := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == v1alpha1.SilentTaint })
	return kube.NodeReady(n.Node) && !tainted && v.Refusals[n.Name] == ""
}

// cameBack reports whether the pod was put on the node after the node had died. Its successor is likely to be put there too.
func (v *View) cameBack(a *Address) bool {
	created := a.User.CreationTimestamp.Time
	since, notReady := v.NotReadySince[a.Holder.Name]
	if !notReady {
		// The pod tolerates Mooring's taint, and the scheduler still takes the node for Ready.
		return created.After(v.Heartbeats[a.Holder.Name].Last.Add(a.Holder.patience - time.Second))
	}
	if created.Before(since.Truncate(time.Second)) {
		return false
	}
	// Each such pod stays for as long as the node had been dead when the pod came, so the waits double.
	wait := min(max(created.Sub(since), minPodBackoff), maxBackoff)
	return !v.due(created.Add(wait))
}
