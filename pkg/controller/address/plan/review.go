package plan

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// review finds out what is true. Each step relies on those before it.
func (v *View) review() {
	v.reviewClaims()
	v.findMismatches()
	v.reviewHolders()
	v.checkProviderIDs()
	v.adopt()
	v.countHolders()
	v.checkNodes()
	v.reviewServing()
	v.findOffline()
}

// needsRepair takes a change that the review calls for. Nothing else may have the address in this plan.
func (v *View) needsRepair(c change) {
	c.address.reserved, v.repairs = true, append(v.repairs, c)
}

// repair proposes those changes.
func (p *planner) repair() {
	for _, c := range p.repairs {
		p.propose(c)
	}
}

// holders sums up the nodes that one pool's addresses are on.
type holders struct {
	// down counts those that are not Ready, and held those whose release is held and not confirmed.
	count, down, held int
	// suspects are the nodes that are down, or are about to be.
	suspects []*Node
	// mostDown suggests that the fault is between the nodes and the control plane, and that the holders are serving their traffic.
	mostDown  bool
	confirmed []*Address
}

func (v *View) countHolders() {
	for _, a := range v.Addresses {
		n := v.holderOf(a)
		if n == nil {
			continue
		}
		if v.holdersOf[a.Pool] == nil {
			v.holdersOf[a.Pool] = &holders{}
		}
		h := v.holdersOf[a.Pool]
		if h.count++; !n.ready {
			h.down++
		}
		if !n.ready || n.overdue {
			h.suspects = append(h.suspects, n)
		}
		if a.confirmed() {
			h.confirmed = append(h.confirmed, a)
		} else if a.HeldOn != nil {
			h.held++
		}
	}
	for pool, h := range v.holdersOf {
		h.mostDown = h.down > 0 && len(h.suspects) >= 2 && 2*len(h.suspects) > h.count && !v.zoneIsLost(pool, h.suspects)
	}
}

// zoneIsLost reports whether the holders share a zone, and the control plane hears most of the pool's nodes elsewhere.
func (v *View) zoneIsLost(pool *pool.Pool, holders []*Node) bool {
	zone, majority := holders[0].zone(), 0
	for _, n := range v.NodesOf[pool] {
		switch {
		case n.zone() == zone:
		case n.unreachable() || n.overdue:
			majority--
		case n.ready:
			majority++
		}
	}
	return zone != "" && majority > 0 && !slices.ContainsFunc(holders, func(n *Node) bool { return n.zone() != zone })
}

// reviewServing finds out which addresses are serving.
func (v *View) reviewServing() {
	type use struct {
		ip   netip.Addr
		node string
	}
	ready := map[use]bool{}
	note := func(pod *corev1.Pod) bool {
		serves := pool.PodReady(pod) && pool.HasItsAddress(pod)
		if serves {
			ready[use{pool.Told(pod), pod.Spec.NodeName}] = true
		}
		return serves
	}
	podWaits := map[string]bool{}
	for pl, workload := range v.Workloads {
		for _, pod := range workload.Pods {
			podWaits[pl] = (!note(pod) && pool.Staying(pod)) || podWaits[pl]
		}
	}
	for _, a := range v.Addresses {
		if a.StillLost = v.isStillLost(a); a.User != nil {
			note(a.User)
		}
		at := a.Status.Holder()
		if at == nil || !a.Pool.Live() || (a.Listed != nil && !record.IsAt(a.Listed.Binding, at)) {
			continue
		}
		n := v.holderOf(a)
		if a.NodeReady = n != nil && n.ready; a.NodeReady {
			a.Serving = !v.LacksRoute(a) && (!a.Pool.HasPods() || ready[use{a.IP, at.NodeName}])
		}
	}
	v.PodWaits = podWaits
}

// isStillLost counts a loss for a while, and for as long as the node that suffered it has no address.
func (v *View) isStillLost(a *Address) bool {
	loss := a.Status.Loss()
	if loss == nil {
		return false
	}
	n := v.NodeAt(cmp.Or(a.Status.Target, a.Status.Former))
	return !v.due(loss.LastTransitionTime.Add(lossWindow)) || (n != nil && !n.Holds)
}
