package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// follower is the pass's working state for one pool.
type follower struct {
	*planner
	*following
	// heirs has, for each address whose pod is on a dead node, the nodes whose pods may take it from that one.
	heirs map[*Address]succession
	// inTheWay are idle addresses on the nodes of pods that need another.
	inTheWay []*Address
}

// followPods brings an address to each pod that waits for one.
func (p *planner) followPods() {
	var pools []*follower
	for _, pool := range p.Pools.All {
		if f := p.following[pool]; f != nil && f.workload.Listed && p.ListedFor(pool) {
			pools = append(pools, &follower{planner: p, following: f, heirs: map[*Address]succession{}})
		}
	}
	for _, f := range pools {
		if p.failsOver(f.pool) {
			f.failOverPods()
		}
	}
	// A pod may be among those of several pools. Each address that is in place is bound before any is moved.
	for _, f := range pools {
		for _, pod := range slices.Concat(f.finishing, f.waiting) {
			f.bindInPlace(pod)
		}
	}
	served := sets.New[types.UID]()
	for uid, a := range p.boundTo {
		if record.NodeName(a.Status.Target) == a.User.Spec.NodeName {
			served.Insert(uid)
		}
	}
	// A pod's own address comes before any other that one of its pools could give it.
	for _, claimed := range []bool{true, false} {
		for _, f := range pools {
			for _, pod := range f.waiting {
				if served.Has(pod.UID) || (f.claimOf(pod) != nil) != claimed {
					continue
				}
				verdict := f.serve(pod)
				if p.explain(pod, verdict); verdict.Cause.Transient() || (claimed && verdict.Cause != "" && verdict.Cause != CauseNodeNotSelected) {
					served.Insert(pod.UID)
				}
			}
		}
	}
	// Last, because an address that is in one pod's way may just have been sent to another.
	for _, f := range pools {
		for _, a := range f.inTheWay {
			if !a.reserved {
				p.propose(release(a, record.ReasonInTheWay))
			}
		}
	}
}

// explain gives the pod its verdict, and its node too if the cause is not the node's own.
func (p *planner) explain(pod *corev1.Pod, verdict Verdict) {
	ref := pool.ReferenceTo(pod)
	if _, explained := p.plan.PodVerdicts[ref]; verdict.Cause != "" && (!explained || verdict.Cause != CauseNodeNotSelected) {
		p.plan.PodVerdicts[ref] = verdict
	}
	ofPod := verdict.Cause.Transient() || slices.Contains([]Cause{CausePredecessor, CauseAddressBusy, CausePaused, CauseHeld}, verdict.Cause)
	if n := p.byName[pod.Spec.NodeName]; n != nil && n.waiting() && ofPod {
		p.tell(n, verdict)
	}
}

// bindInPlace binds the idle address on the pod's node, if the pod may have it.
func (f *follower) bindInPlace(pod *corev1.Pod) {
	a := f.onNode[pod.Spec.NodeName]
	if a == nil || a.Pod != nil || a.reserved || (a.Holder == nil && a.HeldOn == nil) {
		return
	}
	if a.Pool != f.pool && (a.Holder == nil || !a.usableBy(f.pool) || !slices.Contains(a.Holder.Pools, f.pool)) {
		return
	}
	claim := f.claimOf(pod)
	// A pod that runs there already keeps an address that is retiring or not approved, as its node would.
	usable := (!a.Claimed && pod.Status.Phase == corev1.PodRunning) || (f.availability(a, f.pool) == idle && (f.pool.Approves(a.Listed) || !f.hasApprovedFor(a.Holder)))
	if claim == a || (claim == nil && !pool.Told(pod).IsValid() && usable) {
		f.bind(a, f.pool, pod)
	}
}

// hasApprovedFor reports whether the node, which may be nil, could get an approved address that no pod has.
func (f *follower) hasApprovedFor(n *Node) bool {
	return n != nil && f.active(f.pool) && slices.Contains(n.Pools, f.pool) && slices.ContainsFunc(f.addressesOf[f.pool], func(a *Address) bool {
		available := f.availability(a, f.pool)
		return (available == free || available == idle || available == inFlux) && f.pool.Approves(a.Listed) && f.suits(f.pool, a, n)
	})
}

