package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// demand is a node's need for one of a pool's addresses. assign.go makes the demands of
// waiting nodes, and follow.go makes the demands of pods under AddressFollowsPod.
type demand struct {
	pool *pool.Pool
	node *Node
	// pod, if set, is the pod on the node that needs the address.
	pod *corev1.Pod
	// preferred, if set, is the address that the node or the pod has had before.
	// A pod waits for that address. A node takes another if that address is not free.
	preferred *Address
}

// supply is what one pool can give out, the best address first.
type supply struct {
	pool      *pool.Pool
	addresses []*Address
}

// readiness ranks the addresses that a pod could get. For a node without a pod, only free addresses are on offer.
type readiness int

const (
	// justReleased is an address that served until it came off its node a moment ago, as in a switch. Partners are missing it.
	justReleased readiness = iota
	// inServiceNow is an address that partners have been using, and that can move at once. It is idle, or its pod's node is dead.
	inServiceNow
	// inServiceSoon is the address of a pod that is terminating.
	inServiceSoon
	onNoNode
	// idleElsewhere is an idle address of another pool.
	idleElsewhere
	// stuck is the address of a pod that is terminating on a node that is not Ready, and so may never end.
	stuck
)

func (v *View) readiness(a *Address, pool *pool.Pool) readiness {
	switch {
	case pool.FollowsPods() && v.wasJustReleased(a):
		return justReleased
	case a.Pod == nil && a.Status.Target == nil:
		return onNoNode
	case a.Pool != pool:
		return idleElsewhere
	case a.Pod == nil || a.podYields():
		return inServiceNow
	case a.Holder != nil && a.Holder.ready:
		return inServiceSoon
	default:
		return stuck
	}
}

func (v *View) wasJustReleased(a *Address) bool {
	released := a.Status.LastChangeOfHolder()
	if a.Status.Target != nil || released.IsZero() || v.Now.Sub(released) > GivenUpAfter {
		return false
	}
	// The record says that the address is dark from when its release is ordered. The release itself can take a while.
	servedUntilThen := released.Sub(a.Status.DarkSince()) < handoverPatience
	podWillEnd := a.Pod == nil || v.isReady(a.lastPlace().NodeName)
	return servedUntilThen && podWillEnd
}

// isReady takes any node's name, selected or not.
func (v *View) isReady(name string) bool {
	if n := v.byName[name]; n != nil {
		return n.ready
	}
	object := v.AllNodes()[name]
	return object != nil && kube.NodeFit(object)
}

// supplyOf puts the preferred addresses of some demands last among their equals, so that other demands leave them alone.
func (p *planner) supplyOf(pl *pool.Pool, preferred sets.Set[*Address]) *supply {
	s := &supply{pool: pl}
	for _, a := range p.addressesOf[pl] {
		if p.onOffer(a, pl) {
			s.addresses = append(s.addresses, a)
		}
	}
	// A StatefulSet that has shrunk may grow again, and then wants its former addresses back.
	wantedBack := func(a *Address) bool { return preferred.Has(a) || a.Claimant != nil }
	slices.SortFunc(s.addresses, func(a, b *Address) int {
		return cmp.Or(
			pool.TrueFirst(!a.lastChoice, !b.lastChoice),
			pool.TrueFirst(pl.Approves(a.Listed), pl.Approves(b.Listed)),
			cmp.Compare(p.readiness(a, pl), p.readiness(b, pl)),
			pool.TrueFirst(!wantedBack(a), !wantedBack(b)),
			p.lastServedFirst(a, b, pl),
			pl.Compare(a.Listed, b.Listed),
		)
	})
	return s
}

// lastServedFirst orders two addresses that were both just released. A switch releases idle addresses along with the address whose turn it is.
func (v *View) lastServedFirst(a, b *Address, pool *pool.Pool) int {
	if v.readiness(a, pool) != justReleased {
		return 0
	}
	return b.Status.DarkSince().Compare(a.Status.DarkSince())
}

// onOffer reports whether the pool may give the address to a demand that has no claim to it.
func (p *planner) onOffer(a *Address, pl *pool.Pool) bool {
	switch p.availability(a, pl) {
	case free:
		return !p.mostlyHeld(pl)
	case idle:
		return true
	case bound:
		podStays := a.User != nil && pool.Staying(a.User)
		return !podStays || a.podYields()
	default:
		return false
	}
}

// choose returns the address for a demand, or nil if the supply has none.
// If an address has failed on the node, the node tries the others first, in case the fault is the address's.
func (p *planner) choose(d demand, s *supply) *Address {
	if d.preferred != nil && (d.pod != nil || p.onOffer(d.preferred, d.pool)) {
		return d.preferred
	}
	// Earlier demands have taken addresses from the front. Dropping those keeps a plan linear in the size of the pool.
	for len(s.addresses) > 0 && !p.onOffer(s.addresses[0], s.pool) {
		s.addresses = s.addresses[1:]
	}
	failures := p.Failures[d.node.ID].ByAddress
	var best *Address
	for _, a := range s.addresses {
		if !p.onOffer(a, s.pool) || !p.suits(d.pool, a, d.node) {
			continue
		}
		if failures[a.IP] == 0 {
			return a
		}
		if best == nil || failures[a.IP] < failures[best.IP] {
			best = a
		}
	}
	return best
}

// deliver is the change that meets the demand with the address.
func (v *View) deliver(d demand, a *Address) change {
	reason := record.ReasonAssigned
	if a.Status.Target != nil {
		reason = record.ReasonFollowsPod
	}
	c := v.send(a, d.node, reason)
	c.pool = d.pool
	c.pod = d.pod
	return c
}
