package addressplan

import (
	"slices"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

func (v *view) retiring(a *poolAddress) bool {
	return a.pool.Live() && v.listedFor(a.pool) && !a.pool.Matches(a.listed)
}

// whyRetiring returns the reason that the record's Retiring condition should have, or "" for none.
func (v *view) whyRetiring(a *poolAddress) string {
	switch {
	case !v.retiring(a):
		return ""
	case a.listed == nil:
		return reasonNotListed
	default:
		return reasonNotInPool
	}
}

// goesWithHolder reports whether the address is to get no further holder.
func (v *view) goesWithHolder(a *poolAddress) bool { return v.retiring(a) && !a.mismatched }

// usableBy reports whether the pool may put the address on a node.
func (a *poolAddress) usableBy(pool *Pool) bool { return slices.Contains(a.matching, pool) }

// findMismatches finds the pools most of whose addresses have stopped matching. That looks more like a typo in
// the addressSelector than like a plan, so those that are in service go on as if they matched.
func (v *view) findMismatches() {
	matching, mismatched := map[*Pool]int{}, map[*Pool][]*poolAddress{}
	for _, a := range v.addresses {
		switch {
		case a.listed == nil || !a.pool.Live():
		case a.usableBy(a.pool):
			if a.phase() != v1alpha1.PhaseForeign {
				matching[a.pool]++
			}
		case v.inService(a):
			mismatched[a.pool] = append(mismatched[a.pool], a)
		}
	}
	for pool, addresses := range mismatched {
		if len(addresses) <= matching[pool] {
			continue
		}
		for _, a := range addresses {
			a.mismatched, a.matching, v.addressesOf[pool] = true, append(a.matching, pool), append(v.addressesOf[pool], a)
		}
	}
}

// inService is also true for a while after a retiring address has lost its holder by accident, since the next one may have to boot.
func (v *view) inService(a *poolAddress) bool {
	s := a.status
	if s.Target != nil || a.pod != nil || a.claimed {
		return true
	}
	left, byAccident := s.retiring(), slices.Contains([]string{ReasonNodeGone, ReasonInTheWay, ReasonAttachFailed, ReasonCalledOff}, s.Reason)
	return byAccident && s.Phase != v1alpha1.PhaseForeign && (s.Moving() || (left != nil && !left.LastTransitionTime.After(s.Since.Time))) && !v.due(s.Since.Add(givenUpAfter))
}
