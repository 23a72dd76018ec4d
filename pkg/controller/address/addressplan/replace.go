package addressplan

import (
	"slices"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// A replacement has three steps, and the records say which is next:
//
//  1. The node's present address is released, with the reason Replacing. While it has that reason, it goes to no other node.
//  2. The request, which still stands, is granted like any move to a node that waits.
//  3. If the node then has an address, the reason becomes Replaced. If not, the former address is put back.

// toBeReplaced returns the address whose place a's request asks for, or nil. n may be nil.
func (p *planner) toBeReplaced(a *poolAddress, n *node) *poolAddress {
	if n == nil || !asksToReplace(a.record) {
		return nil
	}
	var released *poolAddress
	for _, other := range p.addresses {
		if other != a && p.nodeAt(other.status.Holder()) == n {
			return other
		}
		if other != a && other.status.Reason == ReasonReplacing && p.nodeAt(other.status.Former) == n {
			released = other
		}
	}
	return released
}

func (p *planner) replacementRefusal(a *poolAddress, n *node, old *poolAddress) string {
	failures := p.Failures[n.id]
	switch from := NodeName(a.status.Target); {
	case from != "" && from == p.LeaderNode:
		// Halfway through, the only standby might be on the node that has no address.
		return "Mooring's leader runs on the address's present holder, so only a free address can replace another"
	case old.status.Holder() == nil:
		// A description may still show the address that has just come off.
		if n.verdict.Cause == CauseUndecided || p.Instances[n.id].PublicIP == old.ip {
			return ""
		}
		return n.verdict.Message
	case old.pool != a.pool:
		return "its address " + old.ip.String() + " belongs to pool " + old.poolName() + ", and only one of the same pool can be replaced"
	case old.pod != nil:
		return "its address " + old.ip.String() + " is bound to pod " + old.pod.Name + " until that has ended"
	case old.status.Moving():
		return ""
	case n.leaving:
		return "the node is leaving, so it gets no new address"
	case failures.Count > 0 && !p.due(failures.Last.Add(maxBackoff)):
		return "a change to it has failed within the last five minutes: " + failures.Message
	default:
		return p.risk.stopped(a.pool)
	}
}

// replace takes the next step of a request that is not refused.
func (p *planner) replace(a *poolAddress, n *node, old *poolAddress) {
	p.noteReplacement(n)
	switch {
	case old.status.Holder() == nil && n.waiting():
		p.grant(a, n)
	case old.holder == n && !old.reserved:
		p.reserve(old)
		// Until the instance is described, its border group is not known.
		if _, described := p.observation(n.id, p.Listing.At); described {
			p.propose(release(old, ReasonReplacing))
		}
	}
	p.reserve(a)
}

// finishReplacements takes the last step of each replacement.
func (p *planner) finishReplacements() {
	for _, old := range p.addresses {
		if old.status.Reason != ReasonReplacing || old.reserved {
			continue
		}
		p.reserve(old)
		at, n := old.status.Former, p.nodeAt(old.status.Former)
		onNode := func(other *v1alpha1.Placement) bool { return other != nil && other.ProviderID == at.ProviderID }
		replaced := slices.ContainsFunc(p.addresses, func(a *poolAddress) bool { return onNode(a.status.Holder()) })
		inFlux := slices.ContainsFunc(p.addresses, func(a *poolAddress) bool {
			return a.status.Moving() && (onNode(a.status.Target) || (a.status.Phase == v1alpha1.PhaseDetaching && onNode(a.status.Former)))
		})
		taken := old.listed != nil && old.listed.Binding.InUse() && !isAt(old.listed.Binding, at)
		if replaced || taken || p.objectAt(at) == nil || old.pool == nil || old.pool.DeletionTimestamp != nil {
			p.propose(change{address: old, verb: Refresh, reason: ReasonReplaced})
			continue
		}
		if n != nil && n.waiting() {
			p.tell(n, undecided)
		}
		switch {
		case inFlux || (n != nil && (n.awaitsReplacement || n.verdict.Cause == CauseAttaching)):
		case old.pool.Live() && !p.listedFor(old.pool) && p.Listing.Err == nil:
			// No request is answered before the listing has come.
		default:
			p.propose(change{address: old, verb: Attach, to: at, reason: ReasonPutBack})
		}
	}
}
