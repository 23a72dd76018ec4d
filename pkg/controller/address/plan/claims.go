package plan

import (
	"cmp"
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
	// onNode has the addresses by their targets' names, claims by their claimants, and boundTo by their pods.
	onNode  map[string]*Address
	claims  map[v1alpha1.Claimant]*Address
	boundTo map[types.UID]*Address
}

// reviewClaims decides which addresses stay bound to their pods, and claimed by their StatefulSets.
func (v *View) reviewClaims() {
	for _, pool := range v.Pools.All {
		if pool.FollowsPods() {
			v.following[pool] = &following{
				pool: pool, workload: v.Workloads[pool.Name],
				onNode: map[string]*Address{}, claims: map[v1alpha1.Claimant]*Address{}, boundTo: map[types.UID]*Address{},
			}
		}
	}
	for _, a := range v.Addresses {
		if f := v.following[a.Pool]; f != nil {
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
			a.Claimed = a.Claimant != nil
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
		v.reviewBinding(f, a, byUID)
		if a.Claimant != nil {
			a.Claimed = present[*a.Claimant] || f.workload.Includes(a.Claimant)
		}
		if a.Claimant != nil && a.lostApproval() {
			a.Claimant, a.Claimed = nil, false
		} else if a.Claimant != nil {
			v.noteClaim(f, a)
		}
		if a.Status.Target != nil {
			f.onNode[a.Status.Target.NodeName] = a
		}
	}
	for _, pod := range f.workload.Pods {
		switch a := f.boundTo[pod.UID]; {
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
func (v *View) reviewBinding(f *following, a *Address, byUID map[types.UID]*corev1.Pod) {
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
	a.User, f.boundTo[pod.UID] = pod, a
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

// claimOf returns the address that the pod must have, or nil.
func (f *following) claimOf(pod *corev1.Pod) *Address {
	if ip := pool.Told(pod); ip.IsValid() {
		if i := slices.IndexFunc(f.own, func(a *Address) bool { return a.IP == ip }); i >= 0 {
			return f.own[i]
		}
		return nil
	}
	if claimant := pool.ClaimantOf(pod); claimant != nil {
		return f.claims[*claimant]
	}
	return nil
}
