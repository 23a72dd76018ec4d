package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
)

// Death is what a failover rests on.
type Death struct {
	Proof Proof
	// Heartbeat is the version of the holder's Lease that has not changed, if the proof is ProofSilent.
	Heartbeat string
	// Waited is for how long the API server has answered meanwhile. It is zero if the proof takes no time.
	Waited time.Duration

	// silence is what the witnesses say, if the proof is ProofSilent.
	silence silence
	// twoWitnesses is true if the holder has stopped answering probes, and its Lease or the cloud agrees.
	twoWitnesses bool
	// off is true if the holder is known to run nothing.
	off bool
}

// Proof is the kind of evidence that a holder is dead.
type Proof int

// The proofs.
const (
	// ProofNotReady: Kubernetes says that the holder is not Ready, and there is more: a timer has run out,
	// the instance has stopped, an administrator has declared the node out of service, or it was never Ready.
	ProofNotReady Proof = iota
	// ProofSilent: the holder has been silent for the pool's heartbeatTimeout.
	ProofSilent
	// ProofHalted: the holder has stopped answering probes, and the cloud says that its instance is stopping or has stopped.
	ProofHalted
	// ProofEnded: the cloud says that the instance has ended, and the address is off it.
	ProofEnded
)

// isEarly reports whether Kubernetes may still take the holder for Ready, and the holder may yet come back.
func (d *Death) isEarly() bool { return d.Proof == ProofSilent || d.Proof == ProofHalted }

func (v *View) failsOver(pool *pool.Pool) bool { return v.active(pool) && !pool.Spec.Failover.Disabled }

// reviewDeaths decides which of the suspect holders count as dead.
func (v *View) reviewDeaths() {
	for _, pool := range v.Pools.All {
		if !v.failsOver(pool) {
			continue
		}
		if pool.FollowsPods() {
			v.reviewOrphans(pool)
		}
		if h := v.holdersOf[pool]; h != nil && len(h.troubled) > 0 {
			v.reviewDeathsIn(pool, h.troubled)
		}
	}
}

// reviewDeathsIn finds no holder dead while no node could take over, and does not ask the cloud about their instances.
func (v *View) reviewDeathsIn(pool *pool.Pool, troubled []*Address) {
	var spares []*Node
	for _, n := range v.NodesOf[pool] {
		if n.ready && !n.quiet && (pool.FollowsPods() || v.eligible(n)) {
			spares = append(spares, n)
		}
	}
	for _, a := range troubled {
		if len(spares) == 0 || a.Holder == nil || (pool.FollowsPods() && !a.hasReplaceablePod()) {
			continue
		}
		a.death = v.deathOf(a)
		if !slices.ContainsFunc(spares, func(n *Node) bool { return v.mayTakeOver(a, n) }) {
			a.death = nil
		}
	}
}

// hasReplaceablePod reports whether the address's pod is on the holder, and has a controller that would make a successor.
func (a *Address) hasReplaceablePod() bool {
	return a.User != nil && metav1.GetControllerOfNoCopy(a.User) != nil && a.User.Spec.NodeName == a.lastPlace().NodeName
}

// lastPlace returns the node that the address is on or was last on. Its name is empty if there is none.
func (a *Address) lastPlace() *v1alpha1.Placement {
	switch {
	case a.Status.Target != nil:
		return a.Status.Target
	case a.Status.Former != nil:
		return a.Status.Former
	default:
		return &v1alpha1.Placement{}
	}
}

// deathOf returns nil unless the address's holder counts as dead.
func (v *View) deathOf(a *Address) *Death {
	if a.neverServed() && !a.Pool.FollowsPods() {
		return &Death{}
	}
	instance := v.pollInstance(a.Pool, a.Status.Target, v.Probes[a.Holder.Name].Answered)
	early := v.earlyDeath(a, instance)
	death := v.deathOfNotReady(a, instance)
	if death == nil {
		return early
	}
	death.twoWitnesses = early != nil && early.twoWitnesses
	return death
}

// neverServed reports whether the address went to a node that was booting, and the node has not been Ready since.
func (a *Address) neverServed() bool {
	dark := a.Status.DarkSince()
	return a.Holder != nil && kube.NodeNeverReady(a.Holder.Node) && !dark.IsZero() && !dark.After(a.Status.Since.Time)
}

func (v *View) deathOfNotReady(a *Address, instance cloud.Instance) *Death {
	since, notReady := v.NotReadySince[a.Holder.Name]
	after := FailoverAfter(a.Pool)
	switch {
	case !notReady:
		return nil
	case instance.Off() || kube.NodeOutOfService(a.Holder.Node):
		return &Death{off: true}
	case v.deadFor(a, since, after):
		return &Death{Waited: after}
	case a.Pool.Spec.Failover.After == nil && a.User != nil && evictedAsDead(a.User) && !v.mostHoldersDown(a.Pool):
		// The pod tolerates a dead node for less than the default wait.
		return &Death{}
	default:
		return nil
	}
}

