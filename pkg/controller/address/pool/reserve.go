package pool

import "mooring.dev/mooring/pkg/apis/mooring/v1alpha1"

// ReserveGoal returns how many addresses should have the tags of a pool that has reserve. elsewhere counts those that are on other pools' nodes.
//
// The status's counts are of one moment, so a stale status asks for no more than a fresh one did.
// A node that waits beside a free address cannot use that, and would not use the next either.
func ReserveGoal(pool *v1alpha1.AddressPool, elsewhere int) int {
	reserve, status := pool.Spec.Reserve, pool.Status
	if status.Assigned == 0 && status.Shortfall > 0 {
		// No node counts as a standby until there is a holder. An empty pool needs one.
		status.Shortfall = max(1-status.Total, status.Shortfall-int32(Compile(pool, nil).StandbyNodes()))
	}
	if status.ObservedGeneration != pool.Generation || status.Shortfall <= status.Free {
		return int(reserve.Count)
	}
	needed := elsewhere + int(status.Total+status.Shortfall-status.Free)
	return max(int(reserve.Count), min(int(reserve.Max), needed))
}
