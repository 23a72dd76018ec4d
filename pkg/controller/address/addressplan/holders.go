package addressplan

import (
	"slices"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// reviewHolders decides, for each address that has a node, whether it stays there.
func (v *view) reviewHolders() {
	for _, a := range v.addresses {
		switch {
		case a.status.Moving():
			a.reserved = true
			if n := v.nodeAt(a.status.Target); n != nil {
				n.verdict = attaching(a.ip)
			}
			if n := v.nodeAt(a.status.Former); n != nil && a.status.Phase == v1alpha1.PhaseDetaching {
				n.holds, n.verdict = n.holds || a.status.Holder() != nil, undecided
			}
		case a.status.Phase == v1alpha1.PhaseAttached:
			v.reviewHolder(a)
		}
	}
}

func (v *view) reviewHolder(a *poolAddress) {
	at := a.status.Target
	n := v.nodeAt(at)
	if n != nil {
		n.holds = true
		// Another pool may take over an address along with its holder.
		if !a.pool.Matches(a.listed) || !slices.Contains(n.pools, a.pool) {
			if other := a.firstMatch(n.pools); other != nil && (a.pool == nil || a.pool.Err == nil) {
				a.pool = other
			}
		}
	}
	wanted := n != nil && slices.Contains(n.pools, a.pool)
	if wanted {
		v.reviewDrain(a, n)
	}

	switch {
	case a.pool.Detaches():
		v.needsRepair(release(a, ReasonPoolDeleted))
	case !a.pool.Live():
	case !v.listedFor(a.pool):
		if !wanted {
			// Only so that it is reported.
			v.hold(a)
		}
	case !wanted && !v.hold(a) && v.active(a.pool):
		v.needsRepair(release(a, v.whyUnwanted(a)))
	case a.listed == nil:
		v.reviewUnlisted(a)
	case !isAt(a.listed.Binding, at):
		v.reviewLoss(a, wanted || a.heldOn != nil)
	case wanted:
		v.reviewIdentity(a, n)
	case a.heldOn != nil:
		v.reviewIdentity(a, v.holderOf(a))
	}
}

func (v *view) whyUnwanted(a *poolAddress) string {
	switch {
	case v.objectAt(a.status.Target) == nil:
		return ReasonNodeGone
	case a.heldOn != nil:
		return ReasonHoldExpired
	default:
		return ReasonDeselected
	}
}

// reviewLoss handles an address that the listing does not show on its holder.
// Listings lag, so the instance has to agree before anything is done.
func (v *view) reviewLoss(a *poolAddress, wanted bool) {
	at := a.status.Target
	a.reserved = true
	observed, ok := v.observation(v.InstanceOf(at), v.Listing.At)
	switch {
	case !ok:
	case observed.State == cloud.InstanceEnded || (observed.Exists() && observed.UID != at.InstanceID):
		v.needsRepair(writeOff(a, ReasonNodeGone))
	case observed.PublicIP == a.ip:
	case !v.listedSince(a.status.Since.Add(time.Second + v.SettleTime)):
		// Both reads may show the time before the attachment. The record's time is cut to whole seconds.
	case !observed.Exists():
		v.needsRepair(writeOff(a, ReasonNodeGone))
	case a.listed.Binding.InUse() || !wanted || !v.active(a.pool):
		v.needsRepair(writeOff(a, ReasonLost))
	default:
		v.needsRepair(change{address: a, verb: Attach, to: at, reason: ReasonPutBack, lost: true})
	}
}

// reviewUnlisted handles an address that listings lack. That says nothing about
// its holder; but if it lasts and the instance lacks it too, someone has given it back to the cloud.
func (v *view) reviewUnlisted(a *poolAddress) {
	retiring := a.status.retiring()
	if retiring == nil || v.Listing.At.Sub(retiring.LastTransitionTime.Time) < v.SettleTime {
		return
	}
	at := a.status.Target
	if observed, ok := v.observation(v.InstanceOf(at), v.Listing.At); ok && observed.State != cloud.InstanceMissing && observed.PublicIP != a.ip {
		v.needsRepair(writeOff(a, ReasonLost))
	}
}

// reviewIdentity handles an address that is where its record says, though the
// instance may be shutting down, or have a new Node name or a new UID.
func (v *view) reviewIdentity(a *poolAddress, n *node) {
	at := a.status.Target
	observed, seen := v.Instances[n.id]
	seen = seen && observed.Err == nil
	switch {
	case seen && observed.State == cloud.InstanceEnded && observed.UID == at.InstanceID && v.active(a.pool):
		v.needsRepair(release(a, ReasonNodeGone))
	case n.Name != at.NodeName || n.Spec.ProviderID != at.ProviderID || (seen && observed.PublicIP == a.ip && observed.UID != at.InstanceID):
		a.reserved = true
		if _, ok := v.observation(n.id, time.Time{}); ok {
			to := v.placement(n)
			to.HadPublicIP, to.NetworkTier = at.HadPublicIP, at.NetworkTier
			v.needsRepair(change{address: a, verb: Adopt, to: to, reason: ReasonAdopted})
		}
	case seen && observed.Exists() && observed.UID != at.InstanceID:
		// The instance was made anew since the listing, and has come back without the address.
		v.needsRepair(writeOff(a, ReasonNodeGone))
	default:
		a.holder = n
	}
	if seen && observed.PublicIP != a.ip {
		v.listedSince(observed.At)
	}
}

// adopt decides on the addresses that are in use without a target. One that is on
// a selected node becomes that node's; one that a late call of ours attached is
// taken back; the rest are foreign.
func (v *view) adopt() {
	byInterface := map[string]*node{}
	for _, n := range v.selected {
		if observed := v.Instances[n.id]; observed.Interface != "" && v.byInstance[n.id] == n {
			byInterface[observed.Interface] = n
		}
	}
	for _, a := range v.addresses {
		if a.reserved || a.status.Target != nil || a.listed == nil || !a.listed.Binding.InUse() {
			continue
		}
		n := byInterface[a.listed.Binding.Interface]
		if n == nil {
			n = v.byInstance[a.listed.Binding.Instance]
		}
		if n != nil && n.waiting() && a.firstMatch(n.pools) != nil {
			v.adoptOnto(a, n)
			continue
		}
		if former := a.status.Former; v.active(a.pool) && a.status.lateCallExplains(a.listed.Binding, v.Now, v.Traits) {
			v.needsRepair(change{address: a, verb: Release, from: former, reason: ReasonLateCall})
		}
	}
}

func (v *view) adoptOnto(a *poolAddress, n *node) {
	known := v.Instances[n.id]
	if known.Interface != "" && known.Interface != a.listed.Binding.Interface {
		return
	}
	observed, ok := v.observation(n.id, v.Listing.At)
	switch {
	case !ok:
		a.reserved, n.verdict = true, v.notDescribed(observed)
	case observed.Exists() && observed.PublicIP == a.ip && n.mayOwn(observed.Instance):
		a.pool, n.verdict = a.firstMatch(n.pools), undecided
		v.needsRepair(change{address: a, verb: Adopt, to: v.placement(n), reason: ReasonAdopted})
	}
}
