package addressplan

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