// serve orders what the pod needs next, and returns why it has no address yet. The cause is empty if it is to get none.
func (f *follower) serve(pod *corev1.Pod) Verdict {
	n, here, claim := f.byName[pod.Spec.NodeName], f.onNode[pod.Spec.NodeName], f.claimOf(pod)
	if pool.Told(pod).IsValid() && (claim == nil || claim.Status.Target != nil || here != nil || (claim.Pod != nil && claim.Pod.UID != pod.UID)) {
		// It is stranded, and its successor is served.
		return Verdict{}
	}
	if n == nil || !slices.Contains(n.Pools, f.pool) {
		return Verdict{CauseNodeNotSelected, fmt.Sprintf("pool %s does not select its node %s", f.pool.Name, pod.Spec.NodeName)}
	}
	f.notePod(n)
	switch {
	case here != nil && here.Pod != nil && (here.User == nil || !pool.Staying(here.User)):
		return awaits(here)
	case here != nil && here.Pod != nil:
		return Verdict{CauseNodeTaken, fmt.Sprintf("its node's address is bound to pod %s; the workload needs anti-affinity or a host port, so that each pod has a node of its own", here.Pod.Name)}
	case here != nil && here.Status.Moving():
		return undecided
	case here == nil && n.Holds && n.Verdict.Cause == "":
		return Verdict{CauseOccupied, "its node holds an address of another pool"}
	case here == nil && !n.waiting():
		return n.Verdict
	}

	a, verdict := claim, Verdict{}
	if a != nil && (a.Pod != nil || !f.GoesWithHolder(a) || (a.Listed == nil && !f.givenBack(a))) {
		verdict = f.whyUnavailable(a, pod, n)
	} else {
		a, verdict = f.choose(n)
	}
	switch {
	case verdict.Cause != "":
		return verdict
	case !f.active(f.pool):
		return pause(f.pool)
	case a.Status.Target != nil && a.Pool.Live() && !f.active(a.Pool):
		return cmp.Or(pause(a.Pool), undecided)
	case here != nil && here.Pool.Live() && !f.active(here.Pool):
		return cmp.Or(pause(here.Pool), undecided)
	case f.isPulling(pod, n):
		f.promise(a)
		return Verdict{CausePulling, fmt.Sprintf("it gets the address %s once its images are on the node, since a change of IP would break their download", a.IP)}
	case here != nil:
		f.promise(a)
		f.inTheWay = append(f.inTheWay, here)
		return attaching(a.IP)
	}
	c := f.send(a, n, record.ReasonFollowsPod)
	if heirs, dead := f.heirs[a]; dead {
		c.reason, c.death = record.ReasonFailover, heirs.death
	} else if c.from == nil {
		c.reason = record.ReasonAssigned
	}
	c.pool, c.pod = f.pool, pod
	f.propose(c)
	return cmp.Or(n.Verdict, undecided)
}

// isPulling is false on a node that has no public IP, where the address may be what the pull is waiting for.
func (f *follower) isPulling(pod *corev1.Pod, n *Node) bool {
	scheduled := Latest(pod.CreationTimestamp.Time, pool.PodCondition(pod, corev1.PodScheduled).LastTransitionTime.Time)
	return f.Pulling.Has(pod.UID) && (n.Holds || f.Instances[n.ID].PublicIP.IsValid()) && !f.due(scheduled.Add(pullPatience))
}

func awaits(a *Address) Verdict {
	return Verdict{CausePredecessor, fmt.Sprintf("it gets the address %s once pod %s has ended", a.IP, a.Pod.Name)}
}

// whyUnavailable says why a pod cannot have its own address now.
func (f *follower) whyUnavailable(a *Address, pod *corev1.Pod, n *Node) Verdict {
	busy := func(format string, values ...any) Verdict {
		return Verdict{CauseAddressBusy, fmt.Sprintf("its address %s ", a.IP) + fmt.Sprintf(format, values...)}
	}
	switch {
	case a.Pod != nil && a.Pod.UID != pod.UID:
		return awaits(a)
	case a.reserved || a.promised:
		return undecided
	case a.Listed == nil:
		return busy("is not in the cloud's listing; if that lasts, the pod gets another")
	case a.Status.Target == nil && a.Listed.Binding.InUse():
		return busy("is %s; to give the pod another, take that one out of the pool", foreignMessage(a.Listed.Binding))
	case !f.suits(f.pool, a, n):
		return busy("cannot go to node %s, by tagAffinity or its network border group", n.Name)
	default:
		return Verdict{}
	}
}

// choose returns an address for a pod that has none of its own: an idle one, that of a terminating pod, or a free one.
func (f *follower) choose(n *Node) (*Address, Verdict) {
	const now, ending, unattached, othersIdle, stuck = 0, 1, 2, 3, 4
	rank := func(a *Address) int {
		switch {
		case a.Pod == nil && a.Status.Target == nil:
			return unattached
		case a.Pool != f.pool:
			return othersIdle
		case a.Pod == nil, f.mayInherit(a, n):
			return now
		case a.Holder != nil && a.Holder.ready, f.heirs[a].nodes != nil:
			return ending
		default:
			// A pod on a dead node may never end.
			return stuck
		}
	}
	var candidates []*Address
	changing, withheld := false, false
	for _, a := range f.addressesOf[f.pool] {
		switch available := f.availability(a, f.pool); {
		case available == unavailable || available == staged || !f.suits(f.pool, a, n):
		case available == bound && a.User != nil && pool.Staying(a.User) && f.heirs[a].nodes == nil:
		case available == inFlux:
			changing = true
		case available == free && f.mostlyHeld(f.pool):
			withheld = true
		default:
			candidates = append(candidates, a)
		}
	}
	switch {
	case len(candidates) > 0:
	case changing:
		return nil, undecided
	case withheld:
		return nil, releaseHeld(f.pool)
	default:
		return nil, f.exhausted(n)
	}
	failed := f.Failures[n.ID].ByAddress
	a := slices.MinFunc(candidates, func(a, b *Address) int {
		return cmp.Or(cmp.Compare(failed[a.IP], failed[b.IP]), pool.TrueFirst(f.pool.Approves(a.Listed), f.pool.Approves(b.Listed)), cmp.Compare(rank(a), rank(b)),
			// A StatefulSet that has shrunk may grow again.
			pool.TrueFirst(a.Claimant == nil, b.Claimant == nil), f.pool.Compare(a.Listed, b.Listed))
	})
	if a.Pod != nil && !f.mayInherit(a, n) {
		f.promise(a)
		return nil, awaits(a)
	}
	return a, Verdict{}
}
