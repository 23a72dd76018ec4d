package addressplan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

// reviewHolders decides, for each address that has a node, whether it stays there.
func (p *planner) reviewHolders() {
	for _, a := range p.addresses {
		switch {
		case a.status.Moving():
			a.decided = true
			if n := p.nodeAt(a.status.Target); n != nil {
				n.verdict = attaching(a.ip)
			}
			if n := p.nodeAt(a.status.Former); n != nil && a.status.Phase == v1alpha1.PhaseDetaching {
				n.holds, n.verdict = n.holds || a.status.Holder() != nil, undecided
			}
		case a.status.Phase == v1alpha1.PhaseAttached:
			p.reviewHolder(a)
		}
	}
}

func (p *planner) reviewHolder(a *poolAddress) {
	at := a.status.Target
	n := p.nodeAt(at)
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
		p.reviewDrain(a, n)
	}

	switch {
	case a.pool.Detaches():
		p.release(a, ReasonPoolDeleted)
	case !a.pool.Live():
	case !p.listedFor(a.pool):
		if !wanted {
			// Only so that it is reported.
			p.hold(a)
		}
	case !wanted && !p.hold(a) && !a.pool.Spec.Paused:
		p.release(a, p.whyUnwanted(a))
	case a.listed == nil:
		p.reviewUnlisted(a)
	case !isAt(a.listed.Binding, at):
		p.reviewLoss(a, wanted || a.held != nil)
	case wanted:
		p.reviewIdentity(a, n)
	case a.held != nil:
		p.reviewIdentity(a, p.holderOf(a))
	}
}

// holderOf returns the node that the address is on, if that is selected or its release is held.
func (p *planner) holderOf(a *poolAddress) *node {
	at := a.status.Holder()
	if n := p.nodeAt(at); n != nil || a.held == nil {
		return n
	}
	return &node{Node: a.held, id: p.InstanceOf(at), ready: kube.NodeReady(a.held), holds: true}
}

// holders sums up the nodes that one pool's addresses are on.
type holders struct {
	// down counts those that are not Ready, and held those whose release is held and not confirmed.
	count, down, held int
	confirmed         []*poolAddress
}

func (p *planner) countHolders() {
	for _, a := range p.addresses {
		n := p.holderOf(a)
		if n == nil {
			continue
		}
		if p.holdersOf[a.pool] == nil {
			p.holdersOf[a.pool] = &holders{}
		}
		h := p.holdersOf[a.pool]
		if h.count++; !n.ready || p.overdue(n) {
			h.down++
		}
		if a.confirmed() {
			h.confirmed = append(h.confirmed, a)
		} else if a.held != nil {
			h.held++
		}
	}
}

func (p *planner) whyUnwanted(a *poolAddress) string {
	switch {
	case p.objectAt(a.status.Target) == nil:
		return ReasonNodeGone
	case a.held != nil:
		return ReasonHoldExpired
	default:
		return ReasonDeselected
	}
}

// objectAt returns a placement's Node, selected or not, or nil if it is gone.
func (p *planner) objectAt(at *v1alpha1.Placement) *corev1.Node {
	if object := p.allNodes()[at.NodeName]; isPlaced(object, at) {
		return object
	}
	return nil
}

func (p *planner) release(a *poolAddress, reason string) {
	a.decided = true
	at := a.status.Target
	risky := p.Traits.SwapCutsOff && at.HadPublicIP && reason != ReasonNodeGone
	if !p.leavesDetachingToStandby(at.NodeName) && (!risky || p.admit(a.pool).Cause == "") {
		p.order(a, Order{Verb: Release, From: at, Reason: reason})
	}
}

// reviewLoss handles an address that the listing does not show on its holder.
// Listings lag, so the instance has to agree before anything is done.
func (p *planner) reviewLoss(a *poolAddress, wanted bool) {
	at := a.status.Target
	a.decided = true
	observed, ok := p.observation(p.InstanceOf(at), p.Listing.At)
	switch {
	case !ok:
	case observed.State == cloud.InstanceEnded || (observed.Exists() && observed.UID != at.InstanceID):
		p.order(a, Order{Verb: WriteOff, From: at, Reason: ReasonNodeGone})
	case observed.PublicIP == a.ip:
	case !p.listedSince(a.status.Since.Add(time.Second + p.SettleTime)):
		// Both reads may show the time before the attachment. The record's time is cut to whole seconds.
	case !observed.Exists():
		p.order(a, Order{Verb: WriteOff, From: at, Reason: ReasonNodeGone})
	case a.listed.Binding.InUse() || !wanted || a.pool.Spec.Paused:
		p.order(a, Order{Verb: WriteOff, From: at, Reason: ReasonLost, lost: true})
	case !p.cutsOffLeader(at.NodeName):
		p.order(a, Order{Verb: Attach, To: at, Reason: ReasonPutBack, lost: true})
	}
}

