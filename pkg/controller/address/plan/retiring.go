package plan

import (
	"slices"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// Retiring reports whether the address has stopped matching its pool.
func (v *View) Retiring(a *Address) bool {
	return a.Pool.Live() && v.ListedFor(a.Pool) && !a.Pool.Matches(a.Listed)
}

// whyRetiring returns the reason that the record's Retiring condition should have, or "" for none.
func (v *View) whyRetiring(a *Address) string {
	switch {
	case !v.Retiring(a):
		return ""
	case a.Listed == nil:
		return record.ReasonNotListed
	default:
		return record.ReasonNotInPool
	}
}

// GoesWithHolder reports whether the address is to get no further holder, except as a last choice.
func (v *View) GoesWithHolder(a *Address) bool { return v.Retiring(a) && !a.Mismatched }

// usableBy reports whether the pool may put the address on a node.
func (a *Address) usableBy(pool *pool.Pool) bool { return slices.Contains(a.matching, pool) }

// findMismatches finds the pools most of whose addresses have stopped matching. That looks more like a typo in
// the addressSelector than like a plan, so those that are in service go on as if they matched.
func (v *View) findMismatches() {
	matching, mismatched := map[*pool.Pool]int{}, map[*pool.Pool][]*Address{}
	for _, a := range v.Addresses {
		switch {
		case a.Listed == nil || !a.Pool.Live():
		case a.usableBy(a.Pool):
			if phase := a.Phase(); phase != v1alpha1.PhaseForeign && phase != PhaseStaged {
				matching[a.Pool]++
			}
		case v.inService(a):
			mismatched[a.Pool] = append(mismatched[a.Pool], a)
		}
	}
	for pool, addresses := range mismatched {
		if len(addresses) <= matching[pool] {
			continue
		}
		for _, a := range addresses {
			a.Mismatched = true
			v.keepInPool(a)
		}
	}
}

// findLastChoices finds the retiring addresses whose holders have died. One mistyped tag must not cost a failover,
// so the pool may still give such an address to a node for which it has no other.
func (v *View) findLastChoices() {
	for _, a := range v.Addresses {
		if len(a.matching) > 0 || a.Listed == nil || !v.Retiring(a) || a.Pool.Spec.Failover.Disabled {
			continue
		}
		holderIsDown := a.Holder != nil && (!a.Holder.ready || a.Holder.quiet)
		// A Node that outlasts its instance without having been cordoned was not removed on purpose.
		former := v.NodeAt(a.Status.Former)
		holderEnded := a.Status.Orphaned() && former != nil && !former.Leaving && v.inService(a)
		if holderIsDown || holderEnded {
			a.lastChoice = true
			v.keepInPool(a)
		}
	}
}

// keepInPool lets the pool use an address that does not match it.
func (v *View) keepInPool(a *Address) {
	a.matching = append(a.matching, a.Pool)
	v.addressesOf[a.Pool] = append(v.addressesOf[a.Pool], a)
}

// inService is also true for a while after a retiring address has lost its holder by accident, since the next one may have to boot.
func (v *View) inService(a *Address) bool {
	s := a.Status
	if s.Target != nil || a.Pod != nil || a.Claimed {
		return true
	}
	if !s.Rule().Accident || s.Phase == v1alpha1.PhaseForeign {
		return false
	}
	// An address that was free before it stopped matching was not in service.
	retiring := s.Retiring()
	leftWhileRetiring := s.Moving() || (retiring != nil && !retiring.LastTransitionTime.After(s.Since.Time))
	return leftWhileRetiring && !v.due(s.Since.Add(GivenUpAfter))
}

// givenBack reports whether listings have lacked the address for longer than one can be out of date.
func (v *View) givenBack(a *Address) bool {
	retiring := a.Status.Retiring()
	return a.Listed == nil && retiring != nil && v.Listing.At.Sub(retiring.LastTransitionTime.Time) >= v.SettleTime
}
