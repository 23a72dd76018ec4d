package addressplan

import (
	"cmp"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

// review finds out what is true. Each step relies on those before it.
func (v *view) review() {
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
func (v *view) needsRepair(c change) {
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
	confirmed         []*poolAddress
}

func (v *view) countHolders() {
	for _, a := range v.addresses {
		n := v.holderOf(a)
		if n == nil {
			continue
		}
		if v.holdersOf[a.pool] == nil {
			v.holdersOf[a.pool] = &holders{}
		}
		h := v.holdersOf[a.pool]
		if h.count++; !n.ready || v.overdue(n) {
			h.down++
		}
		if a.confirmed() {
			h.confirmed = append(h.confirmed, a)
		} else if a.heldOn != nil {
			h.held++
		}
	}
}

// reviewServing finds out which addresses are serving.
func (v *view) reviewServing() {
	type use struct {
		ip   netip.Addr
		node string
	}
	ready := map[use]bool{}
	note := func(pod *corev1.Pod) bool {
		serves := PodReady(pod) && HasItsAddress(pod)
		if serves {
			ready[use{Told(pod), pod.Spec.NodeName}] = true
		}
		return serves
	}
	podWaits := map[string]bool{}
	for pool, workload := range v.Workloads {
		for _, pod := range workload.Pods {
			podWaits[pool] = (!note(pod) && staying(pod)) || podWaits[pool]
		}
	}
	for _, a := range v.addresses {
		if a.stillLost = v.isStillLost(a); a.user != nil {
			note(a.user)
		}
		at := a.status.Holder()
		if at == nil || !a.pool.Live() || (a.listed != nil && !isAt(a.listed.Binding, at)) {
			continue
		}
		if a.nodeReady = v.isReady(a, at); a.nodeReady {
			a.serving = !v.lacksRoute(a) && (!a.pool.HasPods() || ready[use{a.ip, at.NodeName}])
		}
	}
	v.podWaits = podWaits
}

func (v *view) isReady(a *poolAddress, at *v1alpha1.Placement) bool {
	if n := v.nodeAt(at); n != nil {
		return n.ready || (n.silent && kube.NodeReady(n.Node))
	}
	return a.heldOn != nil && kube.NodeReady(a.heldOn)
}

// isStillLost counts a loss for a while, and for as long as the node that suffered it has no address.
func (v *view) isStillLost(a *poolAddress) bool {
	loss := a.status.Loss()
	if loss == nil {
		return false
	}
	n := v.nodeAt(cmp.Or(a.status.Target, a.status.Former))
	return !v.due(loss.LastTransitionTime.Add(lossWindow)) || (n != nil && !n.holds)
}
