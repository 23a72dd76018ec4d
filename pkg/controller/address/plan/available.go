package plan

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
)

// availability is the one answer to whether a pool may give an address to a node or a pod that has no claim to it.
type availability int

const (
	// unavailable: it is not the pool's, is in service or foreign, or is claimed or kept for another.
	unavailable availability = iota
	// inFlux: it is being changed, and may be available in a moment.
	inFlux
	// staged: it would be free or idle if the pool approved it.
	staged
	// free: it is on no node.
	free
	// idle: it is on a node, where no pod has it.
	idle
	// bound: a pod of the pool has it, until that has ended.
	bound
)

func (v *View) availability(a *Address, to *pool.Pool) availability {
	onNode := a.Status.Target != nil
	b := v.ledger.addresses[a]
	keptForPod := b != nil && b.pod != nil
	switch {
	case !a.usableBy(to) || a.Claimed || keptForPod:
		return unavailable
	case a.Pod != nil && a.Pool == to:
		return bound
	case a.Pod != nil || (onNode && !v.mayTakeIdle(a, to)):
		return unavailable
	case b != nil:
		return inFlux
	case !onNode && (a.Status.BeingReplaced() || a.Listed.Binding.InUse()):
		return unavailable
	case !to.Approves(a.Listed) && (!onNode || a.Pool != to || !v.betweenPods(a)):
		return staged
	case onNode:
		return idle
	default:
		return free
	}
}

// mayTakeIdle reports whether the pool may take the address off a node where no pod has it.
func (v *View) mayTakeIdle(a *Address, to *pool.Pool) bool {
	return to.FollowsPods() && a.Pool.FollowsPods() && (a.Pool == to || v.active(a.Pool))
}

// betweenPods reports whether an idle address lost its approval while it served, and did so until lately. It then goes on to that pod's successor.
func (v *View) betweenPods(a *Address) bool {
	approved := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionApproved)
	serving := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionServing)
	if approved == nil || approved.Status == metav1.ConditionTrue || serving == nil {
		return a.Status.Pod != nil
	}
	return serving.Status == metav1.ConditionTrue ||
		(approved.LastTransitionTime.Before(&serving.LastTransitionTime) && !v.due(serving.LastTransitionTime.Add(GivenUpAfter)))
}