// earlyDeath returns nil unless the probes, the Lease or the cloud show the holder dead, whatever Kubernetes says.
func (v *View) earlyDeath(a *Address, instance cloud.Instance) *Death {
	n := a.Holder
	if a.Pool.HeartbeatTimeout() == 0 {
		return nil
	}
	if n.quiet && instance.Halted() && v.leavesNoPodBehind(a) {
		n.fallSilent(v.Probes[n.Name].Answered)
		return &Death{Proof: ProofHalted, twoWitnesses: true, off: instance.Off()}
	}
	if applies := a.Pool.SetsHeartbeatTimeout() || (n.quiet && v.leavesNoPodBehind(a)); !applies {
		return nil
	}
	for _, s := range v.silences(n, a.Pool) {
		// A stopped instance needs no allowance for a sick control plane.
		overdue := v.deadFor(a, s.since, s.patience) || (instance.Off() && v.due(s.since.Add(s.patience)))
		if overdue && (!s.byLease || v.leasesAreHeard(a, s)) {
			return &Death{
				Proof: ProofSilent, Heartbeat: v.Heartbeats[n.Name].Version, Waited: s.patience,
				silence: s, twoWitnesses: s.byLease && s.byProbe, off: instance.Off(),
			}
		}
	}
	return nil
}

// leavesNoPodBehind is false until the pods on the holder are known. In a pool without pods, nothing would bring a
// pod after its address. So if the holder is only rebooting, an early failover would cost that pod its address for good.
func (v *View) leavesNoPodBehind(a *Address) bool {
	if a.Pool.HasPods() {
		return true
	}
	v.needs.WatchPods = append(v.needs.WatchPods, a.Holder.Name)
	pods, listed := v.Drains[a.Holder.Name]
	return listed && pods.Resident == ""
}

// evictedAsDead is false for a pod that a drain has evicted, which may be finishing its calls.
func evictedAsDead(pod *corev1.Pod) bool {
	byTaintManager := pool.PodCondition(pod, corev1.DisruptionTarget).Reason == "DeletionByTaintManager"
	return !pool.Staying(pod) && byTaintManager && !pool.EvictedAt(pod).IsZero()
}

// deadFor counts only the time in which the control plane was well.
// Nodes come back from a partition one by one, so the clock restarts when a pause ends.
func (v *View) deadFor(a *Address, since time.Time, after time.Duration) bool {
	if v.mostHoldersDown(a.Pool) {
		return false
	}
	// A record's times are cut to whole seconds.
	attached := a.Status.Since.Add(time.Second)
	return v.due(Latest(since, attached, v.LastOutage, v.FailoverPausedAt[a.Pool.Name]).Add(after))
}

// mayTakeOver reports whether the holder is dead, and the node is alive enough to take its place.
func (v *View) mayTakeOver(a *Address, n *Node) bool {
	switch {
	case a.death == nil || !n.ready || n.quiet:
		return false
	case a.death.Proof == ProofSilent:
		return v.heardSince(a.Holder, n, a.death.silence)
	default:
		return true
	}
}

// podYields reports whether the address may go to another pod although its own pod has not ended.
// That pod is on a dead node, and so may never end. A StatefulSet's pod has no successor while it exists.
func (a *Address) podYields() bool {
	if a.death == nil || a.Holder == nil || a.User == nil || a.Claimant != nil {
		return false
	}
	return kube.PinnedToNode(a.User) || !pool.Staying(a.User)
}

// reviewOrphans finds the addresses that have come off an instance which has ended, while its Node or its pod is still there.
func (v *View) reviewOrphans(pool *pool.Pool) {
	for _, a := range v.following[pool].own {
		if !a.Status.Orphaned() || a.Listed == nil || a.Status.Former == nil {
			continue
		}
		n := v.NodeAt(a.Status.Former)
		seemsReady := n != nil && kube.NodeReady(n.Node)
		if !seemsReady && !a.hasReplaceablePod() {
			continue
		}
		probe := v.Probes[a.Status.Former.NodeName]
		instance := v.pollInstance(pool, a.Status.Former, time.Time{})
		gone := instance.Off() || (instance.State == cloud.InstanceMissing && !probe.Answers())
		if !gone && instance.State != cloud.InstanceEnded {
			continue
		}
		a.death = &Death{Proof: ProofEnded, off: gone, twoWitnesses: n != nil && n.quiet}
		if n != nil {
			n.fallSilent(v.Now)
		}
	}
}

// pollInstance returns a recent description that is also newer than the last sign of life, or the zero value.
func (v *View) pollInstance(pool *pool.Pool, at *v1alpha1.Placement, alive time.Time) cloud.Instance {
	period := stoppedPoll
	if v.mostHoldersDown(pool) {
		// That many calls could use up the rate limit.
		period = max(period, v.Resync)
	}
	id := v.InstanceOf(at)
	v.due(v.Now.Add(period))
	observed, recent := v.observation(id, Latest(v.Now.Add(-period), alive))
	// While the next description is on its way, the last one stands. Otherwise a halted node would come back to life every few seconds.
	if recent || (observed.Err == nil && observed.At.After(Latest(v.Now.Add(-2*period), alive))) {
		return observed.Instance
	}
	return cloud.Instance{}
}
