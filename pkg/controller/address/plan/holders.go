package plan

import (
	"slices"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// reviewHolders decides, for each address that has a node, whether it stays there.
func (v *View) reviewHolders() {
	for _, a := range v.Addresses {
		switch {
		case a.Status.Moving():
			v.reviewMove(a)
		case a.Status.Phase == v1alpha1.PhaseAttached:
			v.reviewHolder(a)
		}
	}
}

// reviewMove books the address and both of its nodes until the record's intent is finished or undone.
func (v *View) reviewMove(a *Address) {
	v.ledger.book(booking{purpose: underWay, address: a, node: v.NodeAt(a.Status.Target)})
	if former := v.NodeAt(a.Status.Former); former != nil && a.Status.Phase == v1alpha1.PhaseDetaching {
		v.ledger.book(booking{purpose: vacating, node: former})
		if a.Status.Holder() != nil {
			former.Holds = true
		}
	}
}

// describedOrBooked returns the instance as described at since or later. Until there is
// such a description, the address's place is in doubt. The node, which may be nil, is then booked with it.
func (v *View) describedOrBooked(a *Address, n *Node, id cloud.InstanceID, since time.Time) (Observation, bool) {
	observed, ok := v.observation(id, since)
	if ok {
		return observed, true
	}
	b := booking{purpose: undescribed, address: a, node: n, because: notDescribed(observed)}
	if b.because.Cause == CauseCloudError {
		b.purpose = inDoubt
	}
	v.ledger.book(b)
	return observed, false
}

func (v *View) reviewHolder(a *Address) {
	at := a.Status.Target
	n := v.NodeAt(at)
	if n != nil {
		n.Holds = true
		// Another pool may take over an address along with its holder.
		if !a.Pool.Matches(a.Listed) || !slices.Contains(n.Pools, a.Pool) {
			if other := a.firstMatch(n.Pools); other != nil && (a.Pool == nil || a.Pool.Err == nil) {
				a.Pool = other
			}
		}
	}
	wanted := n != nil && slices.Contains(n.Pools, a.Pool)
	if wanted {
		v.reviewDrain(a, n)
	}

	switch {
	case a.Pool.Detaches():
		v.needsRepair(release(a, record.ReasonPoolDeleted))
	case !a.Pool.Live():
	case !v.ListedFor(a.Pool):
		if !wanted {
			// Only so that it is reported.
			v.reviewHold(a)
		}
	case !wanted && !v.reviewHold(a) && v.active(a.Pool):
		v.needsRepair(release(a, v.whyUnwanted(a)))
	case a.Listed == nil:
		v.reviewUnlisted(a)
	case !record.IsAt(a.Listed.Binding, at):
		v.reviewLoss(a, wanted || a.HeldOn != nil)
	case wanted:
		v.reviewIdentity(a, n)
	case a.HeldOn != nil:
		v.reviewIdentity(a, v.holderOf(a))
	}
}

func (v *View) whyUnwanted(a *Address) string {
	switch {
	case v.ObjectAt(a.Status.Target) == nil:
		return record.ReasonNodeGone
	case a.HeldOn != nil:
		return record.ReasonHoldExpired
	default:
		return record.ReasonDeselected
	}
}

// reviewLoss handles an address that the listing does not show on its holder.
// Listings lag, so the instance has to agree before anything is done.
func (v *View) reviewLoss(a *Address, wanted bool) {
	at := a.Status.Target
	v.ledger.book(booking{purpose: inDoubt, address: a})
	observed, ok := v.describedOrBooked(a, nil, v.InstanceOf(at), v.Listing.At)
	switch {
	case !ok:
	case observed.State == cloud.InstanceEnded || (observed.Exists() && observed.UID != at.InstanceID):
		v.needsRepair(writeOffGone(a))
	case observed.PublicIP == a.IP:
	case !v.listedSince(a.Status.Since.Add(time.Second + v.SettleTime)):
		// Both reads may show the time before the attachment. The record's time is cut to whole seconds.
	case !observed.Exists():
		v.needsRepair(writeOffGone(a))
	case a.Listed.Binding.InUse() || !wanted || !v.active(a.Pool):
		v.needsRepair(writeOffLost(a))
	default:
		c := putBack(a, at)
		c.lost = true
		v.needsRepair(c)
	}
}

// reviewUnlisted handles an address that listings lack. That says nothing about
// its holder; but if it lasts and the instance lacks it too, someone has given it back to the cloud.
func (v *View) reviewUnlisted(a *Address) {
	if !v.givenBack(a) {
		return
	}
	at := a.Status.Target
	if observed, ok := v.observation(v.InstanceOf(at), v.Listing.At); ok && observed.State != cloud.InstanceMissing && observed.PublicIP != a.IP {
		v.needsRepair(writeOffLost(a))
	}
}

// reviewIdentity handles an address that is where its record says, though the
// instance may be shutting down, or have a new Node name or a new UID.
func (v *View) reviewIdentity(a *Address, n *Node) {
	at := a.Status.Target
	observed, seen := v.Instances[n.ID]
	seen = seen && observed.Err == nil
	renamed := n.Name != at.NodeName || n.Spec.ProviderID != at.ProviderID
	recreatedWithAddress := seen && observed.PublicIP == a.IP && observed.UID != at.InstanceID
	switch {
	case seen && observed.State == cloud.InstanceEnded && observed.UID == at.InstanceID && v.active(a.Pool):
		v.needsRepair(release(a, record.ReasonNodeGone))
	case renamed || recreatedWithAddress:
		if _, ok := v.describedOrBooked(a, nil, n.ID, time.Time{}); ok {
			to := v.placement(n)
			to.HadPublicIP = at.HadPublicIP
			to.NetworkTier = at.NetworkTier
			v.needsRepair(change{address: a, verb: Adopt, to: to, reason: record.ReasonAdopted})
		}
	case seen && observed.Exists() && observed.UID != at.InstanceID:
		// The instance was made anew since the listing, and has come back without the address.
		v.needsRepair(writeOffGone(a))
	default:
		a.Holder = n
	}
	if seen && observed.PublicIP != a.IP {
		v.listedSince(observed.At)
	}
}

// adopt decides on the addresses that are in use without a target. One that is on
// a selected node becomes that node's; one that a late call of ours attached is
// taken back; the rest are foreign.
func (v *View) adopt() {
	byInterface := make(map[string]*Node, len(v.Selected))
	for _, n := range v.Selected {
		if observed := v.Instances[n.ID]; observed.Interface != "" && v.byInstance[n.ID] == n {
			byInterface[observed.Interface] = n
		}
	}
	for _, a := range v.Addresses {
		if v.ledger.booked(a) || a.Status.Target != nil || a.Listed == nil || !a.Listed.Binding.InUse() {
			continue
		}
		n := byInterface[a.Listed.Binding.Interface]
		if n == nil {
			n = v.byInstance[a.Listed.Binding.Instance]
		}
		if n != nil && v.eligible(n) && a.firstMatch(n.Pools) != nil {
			v.adoptOnto(a, n)
			continue
		}
		if former := a.Status.Former; v.active(a.Pool) && a.Status.LateCallExplains(a.Listed.Binding, v.Now, v.Traits) {
			v.needsRepair(change{address: a, verb: Release, from: former, reason: record.ReasonLateCall})
		}
	}
}

func (v *View) adoptOnto(a *Address, n *Node) {
	known := v.Instances[n.ID]
	if known.Interface != "" && known.Interface != a.Listed.Binding.Interface {
		return
	}
	observed, ok := v.describedOrBooked(a, n, n.ID, v.Listing.At)
	if ok && observed.Exists() && observed.PublicIP == a.IP && n.mayOwn(observed.Instance) {
		a.Pool = a.firstMatch(n.Pools)
		v.ledger.book(booking{purpose: repairing, node: n})
		v.needsRepair(change{address: a, verb: Adopt, to: v.placement(n), reason: record.ReasonAdopted})
	}
}
