package addressplan

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// PhaseStaged stands for Free in a Report, for an address that is not approved. No record has it.
const PhaseStaged v1alpha1.AddressPhase = "Staged"

// Unapproved reports whether the record says that its pool does not approve the address.
func Unapproved(record *v1alpha1.PublicAddress) bool {
	return StatusOf(record).approval() == metav1.ConditionFalse
}

// Staged reports whether the address is free and not approved.
func Staged(record *v1alpha1.PublicAddress) bool {
	return Unapproved(record) && record.Status.Phase == v1alpha1.PhaseFree
}

// availableTo reports whether the pool may give the address out now.
func (a *poolAddress) availableTo(pool *Pool) bool { return a.free() && pool.approves(a.listed) }

// staged is false for a StatefulSet's address, which counts as in service between two of its pods.
func (a *poolAddress) staged() bool {
	return a.status.Target == nil && !a.status.Moving() && !a.claimed && a.listed != nil && !a.listed.Binding.InUse() && a.approval() == metav1.ConditionFalse
}

// lostApproval reports whether a StatefulSet's address is not approved, and has been out of service as such. Partners may then have removed it.
// One that lost its approval while its pod ran goes on to that pod's successors, so it looks to the record for which came first.
func (a *poolAddress) lostApproval() bool {
	unused := a.status.Target == nil && a.status.approval() != metav1.ConditionFalse
	return a.pod == nil && a.listed != nil && a.approval() == metav1.ConditionFalse && (!a.claimed || unused)
}

// approval returns the status that the record's Approved condition should have, or "" for none.
func (a *poolAddress) approval() metav1.ConditionStatus {
	switch {
	case a.pool.Live() && a.pool.Spec.Approved == nil:
		return ""
	case !a.pool.Live() || a.listed == nil:
		return a.status.approval()
	case a.pool.approves(a.listed):
		return metav1.ConditionTrue
	default:
		return metav1.ConditionFalse
	}
}

func (s *Status) approval() metav1.ConditionStatus {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionApproved); c != nil {
		return c.Status
	}
	return ""
}

func (s *Status) setApproval(approval metav1.ConditionStatus, now time.Time) {
	switch approval {
	case metav1.ConditionTrue:
		s.setCondition(v1alpha1.ConditionApproved, approval, "Approved", "the pool approves the address", now)
	case metav1.ConditionFalse:
		s.setCondition(v1alpha1.ConditionApproved, approval, "NotApproved", "not approved: it is not given out while it is free", now)
	default:
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionApproved)
	}
}
