package addressplan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// strayPoll is how often a pod that the selector no longer shows is read while another waits for an address.
const strayPoll = 2 * time.Second

// following is the working state for one pool whose addresses follow its pods.
type following struct {
	*planner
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
func (p *planner) reviewClaims() {
	for _, a := range p.addresses {
		if a.pool.Live() && !a.pool.FollowsPods() {
			a.pod, a.claimant = nil, nil
		} else if a.pool.FollowsPods() {
			f := p.followingOf(a.pool)
			f.own = append(f.own, a)
		}
	}
	for _, pool := range p.Pools.All {
		if pool.FollowsPods() {
			p.followingOf(pool).review()
		}
	}
}

func (p *planner) followingOf(pool *Pool) *following {
	if p.following[pool] == nil {
		p.following[pool] = &following{
			planner: p, pool: pool, workload: p.Workloads[pool.Name],
			onNode: map[string]*poolAddress{}, claims: map[v1alpha1.Claimant]*poolAddress{}, boundTo: map[types.UID]*poolAddress{},
		}
	}
	return p.following[pool]
}

func (f *following) review() {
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
		f.reviewBinding(a, byUID)
		if a.claimant != nil {
			a.claimed = present[*a.claimant] || f.workload.includes(a.claimant)
		}
		if a.claimant != nil && a.lostApproval() {
			a.claimant, a.claimed = nil, false
		} else if a.claimant != nil {
			f.noteClaim(a)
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
		f.readStray(a)
	}
}

// noteClaim drops the claim on a retiring address only once its ordinal has another, since addressSelector may be mistyped.
func (f *following) noteClaim(a *poolAddress) {
	claimant := *a.claimant
	other := f.claims[claimant]
	if other != nil && other.pod == nil && (a.pod != nil || f.retiring(other)) {
		a, other = other, a
	}
	if f.claims[claimant] = cmp.Or(other, a); other != nil {
		a.claimant, a.claimed = nil, false
	}
}

// reviewBinding keeps a binding until the pod is known to have ended. A pod that was not told of the address also lets go of it if it did not reach its node.
func (f *following) reviewBinding(a *poolAddress, byUID map[types.UID]*corev1.Pod) {
	if a.pod == nil {
		return
	}
	pod := byUID[a.pod.UID]
	if pod == nil {
		read, answered := f.PodReads[*a.pod]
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
func (f *following) readStray(a *poolAddress) {
	ref, period := *a.status.Pod, f.Resync
	if len(f.waiting) > 0 {
		period = strayPoll
	}
	read, answered := f.PodReads[ref]
	f.plan.Strays = append(f.plan.Strays, Stray{ref, f.pool.Name, !answered || (a.pod != nil && f.due(read.At.Add(period)))})
}

// Stray is a pod that an address is bound to, and that its pool's selector does not show.
type Stray struct {
	v1alpha1.PodReference
	Pool string
	// Read is true if State.PodReads needs a new answer about it.
	Read bool
}

func (f *following) bind(a *poolAddress, pod *corev1.Pod) {
	a.pod, a.user, a.claimant = new(ReferenceTo(pod)), pod, claimantOf(pod)
	a.claimed, f.boundTo[pod.UID] = a.claimant != nil, a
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
