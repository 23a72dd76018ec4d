package addressplan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// following is what the review has found of one pool whose addresses follow its pods.
type following struct {
	pool     *Pool
	workload Workload
	own      []*poolAddress
	// waiting are the pods that are on a node, and have no address bound to them there.
	waiting []*corev1.Pod
	// finishing are those that lack one too, but are terminating. They only keep what is in place, as when the binding has just been set.
	finishing []*corev1.Pod
	// onNode has the addresses by their targets' names, claims by their claimants, and boundTo by their pods.
	onNode  map[string]*poolAddress
	claims  map[v1alpha1.Claimant]*poolAddress
	boundTo map[types.UID]*poolAddress
}

// reviewClaims decides which addresses stay bound to their pods, and claimed by their StatefulSets.
func (v *view) reviewClaims() {
	for _, pool := range v.Pools.All {
		if pool.FollowsPods() {
			v.following[pool] = &following{
				pool: pool, workload: v.Workloads[pool.Name],
				onNode: map[string]*poolAddress{}, claims: map[v1alpha1.Claimant]*poolAddress{}, boundTo: map[types.UID]*poolAddress{},
			}
		}
	}
	for _, a := range v.addresses {
		if f := v.following[a.pool]; f != nil {
			f.own = append(f.own, a)
		} else if a.pool.Live() {
			a.pod, a.claimant = nil, nil
		}
	}
	for _, pool := range v.Pools.All {
		if f := v.following[pool]; f != nil {
			v.reviewPods(f)
		}
	}
}

func (v *view) reviewPods(f *following) {
	if !f.workload.Listed {
		for _, a := range f.own {
			a.claimed = a.claimant != nil
		}
		return
	}
	byUID, present := map[types.UID]*corev1.Pod{}, map[v1alpha1.Claimant]bool{}
	for _, pod := range f.workload.Pods {
		if byUID[pod.UID] = pod; claimantOf(pod) != nil && staying(pod) {
			// The cache of StatefulSets may be behind.
			present[*claimantOf(pod)] = true
		}
	}
	var strays []*poolAddress
	for _, a := range f.own {
		if a.pod != nil && byUID[a.pod.UID] == nil {
			strays = append(strays, a)
		}
		v.reviewBinding(f, a, byUID)
		if a.claimant != nil {
			a.claimed = present[*a.claimant] || f.workload.includes(a.claimant)
		}
		if a.claimant != nil && a.lostApproval() {
			a.claimant, a.claimed = nil, false
		} else if a.claimant != nil {
			v.noteClaim(f, a)
		}
		if a.status.Target != nil {
			f.onNode[a.status.Target.NodeName] = a
		}
	}
	for _, pod := range f.workload.Pods {
		switch a := f.boundTo[pod.UID]; {
		case pod.Spec.NodeName == "" || (a != nil && NodeName(a.status.Target) == pod.Spec.NodeName):
		case staying(pod):
			f.waiting = append(f.waiting, pod)
		case a == nil && pod.Status.Phase == corev1.PodRunning:
			f.finishing = append(f.finishing, pod)
		}
	}
	slices.SortFunc(f.waiting, oldestFirst)
	for _, a := range strays {
		v.readStray(f, a)
	}
}

// noteClaim drops the claim on a retiring address only once its ordinal has another, since addressSelector may be mistyped.
func (v *view) noteClaim(f *following, a *poolAddress) {
	claimant := *a.claimant
	other := f.claims[claimant]
	if other != nil && other.pod == nil && (a.pod != nil || v.retiring(other)) {
		a, other = other, a
	}
	if f.claims[claimant] = cmp.Or(other, a); other != nil {
		a.claimant, a.claimed = nil, false
	}
}

// reviewBinding keeps a binding until the pod is known to have ended. A pod that was not told of the address also lets go of it if it did not reach its node.
func (v *view) reviewBinding(f *following, a *poolAddress, byUID map[types.UID]*corev1.Pod) {
	if a.pod == nil {
		return
	}
	pod := byUID[a.pod.UID]
	if pod == nil {
		read, answered := v.PodReads[*a.pod]
		if pod = read.Pod; !answered {
			return
		}
	}
	if pod == nil || Ended(pod) || (Told(pod) != a.ip && NodeName(a.status.Target) != pod.Spec.NodeName) {
		a.pod = nil
		return
	}
	a.user, f.boundTo[pod.UID] = pod, a
}

// readStray asks for a bound pod that has left the watch, which a pod does both when it is deleted and when it is no longer selected.
func (v *view) readStray(f *following, a *poolAddress) {
	ref, period := *a.status.Pod, v.Resync
	if len(f.waiting) > 0 {
		period = strayPoll
	}
	read, answered := v.PodReads[ref]
	v.needs.Strays = append(v.needs.Strays, Stray{ref, f.pool.Name, !answered || (a.pod != nil && v.due(read.At.Add(period)))})
}

// Stray is a pod that an address is bound to, and that its pool's selector does not show.
type Stray struct {
	v1alpha1.PodReference
	Pool string
	// Read is true if State.PodReads needs a new answer about it.
	Read bool
}

// claimOf returns the address that the pod must have, or nil.
func (f *following) claimOf(pod *corev1.Pod) *poolAddress {
	if ip := Told(pod); ip.IsValid() {
		if i := slices.IndexFunc(f.own, func(a *poolAddress) bool { return a.ip == ip }); i >= 0 {
			return f.own[i]
		}
		return nil
	}
	if claimant := claimantOf(pod); claimant != nil {
		return f.claims[*claimant]
	}
	return nil
}