// reviewUnlisted handles an address that listings lack. That says nothing about
// its holder; but if it lasts and the instance lacks it too, someone has given it back to the cloud.
func (p *planner) reviewUnlisted(a *poolAddress) {
	retiring := a.status.retiring()
	if retiring == nil || p.Listing.At.Sub(retiring.LastTransitionTime.Time) < p.SettleTime {
		return
	}
	at := a.status.Target
	if observed, ok := p.observation(p.InstanceOf(at), p.Listing.At); ok && observed.State != cloud.InstanceMissing && observed.PublicIP != a.ip {
		p.order(a, Order{Verb: WriteOff, From: at, Reason: ReasonLost, lost: true})
	}
}

// reviewIdentity handles an address that is where its record says, though the
// instance may be shutting down, or have a new Node name or a new UID.
func (p *planner) reviewIdentity(a *poolAddress, n *node) {
	at := a.status.Target
	observed, seen := p.Instances[n.id]
	seen = seen && observed.Err == nil
	switch {
	case seen && observed.State == cloud.InstanceEnded && observed.UID == at.InstanceID && !a.pool.Spec.Paused:
		p.release(a, ReasonNodeGone)
	case n.Name != at.NodeName || n.Spec.ProviderID != at.ProviderID || (seen && observed.PublicIP == a.ip && observed.UID != at.InstanceID):
		a.decided = true
		if _, ok := p.observation(n.id, time.Time{}); ok {
			to := p.placement(n)
			to.HadPublicIP, to.NetworkTier = at.HadPublicIP, at.NetworkTier
			p.order(a, Order{Verb: Adopt, To: to, Reason: ReasonAdopted})
		}
	case seen && observed.Exists() && observed.UID != at.InstanceID:
		// The instance was made anew since the listing, and has come back without the address.
		p.order(a, Order{Verb: WriteOff, From: at, Reason: ReasonNodeGone})
	default:
		a.holder = n
	}
	if seen && observed.PublicIP != a.ip {
		p.listedSince(observed.At)
	}
}

// adopt decides on the addresses that are in use without a target. One that is on
// a selected node becomes that node's; one that a late call of ours attached is
// taken back; the rest are foreign.
func (p *planner) adopt() {
	byInterface := map[string]*node{}
	for _, n := range p.selected {
		if observed := p.Instances[n.id]; observed.Interface != "" && p.byInstance[n.id] == n {
			byInterface[observed.Interface] = n
		}
	}
	for _, a := range p.addresses {
		if a.decided || a.status.Target != nil || a.listed == nil || !a.listed.Binding.InUse() {
			continue
		}
		n := byInterface[a.listed.Binding.Interface]
		if n == nil {
			n = p.byInstance[a.listed.Binding.Instance]
		}
		if n != nil && n.waiting() && a.firstMatch(n.pools) != nil {
			p.adoptOnto(a, n)
			continue
		}
		if former := a.status.Former; p.active(a.pool) && a.status.lateCallExplains(a.listed.Binding, p.Now, p.Traits) && !p.leavesDetachingToStandby(former.NodeName) {
			p.order(a, Order{Verb: Release, From: former, Reason: ReasonLateCall})
		}
	}
}

func (p *planner) adoptOnto(a *poolAddress, n *node) {
	known := p.Instances[n.id]
	if known.Interface != "" && known.Interface != a.listed.Binding.Interface {
		return
	}
	observed, ok := p.observation(n.id, p.Listing.At)
	switch {
	case !ok:
		a.decided, n.verdict = true, p.notDescribed(observed)
	case observed.Exists() && observed.PublicIP == a.ip && n.mayOwn(observed.Instance):
		a.pool = a.firstMatch(n.pools)
		p.order(a, Order{Verb: Adopt, To: p.placement(n), Reason: ReasonAdopted})
	}
}
