package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
)

// Staged is false for a StatefulSet's address, which counts as in service between two of its pods.
func (a *Address) Staged() bool {
	return a.Status.Target == nil && !a.Status.Moving() && !a.Claimed && a.Listed != nil && !a.Listed.Binding.InUse() && a.approval() == metav1.ConditionFalse
}

// lostApproval reports whether a StatefulSet's address is not approved, and has been out of service as such. Partners may then have removed it.
// One that lost its approval while its pod ran goes on to that pod's successors, so it looks to the record for which came first.
func (a *Address) lostApproval() bool {
	unused := a.Status.Target == nil && a.Status.Approval() != metav1.ConditionFalse
	return a.Pod == nil && a.Listed != nil && a.approval() == metav1.ConditionFalse && (!a.Claimed || unused)
}

// approval returns the status that the record's Approved condition should have, or "" for none.
func (a *Address) approval() metav1.ConditionStatus {
	switch {
	case a.Pool.Live() && a.Pool.Spec.Approved == nil:
		return ""
	case !a.Pool.Live() || a.Listed == nil:
		return a.Status.Approval()
	case a.Pool.Approves(a.Listed):
		return metav1.ConditionTrue
	default:
		return metav1.ConditionFalse
	}
}

// unlessStagedEarlier leaves out the pools that would give out an address which an older pool has staged. Partners may not allow it yet.
func unlessStagedEarlier(pools []*pool.Pool, address *cloud.Address) []*pool.Pool {
	return slices.DeleteFunc(slices.Clone(pools), func(newer *pool.Pool) bool {
		return newer.Approves(address) && slices.ContainsFunc(pools, func(older *pool.Pool) bool {
			return !older.Approves(address) && !newer.CreationTimestamp.Before(&older.CreationTimestamp)
		})
	})
}
