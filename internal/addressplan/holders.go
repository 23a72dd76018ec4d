package addressplan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// reviewHolders decides, for each address that has a node, whether it stays there.
func (p *planner) reviewHolders() {
	for _, s := range p.slots {
		switch {
		case s.status.Moving():
			s.taken = true
			if n := p.nodeAt(s.status.Target); n != nil {
				n.verdict = attaching(s.ip)
			}
			if n := p.nodeAt(s.status.Former); n != nil && s.status.Phase == v1alpha1.PhaseDetaching {
				n.holds, n.verdict = n.holds || s.status.Holder() != nil, undecided
			}
		case s.status.Phase == v1alpha1.PhaseAttached:
			p.reviewHolder(s)
		}
	}
}

func (p *planner) reviewHolder(s *slot) {
	at := s.status.Target
	n := p.nodeAt(at)
	if n != nil {
		n.holds = true
		// Another pool may take over an address along with its holder.
		if !s.pool.Matches(s.listed) || !slices.Contains(n.pools, s.pool) {
			if other := p.firstMatch(s, n.pools); other != nil && (s.pool == nil || s.pool.Err == nil) {
				s.pool = other
			}
		}
	}
	wanted := n != nil && slices.Contains(n.pools, s.pool)

	switch {
	case s.pool.Detaches():
		p.release(s, ReasonPoolDeleted)
	case !s.pool.Live() || !p.listedFor(s.pool):
	case !wanted && !s.pool.Spec.Paused:
		p.release(s, p.whyUnwanted(at))
	case s.listed == nil:
		p.reviewUnlisted(s)
	case !isAt(s.listed.Binding, at):
		p.reviewLoss(s, wanted)
	case wanted:
		p.reviewIdentity(s, n)
	}
}

func (p *planner) whyUnwanted(at *v1alpha1.Placement) string {
	for _, n := range p.Nodes {
		if n.Name == at.NodeName && n.Spec.ProviderID == at.ProviderID {
			return ReasonDeselected
		}
	}
	return ReasonNodeGone
}

func (p *planner) release(s *slot, reason string) {
	s.taken = true
	if at := s.status.Target; !p.cutsOffLeader(at.NodeName) {
		p.order(s, Order{Verb: Release, From: at, Reason: reason})
	}
}

// reviewLoss handles an address that the listing does not show on its holder.
// Listings lag, so the instance has to agree before anything is done.
func (p *planner) reviewLoss(s *slot, wanted bool) {
	at := s.status.Target
	s.taken = true
	sighting, ok := p.sighting(p.instanceOf(at), p.Listing.At)
	switch {
	case !ok:
	case !sighting.Exists() || sighting.UID != at.InstanceID:
		p.order(s, Order{Verb: WriteOff, From: at, Reason: ReasonNodeGone})
	case sighting.PublicIP == s.ip:
	case s.listed.Binding.InUse() || !wanted || s.pool.Spec.Paused:
		p.order(s, Order{Verb: WriteOff, From: at, Reason: ReasonLost})
	case !p.cutsOffLeader(at.NodeName):
		p.order(s, Order{Verb: Attach, To: at, Reason: ReasonPutBack})
	}
}

// reviewUnlisted handles an address that listings lack. That says nothing about
// its holder; but if it lasts and the instance lacks it too, someone has given it back to the cloud.
func (p *planner) reviewUnlisted(s *slot) {
	retiring := meta.FindStatusCondition(s.status.Conditions, v1alpha1.ConditionRetiring)
	if retiring == nil || p.Listing.At.Sub(retiring.LastTransitionTime.Time) < p.Resync {
		return
	}
	at := s.status.Target
	if sighting, ok := p.sighting(p.instanceOf(at), p.Listing.At); ok && sighting.State != cloud.InstanceMissing && sighting.PublicIP != s.ip {
		p.order(s, Order{Verb: WriteOff, From: at, Reason: ReasonLost})
	}
}

// reviewIdentity handles an address that is where its record says, though the
// instance may be shutting down, or have a new Node name or a new UID.
func (p *planner) reviewIdentity(s *slot, n *node) {
	at := s.status.Target
	sighting, seen := p.Sightings[n.id]
	seen = seen && sighting.Err == nil
	switch {
	case seen && sighting.State == cloud.InstanceEnded && sighting.UID == at.InstanceID && !s.pool.Spec.Paused:
		p.release(s, ReasonNodeGone)
	case n.Name != at.NodeName || n.Spec.ProviderID != at.ProviderID || (seen && sighting.PublicIP == s.ip && sighting.UID != at.InstanceID):
		s.taken = true
		if _, ok := p.sighting(n.id, time.Time{}); ok {
			to := p.placement(n)
			to.HadPublicIP = at.HadPublicIP
			p.order(s, Order{Verb: Adopt, To: to, Reason: ReasonAdopted})
		}
	default:
		s.holder = n
	}
}

// adopt looks at the addresses that are in use without a target. One that is on
// a selected node becomes that node's; one that a late call of ours attached is
// taken back; the rest are foreign.
func (p *planner) adopt() {
	byInterface := map[string]*node{}
	for _, n := range p.selected {
		if sighting := p.Sightings[n.id]; sighting.Interface != "" && p.byInstance[n.id] == n {
			byInterface[sighting.Interface] = n
		}
	}
	for _, s := range p.slots {
		if s.taken || s.status.Target != nil || s.listed == nil || !s.listed.Binding.InUse() {
			continue
		}
		n := byInterface[s.listed.Binding.Interface]
		if n == nil {
			n = p.byInstance[s.listed.Binding.Instance]
		}
		if n != nil && n.waiting() && p.firstMatch(s, n.pools) != nil {
			p.adoptOnto(s, n)
			continue
		}
		if former := s.status.Former; p.active(s.pool) && s.status.LateCallExplains(s.listed.Binding, p.Now) && !p.cutsOffLeader(former.NodeName) {
			p.order(s, Order{Verb: Release, From: former, Reason: ReasonLateCall})
		}
	}
}

func (p *planner) adoptOnto(s *slot, n *node) {
	known := p.Sightings[n.id]
	if known.Interface != "" && known.Interface != s.listed.Binding.Interface {
		return
	}
	sighting, ok := p.sighting(n.id, p.Listing.At)
	switch {
	case !ok:
		s.taken, n.verdict = true, p.unseen(sighting)
	case sighting.Exists() && sighting.PublicIP == s.ip:
		s.pool = p.firstMatch(s, n.pools)
		p.order(s, Order{Verb: Adopt, To: p.placement(n), Reason: ReasonAdopted})
	}
}
