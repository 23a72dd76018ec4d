package plan

import (
	"slices"

	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// A replacement has three steps, and the records say which is next:
//
//  1. The node's present address is released, with the reason Replacing. While it has that reason, it goes to no other node.
//  2. The request, which still stands, is granted like any move to a node that waits.
//  3. If the node then has an address, the reason becomes Replaced. If not, the former address is put back.
//
// A running pod cannot change its address. For a StatefulSet's, the old address gives up its claim and then the new one gets it, so the pod's successor takes the new one.

// toBeReplaced returns the address whose place a's request asks for, or nil. n may be nil.
func (p *planner) toBeReplaced(a *Address, n *Node) *Address {
	if n == nil || !record.AsksToReplace(a.Record) {
		return nil
	}
	var released *Address
	for _, other := range p.Addresses {
		if other != a && p.NodeAt(other.Status.Holder()) == n {
			return other
		}
		if other != a && other.Status.BeingReplaced() && p.NodeAt(other.Status.Former) == n {
			released = other
		}
	}
	return released
}

func (p *planner) replacementRefusal(a *Address, n *Node, old *Address) string {
	failures := p.Failures[n.ID]
	switch from := record.NodeName(a.Status.Target); {
	case from != "" && from == p.LeaderNode:
		// Halfway through, the only standby might be on the node that has no address.
		return "Mooring's leader runs on the address's present holder, so only a free address can replace another"
	case old.Status.Holder() == nil:
		// A description may still show the address that has just come off.
		if n.Verdict.Cause == CauseUndecided || p.Instances[n.ID].PublicIP == old.IP {
			return ""
		}
		return n.Verdict.Message
	case old.Pool != a.Pool:
		return "its address " + old.IP.String() + " belongs to pool " + old.poolName() + ", and only one of the same pool can be replaced"
	case a.Claimed && (old.User == nil || !ptr.Equal(a.Claimant, pool.ClaimantOf(old.User))):
		return "it is kept for pod " + pool.ClaimantName(a.Claimant)
	case old.User != nil && pool.ClaimantOf(old.User) != nil:
		return ""
	case old.Pod != nil:
		return "its address " + old.IP.String() + " is bound to pod " + old.Pod.Name + " until that has ended"
	case old.Status.Moving():
		return ""
	case n.Leaving:
		return "the node is leaving, so it gets no new address"
	case failures.Count > 0 && !p.due(failures.Last.Add(maxBackoff)):
		return "a change to it has failed within the last five minutes: " + failures.Message
	default:
		return p.risk.stopped(a.Pool)
	}
}

// replace takes the next step of a request that is not refused.
func (p *planner) replace(a *Address, n *Node, old *Address) {
	p.noteReplacement(n)
	switch {
	case old.Pod != nil && old.Status.Claimant != nil:
		p.setClaim(old, nil)
	case old.Pod != nil:
		p.setClaim(a, pool.ClaimantOf(old.User))
		p.propose(change{address: a, verb: Answer})
	case old.Status.Holder() == nil && n.waiting():
		p.grant(a, n)
	case old.Holder == n && !old.reserved:
		p.reserve(old)
		// Until the instance is described, its border group is not known.
		if _, described := p.observation(n.ID, p.Listing.At); described {
			p.propose(release(old, record.ReasonReplacing))
		}
	}
	p.reserve(a)
}

// finishReplacements takes the last step of each replacement.
func (p *planner) finishReplacements() {
	for _, old := range p.Addresses {
		if !old.Status.BeingReplaced() || old.reserved {
			continue
		}
		p.reserve(old)
		at, n := old.Status.Former, p.NodeAt(old.Status.Former)
		onNode := func(other *v1alpha1.Placement) bool { return other != nil && other.ProviderID == at.ProviderID }
		replaced := slices.ContainsFunc(p.Addresses, func(a *Address) bool { return onNode(a.Status.Holder()) })
		inFlux := slices.ContainsFunc(p.Addresses, func(a *Address) bool {
			return a.Status.Moving() && (onNode(a.Status.Target) || (a.Status.Phase == v1alpha1.PhaseDetaching && onNode(a.Status.Former)))
		})
		taken := old.Listed != nil && old.Listed.Binding.InUse() && !record.IsAt(old.Listed.Binding, at)
		if replaced || taken || p.ObjectAt(at) == nil || old.Pool == nil || old.Pool.DeletionTimestamp != nil {
			p.propose(change{address: old, verb: Refresh, reason: record.ReasonReplaced})
			continue
		}
		if n != nil && n.waiting() {
			p.tell(n, undecided)
		}
		switch {
		case inFlux || (n != nil && (n.awaitsReplacement || n.Verdict.Cause == CauseAttaching)):
		case old.Pool.Live() && !p.ListedFor(old.Pool) && p.Listing.Err == nil:
			// No request is answered before the listing has come.
		default:
			p.propose(change{address: old, verb: Attach, to: at, reason: record.ReasonPutBack})
		}
	}
}
