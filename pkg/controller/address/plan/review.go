package plan

import (
	"cmp"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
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
	confirmed         []*Address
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
		if h.count++; !n.ready || v.overdue(n) {
			h.down++
		}
		if a.confirmed() {
			h.confirmed = append(h.confirmed, a)
		} else if a.HeldOn != nil {
			h.held++
		}
	}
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
		if a.NodeReady = v.isReady(a, at); a.NodeReady {
			a.Serving = !v.LacksRoute(a) && (!a.Pool.HasPods() || ready[use{a.IP, at.NodeName}])
		}
	}
	v.PodWaits = podWaits
}

func (v *View) isReady(a *Address, at *v1alpha1.Placement) bool {
	if n := v.NodeAt(at); n != nil {
		return n.ready || (n.silent && kube.NodeReady(n.Node))
	}
	return a.HeldOn != nil && kube.NodeReady(a.HeldOn)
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
