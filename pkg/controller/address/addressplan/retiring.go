package addressplan

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// The reasons of the Retiring condition.
const reasonNotInPool, reasonNotListed = "NotInPool", "NotListed"

// RetiringSince returns when the address was seen to stop matching its pool, or the zero time if it matches.
func RetiringSince(record *v1alpha1.PublicAddress) time.Time {
	if c := StatusOf(record).retiring(); c != nil {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// GivenBack reports whether the address is on no node, and the cloud no longer lists it. Anyone may have it by now.
func GivenBack(record *v1alpha1.PublicAddress) bool {
	return record.Status.Target == nil && StatusOf(record).whyRetiring() == reasonNotListed
}

func (s *Status) retiring() *metav1.Condition {
	return meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionRetiring)
}

func (s *Status) whyRetiring() string {
	if c := s.retiring(); c != nil {
		return c.Reason
	}
	return ""
}

func (s *Status) setRetiring(reason string, now time.Time) {
	switch reason {
	case reasonNotInPool:
		s.setCondition(v1alpha1.ConditionRetiring, metav1.ConditionTrue, reason, "the address no longer matches its pool", now)
	case reasonNotListed:
		s.setCondition(v1alpha1.ConditionRetiring, metav1.ConditionTrue, reason, "the cloud no longer lists the address", now)
	default:
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionRetiring)
	}
}

func (p *planner) retiring(a *poolAddress) bool {
	return a.pool.Live() && p.listedFor(a.pool) && !a.pool.Matches(a.listed)
}

// whyRetiring returns the reason that the record's Retiring condition should have, or "" for none.
func (p *planner) whyRetiring(a *poolAddress) string {
	switch {
	case !p.retiring(a):
		return ""
	case a.listed == nil:
		return reasonNotListed
	default:
		return reasonNotInPool
	}
}

// goesWithHolder reports whether the address is to get no further holder.
func (p *planner) goesWithHolder(a *poolAddress) bool { return p.retiring(a) && !a.mismatched }

// usableBy reports whether the pool may put the address on a node.
func (a *poolAddress) usableBy(pool *Pool) bool { return slices.Contains(a.matching, pool) }

// findMismatches finds the pools most of whose addresses have stopped matching. That looks more like a typo in
// the addressSelector than like a plan, so those that are in service go on as if they matched.
func (p *planner) findMismatches() {
	matching, mismatched := map[*Pool]int{}, map[*Pool][]*poolAddress{}
	for _, a := range p.addresses {
		switch {
		case a.listed == nil || !a.pool.Live():
		case a.usableBy(a.pool):
			if a.phase() != v1alpha1.PhaseForeign {
				matching[a.pool]++
			}
		case p.inService(a):
			mismatched[a.pool] = append(mismatched[a.pool], a)
		}
	}
	for pool, addresses := range mismatched {
		if len(addresses) <= matching[pool] {
			continue
		}
		for _, a := range addresses {
			a.mismatched, a.matching, p.addressesOf[pool] = true, append(a.matching, pool), append(p.addressesOf[pool], a)
		}
	}
}

// inService is also true for a while after a retiring address has lost its holder by accident, since the next one may have to boot.
func (p *planner) inService(a *poolAddress) bool {
	s := a.status
	if s.Target != nil || a.pod != nil || a.claimed {
		return true
	}
	left, byAccident := s.retiring(), slices.Contains([]string{ReasonNodeGone, ReasonInTheWay, ReasonAttachFailed, ReasonCalledOff}, s.Reason)
	return byAccident && s.Phase != v1alpha1.PhaseForeign && (s.Moving() || (left != nil && !left.LastTransitionTime.After(s.Since.Time))) && !p.due(s.Since.Add(givenUpAfter))
}

func (p *planner) mismatchedAddresses(own []*poolAddress) string {
	var ips []string
	for _, a := range own {
		if a.mismatched && p.retiring(a) {
			ips = append(ips, a.ip.String())
		}
	}
	if len(ips) == 0 {
		return ""
	}
	return fmt.Sprintf("most of the pool's addresses no longer match its addressSelector: %s; they stay in service, and still fail over and hand over", someOf("IP", ips))
}
