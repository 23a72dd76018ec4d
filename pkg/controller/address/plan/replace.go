package plan

import (
	"slices"

	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// A replacement puts a new address in the place of a node's old address. It has three steps, and the records say which is next:
//
//  1. The old address is released, with the reason Replacing. While it has that reason, it goes to no other node.
//  2. The new address's request, which still stands, is granted like any move to a node that waits.
//  3. If the node then has an address, the old address gets the reason Replaced. If not, the old address is put back.
//
// A running pod cannot change its address, so a StatefulSet's pod takes two other steps. The old address gives up
// its claim, and then the new address gets that claim. The pod's successor takes the new address.

// toBeReplaced returns the old address whose place the request of the new address asks for, or nil. The node may be nil.
func (v *View) toBeReplaced(a *Address, n *Node) (old *Address) {
	if n == nil || !record.AsksToReplace(a.Record) {
		return nil
	}
	for _, other := range v.Addresses {
		switch {
		case other == a:
		case v.NodeAt(other.Status.Holder()) == n:
			return other
		case other.Status.BeingReplaced() && v.NodeAt(other.Status.Former) == n:
			old = other
		}
	}
	return old
}

func (p *planner) replacementRefusal(a *Address, n *Node, old *Address) string {
	var claimant *v1alpha1.Claimant
	if old.User != nil {
		claimant = pool.ClaimantOf(old.User)
	}
	switch {
	case a.Status.Target != nil && a.Status.Target.NodeName == p.LeaderNode:
		// Halfway through, the only standby might be on the node that has no address.
		return "Mooring's leader runs on the address's present holder, so only a free address can replace another"
	case old.Status.Holder() == nil && p.Instances[n.ID].PublicIP == old.IP:
		// The old address has just come off, and the node's description is from before that.
		return ""
	case old.Status.Holder() == nil:
		return p.knownHindrance(n)
	case old.Pool != a.Pool:
		return "its address " + old.IP.String() + " belongs to pool " + old.poolName() + ", and only one of the same pool can be replaced"
	case a.Claimed && !ptr.Equal(a.Claimant, claimant):
		return "it is kept for pod " + pool.ClaimantName(a.Claimant)
	case claimant != nil:
		// Only the claim passes now, and nothing in the cloud changes.
		return ""
	case old.Pod != nil:
		return "its address " + old.IP.String() + " is bound to pod " + old.Pod.Name + " until that has ended"
	case old.Status.Moving():
		// The replacement has begun.
		return ""
	case n.Leaving:
		return "the node is leaving, so it gets no new address"
	case a.Status.Target != nil && p.risk.pools[a.Pool.Name].failingAt(p.Now):
		// If the attachment failed too, both nodes would be left without an address.
		return "the pool's last attachment has failed, so only a free address can replace another for now"
	case p.failedLately(n):
		return "a change to it has failed within the last five minutes: " + p.Failures[n.ID].Message
	default:
		return p.risk.stopped(a.Pool)
	}
}

// replace takes the next step of a request that is not refused.
func (p *planner) replace(a *Address, n *Node, old *Address) {
	nodeIsEmpty := old.Status.Holder() == nil && p.eligible(n)
	p.ledger.book(booking{purpose: requested, address: a})
	p.ledger.book(booking{purpose: replacing, node: n})
	if old.Pod != nil {
		p.passClaim(old, a)
		return
	}
	oldIsUnbooked := !p.ledger.booked(old)
	if oldIsUnbooked {
		p.ledger.book(booking{purpose: requested, address: old})
	}
	switch {
	case nodeIsEmpty:
		c := p.grant(a, n)
		c.continues = true
		p.propose(c)
	case oldIsUnbooked && old.Holder == n:
		// Until the instance is described, its border group is not known.
		if _, described := p.observation(n.ID, p.Listing.At); described {
			p.propose(release(old, record.ReasonReplacing))
		}
	}
}

// passClaim takes two plans, so that the claim is never on two records.
func (p *planner) passClaim(old, a *Address) {
	if old.Status.Claimant != nil {
		old.setClaim(nil)
		return
	}
	a.setClaim(pool.ClaimantOf(old.User))
	p.propose(answer(a, Reply{Request: record.MoveRequest}))
}

// finishReplacements takes the last step of each replacement whose request no longer stands.
func (p *planner) finishReplacements() {
	for _, old := range p.Addresses {
		if old.Status.BeingReplaced() && !p.ledger.booked(old) {
			p.finishReplacement(old)
		}
	}
}

func (p *planner) finishReplacement(old *Address) {
	at := old.Status.Former
	if p.hasAnAddress(at) || !p.canGoBack(old) {
		p.propose(change{address: old, verb: Refresh, reason: record.ReasonReplaced})
		return
	}
	n := p.NodeAt(at)
	newAddressMayArrive := p.isBeingChanged(at) || p.ledger.nodes[n].is(replacing, ordered, postponed)
	// No request is answered before the listing has come, so a request may still stand.
	awaitsListing := old.Pool.Live() && !p.ListedFor(old.Pool) && p.Listing.Err == nil

	p.ledger.book(booking{purpose: requested, address: old})
	if n != nil && p.eligible(n) {
		p.ledger.book(booking{purpose: replacing, node: n})
	}
	if !newAddressMayArrive && !awaitsListing {
		p.propose(putBack(old, at))
	}
}

func (v *View) canGoBack(old *Address) bool {
	at := old.Status.Former
	taken := old.Listed != nil && old.Listed.Binding.InUse() && !record.IsAt(old.Listed.Binding, at)
	poolStays := old.Pool != nil && old.Pool.DeletionTimestamp == nil
	return !taken && poolStays && v.ObjectAt(at) != nil
}

// hasAnAddress and isBeingChanged go by the records, since the node may no longer be selected.
func (v *View) hasAnAddress(at *v1alpha1.Placement) bool {
	return slices.ContainsFunc(v.Addresses, func(a *Address) bool { return sameInstance(a.Status.Holder(), at) })
}

func (v *View) isBeingChanged(at *v1alpha1.Placement) bool {
	return slices.ContainsFunc(v.Addresses, func(a *Address) bool {
		arriving := a.Status.Moving() && sameInstance(a.Status.Target, at)
		leaving := a.Status.Phase == v1alpha1.PhaseDetaching && sameInstance(a.Status.Former, at)
		return arriving || leaving
	})
}

func sameInstance(a, b *v1alpha1.Placement) bool { return a != nil && a.ProviderID == b.ProviderID }
