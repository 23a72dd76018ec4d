package plan

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// Under AddressFollowsPod, a record names two things:
//
//   - The pod that the address is bound to, until that pod has ended.
//   - The StatefulSet's ordinal that has a claim to the address. Each pod of that ordinal gets the same address.

// following is what the review has found of one pool whose addresses follow its pods.
type following struct {
	pool     *pool.Pool
	workload pool.Workload
	own      []*Address
	// waiting are the pods that are on a node, and have no address bound to them there.
	waiting []*corev1.Pod
	// finishing are terminating pods that have no address bound to them, as when the pool has only just named its pods.
	// They keep an address that is on their node, and get no other.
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
			a.Pod = nil
			a.setClaim(nil)
		}
	}
	for _, pool := range v.Pools.All {
		switch f := v.following[pool]; {
		case f == nil:
		case f.workload.Listed:
			v.reviewPods(f)
		default:
			f.keepClaims()
		}
	}
}

// keepClaims lets every recorded claim stand while the pods are not known.
func (f *following) keepClaims() {
	for _, a := range f.own {
		if a.Claimant != nil {
			a.Claimed = true
			f.claims[*a.Claimant] = a
		}
	}
}

func (v *View) reviewPods(f *following) {
	byUID := map[types.UID]*corev1.Pod{}
	// A pod is proof of its ordinal, even if the cache of StatefulSets is behind.
	present := sets.New[v1alpha1.Claimant]()
	for _, pod := range f.workload.Pods {
		byUID[pod.UID] = pod
		if claimant := pool.ClaimantOf(pod); claimant != nil && pool.Staying(pod) {
			present.Insert(*claimant)
		}
	}
	var strays []*Address
	for _, a := range f.own {
		if a.Pod != nil && byUID[a.Pod.UID] == nil {
			strays = append(strays, a)
		}
		if a.Pod != nil {
			v.reviewBinding(a, byUID[a.Pod.UID])
		}
		if a.Claimant != nil {
			a.Claimed = present.Has(*a.Claimant) || f.workload.Includes(a.Claimant)
			v.reviewClaim(f, a)
		}
		if a.Status.Target != nil {
			v.onNode[a.Status.Target.NodeName] = a
		}
	}
	v.findWaitingPods(f)
	for _, a := range strays {
		v.readStray(f, a)
	}
}

// reviewBinding keeps a binding until the pod is known to have ended. watched is nil if the pool's selector does not show the pod.
func (v *View) reviewBinding(a *Address, watched *corev1.Pod) {
	pod := watched
	if pod == nil {
		read, answered := v.PodReads[*a.Pod]
		if !answered {
			return
		}
		pod = read.Pod
	}
	if pod == nil || pool.Ended(pod) {
		a.Pod = nil
		return
	}
	// An attachment that failed leaves the pod free to get another address, since the pod was never told of this one.
	if pool.Told(pod) != a.IP && record.NodeName(a.Status.Target) != pod.Spec.NodeName {
		a.Pod = nil
		return
	}
	a.User = pod
	v.boundTo[pod.UID] = a
}

// reviewClaim leaves each ordinal with one address at most.
// A claim on a retiring address goes only once its ordinal has another address, since addressSelector may be mistyped.
func (v *View) reviewClaim(f *following, a *Address) {
	inOtherCluster := a.Status.Given() && a.Status.Phase == v1alpha1.PhaseForeign
	if inOtherCluster || a.lostApproval() {
		a.setClaim(nil)
		return
	}
	claimant := *a.Claimant
	rival := f.claims[claimant]
	switch {
	case rival == nil:
		f.claims[claimant] = a
	case rival.Pod == nil && (a.Pod != nil || v.Retiring(rival)):
		f.claims[claimant] = a
		rival.setClaim(nil)
	default:
		a.setClaim(nil)
	}
}

func (v *View) findWaitingPods(f *following) {
	for _, pod := range f.workload.Pods {
		switch {
		case pod.Spec.NodeName == "" || v.hasAddress(pod):
		case pool.Staying(pod):
			f.waiting = append(f.waiting, pod)
		case v.boundTo[pod.UID] == nil && pod.Status.Phase == corev1.PodRunning:
			f.finishing = append(f.finishing, pod)
		}
	}
	slices.SortFunc(f.waiting, pool.OldestFirst)
}

// readStray asks for a bound pod that has left the watch, which a pod does both when it is deleted and when it is no longer selected.
func (v *View) readStray(f *following, a *Address) {
	period := v.Resync
	if len(f.waiting) > 0 {
		period = strayPoll
	}
	ref := *a.Status.Pod
	read, answered := v.PodReads[ref]
	needsRead := !answered || (a.Pod != nil && v.due(read.At.Add(period)))
	v.needs.Strays = append(v.needs.Strays, Stray{PodReference: ref, Pool: f.pool.Name, Read: needsRead})
}

// Stray is a pod that an address is bound to, and that its pool's selector does not show.
type Stray struct {
	v1alpha1.PodReference
	Pool string
	// Read is true if State.PodReads needs a new answer about it.
	Read bool
}

// ownAddress returns the address that the pod must have in this pool, or nil:
// the address that the pod was told, or else the address that its ordinal has a claim to.
func (v *View) ownAddress(f *following, pod *corev1.Pod) *Address {
	if told := pool.Told(pod); told.IsValid() {
		if a := v.address(told); a != nil && (a.Pool == f.pool || a.usableBy(f.pool)) {
			return a
		}
		return nil
	}
	claimant := pool.ClaimantOf(pod)
	if claimant == nil {
		return nil
	}
	if a := f.claims[*claimant]; a != nil {
		return a
	}
	// A claim is the pod's, whichever pool recorded it.
	for _, other := range v.Pools.All {
		if g := v.following[other]; g != nil && g.claims[*claimant] != nil && g.claims[*claimant].usableBy(f.pool) {
			return g.claims[*claimant]
		}
	}
	return nil
}

// address returns nil if no record and no pool has the IP.
func (v *View) address(ip netip.Addr) *Address {
	i, found := slices.BinarySearchFunc(v.Addresses, ip, func(a *Address, ip netip.Addr) int { return a.IP.Compare(ip) })
	if !found {
		return nil
	}
	return v.Addresses[i]
}

// setClaim takes nil for no claim.
func (a *Address) setClaim(claimant *v1alpha1.Claimant) {
	a.Claimant = claimant
	a.Claimed = claimant != nil
}

func (a *Address) boundToAnother(pod *corev1.Pod) bool { return a.Pod != nil && a.Pod.UID != pod.UID }
