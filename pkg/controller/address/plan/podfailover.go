package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// PodFailover is the deletion of a pod whose node is dead, so that a successor comes.
type PodFailover struct {
	Pool string
	// Force is true if the deletion does not wait for the node's kubelet.
	Force bool
	Death Death
}

// StillValid reports whether fresh reads, with the pod's node as From, confirm the deletion.
func (f PodFailover) StillValid(r Recheck) bool {
	return r.Pool.FollowsPods() && !r.Pool.Spec.Paused && r.stillDead(f.Death, r.From == nil)
}

// deleteDeadPods proposes the deletion of each pod that keeps an address from another node.
func (p *planner) deleteDeadPods(pl *pool.Pool) {
	own := p.following[pl].own
	slots := maxConcurrent(pl) - p.deletionsUnderWay(own)
	var room *roomForPods
	for _, a := range own {
		if a.death == nil || !a.hasReplaceablePod() || !p.successorWouldCome(a) {
			continue
		}
		c := change{address: a, verb: deletePod, reason: record.ReasonFailover, death: *a.death, force: a.mayForce()}
		switch {
		case a.death.Proof == ProofEnded:
			// Kubernetes would delete the pod too, but only after a minute.
			c.reason = record.ReasonNodeGone
			p.propose(c)
		case !pool.Staying(a.User):
			if c.force {
				p.propose(c)
			}
		case slots > 0:
			if room == nil {
				room = p.findRoom(pl)
			}
			// The holder may come back, and its pod is then better off where it is than Pending.
			if !a.death.isEarly() || p.takeRoom(room, a) {
				p.propose(c)
				slots--
			}
		}
	}
}

// roomForPods has the nodes of a pool on which none of its pods runs.
type roomForPods struct {
	empty []*Node
	// expected counts the new pods that the scheduler is about to put on such nodes.
	expected int
	// warm are the nodes on which a pod is already waiting for an address.
	warm []*Node
}

func (p *planner) findRoom(pl *pool.Pool) *roomForPods {
	room := &roomForPods{}
	for _, waiting := range p.waitingPods {
		if waiting.pool == pl && waiting.obstacle.Cause == "" && !p.ledger.pods[waiting.pod.UID].is(ordered, awaitingFailover) {
			room.warm = append(room.warm, waiting.node)
		}
	}
	occupied := sets.New[string]()
	for _, pod := range p.Workloads[pl.Name].Pods {
		switch {
		case pool.Ended(pod):
		case pod.Spec.NodeName != "":
			occupied.Insert(pod.Spec.NodeName)
		case !p.due(pod.CreationTimestamp.Add(SuccessorTime)):
			room.expected++
		}
	}
	for _, n := range p.NodesOf[pl] {
		if !occupied.Has(n.Name) {
			room.empty = append(room.empty, n)
		}
	}
	return room
}

// takeRoom reports whether a successor of the address's pod would have a live node, and counts that successor.
func (p *planner) takeRoom(room *roomForPods, a *Address) bool {
	i := slices.IndexFunc(room.warm, func(n *Node) bool { return a.Listed != nil && p.suits(a.Pool, a, n) && p.mayTakeOver(a, n) })
	if i >= 0 && a.Claimant == nil {
		room.warm = slices.Delete(room.warm, i, i+1)
		return true
	}
	return room.take(func(n *Node) bool { return p.canHostSuccessor(a, n) && p.mayTakeOver(a, n) })
}

// canHostSuccessor is for an address whose pod is known. The successor is taken to have that pod's constraints.
func (v *View) canHostSuccessor(a *Address, n *Node) bool {
	return v.canHostPodFor(a, n) && kube.Admits(n.Node, a.User)
}

// take reports whether a suitable node is left for one more pod, and counts that pod.
func (r *roomForPods) take(suitable func(*Node) bool) bool {
	count := 0
	for _, n := range r.empty {
		if suitable(n) {
			count++
		}
	}
	if count <= r.expected {
		return false
	}
	r.expected++
	return true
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

// mayForce is for an address whose holder is dead. A StatefulSet's pod that is deleted by force may run on beside its successor.
func (a *Address) mayForce() bool {
	switch force := a.Pool.Spec.Failover.Force; {
	case a.death.off:
		return true
	case a.Claimant == nil:
		// The address is off an instance that will never run again, and must not wait for that instance's kubelet.
		return a.death.Proof == ProofEnded
	case force != nil:
		return *force
	default:
		return a.death.twoWitnesses && pool.LastingVolume(a.User) == ""
	}
}

// successorWouldCome reports whether deleting the pod would bring a successor to another node.
func (v *View) successorWouldCome(a *Address) bool {
	if a.death.Proof == ProofEnded {
		// A successor on that node gets no address, and so is not deleted in turn.
		n := v.NodeAt(a.Status.Former)
		return n == nil || !v.awaitsTaint(n)
	}
	// A StatefulSet makes no successor until the pod has gone, which a silent node's kubelet does not confirm.
	awaitsKubelet := a.death.isEarly() && a.Claimant != nil && !a.mayForce()
	return !awaitsKubelet && !kube.PinnedToNode(a.User) && !v.cameBack(a) && !v.awaitsTaint(a.Holder)
}

// awaitsTaint reports whether nothing keeps a successor off the node yet.
func (v *View) awaitsTaint(n *Node) bool {
	return kube.NodeFit(n.Node) && !kube.NodeHasTaint(n.Node, v1alpha1.SilentTaint) && v.Refusals[n.Name] == ""
}

// cameBack reports whether the pod was put on the node after the node had died. Its successor is likely to be put there too.
func (v *View) cameBack(a *Address) bool {
	created := a.User.CreationTimestamp.Time
	since, notReady := v.NotReadySince[a.Holder.Name]
	if !notReady {
		// The pod tolerates Mooring's taint, and the scheduler still takes the node for Ready.
		return created.After(a.Holder.silentAt)
	}
	if created.Before(since.Truncate(time.Second)) {
		return false
	}
	// Each such pod stays for as long as the node had been dead when the pod came, so the waits double.
	wait := min(max(created.Sub(since), minPodBackoff), maxBackoff)
	return !v.due(created.Add(wait))
}
