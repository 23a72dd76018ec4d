package plan

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// following is what the review has found of one pool whose addresses follow its pods.
type following struct {
	pool     *pool.Pool
	workload pool.Workload
	own      []*Address
	// waiting are the pods that are on a node, and have no address bound to them there.
	waiting []*corev1.Pod
	// finishing are those that lack one too, but are terminating. They only keep what is in place, as when the binding has just been set.
	finishing []*corev1.Pod
	claims    map[v1alpha1.Claimant]*Address
}

// reviewClaims decides which addresses stay bound to their pods, and claimed by their StatefulSets.
func (v *View) reviewClaims() {
	for _, pool := range v.Pools.All {
		if pool.FollowsPods() {
			v.following[pool] = &following{pool: pool, workload: v.Workloads[pool.Name], claims: map[v1alpha1.Claimant]*Address{}}
		}
	}
	for _, a := range v.Addresses {
		owner := a.Pool
		if (owner == nil || owner.DeletionTimestamp != nil) && len(a.matching) > 0 {
			// The claim outlasts a pool that is renamed.
			owner = a.matching[0]
		}
		if f := v.following[owner]; f != nil {
			f.own = append(f.own, a)
		} else if a.Pool.Live() {
			a.Pod, a.Claimant = nil, nil
		}
	}
	for _, pool := range v.Pools.All {
		if f := v.following[pool]; f != nil {
			v.reviewPods(f)
		}
	}
}

func (v *View) reviewPods(f *following) {
	if !f.workload.Listed {
		for _, a := range f.own {
			if a.Claimed = a.Claimant != nil; a.Claimed {
				f.claims[*a.Claimant] = a
			}
		}
		return
	}
	byUID, present := map[types.UID]*corev1.Pod{}, map[v1alpha1.Claimant]bool{}
	for _, pod := range f.workload.Pods {
		if byUID[pod.UID] = pod; pool.ClaimantOf(pod) != nil && pool.Staying(pod) {
			// The cache of StatefulSets may be behind.
			present[*pool.ClaimantOf(pod)] = true
		}
	}
	var strays []*Address
	for _, a := range f.own {
		if a.Pod != nil && byUID[a.Pod.UID] == nil {
			strays = append(strays, a)
		}
		v.reviewBinding(a, byUID)
		if a.Claimant != nil {
			a.Claimed = present[*a.Claimant] || f.workload.Includes(a.Claimant)
		}
		if a.Claimant != nil && (a.lostApproval() || (a.Status.Given() && a.Status.Phase == v1alpha1.PhaseForeign)) {
			a.Claimant, a.Claimed = nil, false
		} else if a.Claimant != nil {
			v.noteClaim(f, a)
		}
		if a.Status.Target != nil {
			v.onNode[a.Status.Target.NodeName] = a
		}
	}
	for _, pod := range f.workload.Pods {
		switch a := v.boundTo[pod.UID]; {
		case pod.Spec.NodeName == "" || (a != nil && record.NodeName(a.Status.Target) == pod.Spec.NodeName):
		case pool.Staying(pod):
			f.waiting = append(f.waiting, pod)
		case a == nil && pod.Status.Phase == corev1.PodRunning:
			f.finishing = append(f.finishing, pod)
		}
	}
	slices.SortFunc(f.waiting, pool.OldestFirst)
	for _, a := range strays {
		v.readStray(f, a)
	}
}

// noteClaim drops the claim on a retiring address only once its ordinal has another, since addressSelector may be mistyped.
func (v *View) noteClaim(f *following, a *Address) {
	claimant := *a.Claimant
	other := f.claims[claimant]
	if other != nil && other.Pod == nil && (a.Pod != nil || v.Retiring(other)) {
		a, other = other, a
	}
	if f.claims[claimant] = cmp.Or(other, a); other != nil {
		a.Claimant, a.Claimed = nil, false
	}
}

// reviewBinding keeps a binding until the pod is known to have ended. A pod that was not told of the address also lets go of it if it did not reach its node.
func (v *View) reviewBinding(a *Address, byUID map[types.UID]*corev1.Pod) {
	if a.Pod == nil {
		return
	}
	pod := byUID[a.Pod.UID]
	if pod == nil {
		read, answered := v.PodReads[*a.Pod]
		if pod = read.Pod; !answered {
			return
		}
	}
	if pod == nil || pool.Ended(pod) || (pool.Told(pod) != a.IP && record.NodeName(a.Status.Target) != pod.Spec.NodeName) {
		a.Pod = nil
		return
	}
	a.User, v.boundTo[pod.UID] = pod, a
}

// readStray asks for a bound pod that has left the watch, which a pod does both when it is deleted and when it is no longer selected.
func (v *View) readStray(f *following, a *Address) {
	ref, period := *a.Status.Pod, v.Resync
	if len(f.waiting) > 0 {
		period = strayPoll
	}
	read, answered := v.PodReads[ref]
	v.needs.Strays = append(v.needs.Strays, Stray{ref, f.pool.Name, !answered || (a.Pod != nil && v.due(read.At.Add(period)))})
}

// Stray is a pod that an address is bound to, and that its pool's selector does not show.
type Stray struct {
	v1alpha1.PodReference
	Pool string
	// Read is true if State.PodReads needs a new answer about it.
	Read bool
}

// claimOf returns the address that the pod must have in this pool, or nil. A claim is the pod's, whichever pool recorded it.
func (f *follower) claimOf(pod *corev1.Pod) *Address {
	if ip := pool.Told(pod); ip.IsValid() {
		i, found := slices.BinarySearchFunc(f.Addresses, ip, func(a *Address, ip netip.Addr) int { return a.IP.Compare(ip) })
		if found && (f.Addresses[i].Pool == f.pool || f.Addresses[i].usableBy(f.pool)) {
			return f.Addresses[i]
		}
		return nil
	}
	claimant := pool.ClaimantOf(pod)
	if claimant == nil {
		return nil
	}
	claim := f.claims[*claimant]
	for _, other := range f.Pools.All {
		if g := f.View.following[other]; claim == nil && g != nil && g.claims[*claimant] != nil && g.claims[*claimant].usableBy(f.pool) {
			claim = g.claims[*claimant]
		}
	}
	return claim
}
