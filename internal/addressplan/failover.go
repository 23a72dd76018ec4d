package addressplan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// stoppedPoll is how often the instance of a dead node's pod is described, to see whether it has stopped.
const stoppedPoll = 5 * time.Second

// PodFailover is the deletion of a pod whose node is dead, so that a successor comes.
type PodFailover struct {
	Pool string
	// Force is true once the instance has stopped or ended.
	Force bool
	// Heartbeat, if set, is the version of the node's Lease on whose age this rests.
	Heartbeat string
}

// StillValid reports whether fresh reads, with the pod's node as From, confirm the deletion.
func (f PodFailover) StillValid(r Recheck) bool {
	return r.Pool.FollowsPods() && !r.Pool.Spec.Paused && r.stillDead(f.Heartbeat, r.From == nil)
}

// failOver passes the addresses of dead holders to Ready waiting nodes, or has their pods replaced.
func (p *planner) failOver() {
	for _, pool := range p.Pools.All {
		if pool.Spec.Failover == nil || !p.active(pool) {
			continue
		}
		paused := p.mostHoldersDown(pool)
		p.plan.Pools[pool.Name].FailoverPaused = paused
		if pool.FollowsPods() {
			p.following[pool].failOverPods(paused)
			continue
		}
		slots, queue := maxConcurrent(pool)-p.movesUnderWay(pool), p.queue(pool)
		for _, a := range p.movable(pool, func(n *node) bool { return !n.ready }) {
			if slots <= 0 || p.successor(a, queue) == nil {
				continue
			}
			if witnesses, due := p.failoverDue(a, paused, queue); due {
				if n := p.successor(a, witnesses); n != nil {
					p.move(a, n, ReasonFailover)
					slots--
				}
			}
		}
	}
}

func maxConcurrent(pool *Pool) int { return int(cmp.Or(pool.Spec.Failover.MaxConcurrent, 1)) }

// failOverPods deletes the pods of dead nodes. Their addresses follow the successors.
func (f *following) failOverPods(paused bool) {
	if !f.workload.Listed {
		return
	}
	slots := maxConcurrent(f.pool)
	var dead []*poolAddress
	for _, a := range f.own {
		if a.user == nil || metav1.GetControllerOfNoCopy(a.user) == nil {
			continue
		}
		at, n := cmp.Or(a.status.Target, a.status.Former), f.byName[a.user.Spec.NodeName]
		switch {
		case NodeName(at) != a.user.Spec.NodeName || (n != nil && n.ready):
		case a.holder != nil:
			dead = append(dead, a)
			if deleted := a.user.DeletionTimestamp; deleted != nil && !f.stalled(deleted.Add(-time.Duration(ptr.Deref(a.user.DeletionGracePeriodSeconds, 0))*time.Second)) {
				slots--
			}
		case a.status.Target == nil && a.status.Reason == ReasonNodeGone && a.listed != nil && f.hasStopped(at):
			// Kubernetes would delete the pod too, but only after a minute.
			f.plan.PodFailovers[*a.pod] = PodFailover{Pool: f.pool.Name, Force: true}
		}
	}
	for _, a := range dead {
		witnesses, due := f.failoverDue(a, paused, f.nodesOf[f.pool])
		if !due || !slices.ContainsFunc(witnesses, func(n *node) bool { return n.ready }) {
			continue
		}
		if a.heartbeat != "" && nodeutil.Ready(a.holder.Node) && a.user.CreationTimestamp.After(f.Heartbeats[a.holder.Name].Last.Add(renewPeriod)) {
			// The scheduler still takes the node for Ready, and would put the next successor there too.
			continue
		}
		force := f.hasStopped(a.status.Target)
		if staying(a.user) {
			if slots--; slots < 0 {
				continue
			}
		} else if !force {
			continue
		}
		f.plan.PodFailovers[*a.pod] = PodFailover{f.pool.Name, force, a.heartbeat}
	}
}

func (p *planner) hasStopped(at *v1alpha1.Placement) bool {
	p.due(p.Now.Add(stoppedPoll))
	observed, ok := p.observation(p.InstanceOf(at), p.Now.Add(-stoppedPoll))
	return ok && (observed.State == cloud.InstanceStopped || !observed.Exists())
}

// mostHoldersDown suggests that the fault is between the nodes and the control
// plane, and that the holders are serving their traffic.
func (p *planner) mostHoldersDown(pool *Pool) bool {
	holders, down := 0, 0
	for _, a := range p.addresses {
		if a.pool != pool {
			continue
		}
		if n := p.nodeAt(a.status.Holder()); n != nil {
			holders++
			if !n.ready || p.overdue(n) {
				down++
			}
		}
	}
	return down >= 2 && 2*down > holders
}

// movesUnderWay leaves out a move that has failed or stalled. That one keeps trying, and must not hold up the others.
func (p *planner) movesUnderWay(pool *Pool) (count int) {
	for _, a := range p.addresses {
		if a.pool == pool && a.status.Moving() && a.status.IsMove() && a.status.lastError() == "" && !p.stalled(a.status.Since.Time) {
			count++
		}
	}
	for _, order := range p.plan.Orders {
		if order.Pool == pool.Name && order.Verb == Move {
			count++
		}
	}
	return count
}

// stalled takes the time of the last progress, which is cut to whole seconds.
func (p *planner) stalled(progress time.Time) bool {
	usual := p.Traits.Timing.UsualMove
	return usual > 0 && p.due(progress.Add(time.Second+3*usual))
}

// failoverDue reports whether the holder has been dead for long enough, and returns those of the nodes that may take its place.
func (p *planner) failoverDue(a *poolAddress, paused bool, nodes []*node) (witnesses []*node, due bool) {
	failover := a.pool.Spec.Failover
	if since, seen := p.NotReadySince[a.holder.Name]; seen && p.deadFor(a, since, failover.After.Duration, paused) {
		return nodes, true
	}
	beat := p.Heartbeats[a.holder.Name]
	if failover.HeartbeatTimeout == nil || !a.holder.silent || !p.deadFor(a, beat.Last, failover.HeartbeatTimeout.Duration, paused) {
		return nil, false
	}
	a.heartbeat = beat.Version
	// A node that has renewed twice in that time shows that the API server is not merely slow.
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !p.Heartbeats[n.Name].BeforeLast.After(beat.Last) }), true
}

func (p *planner) deadFor(a *poolAddress, since time.Time, after time.Duration, paused bool) bool {
	// A record's times are cut to whole seconds.
	if !p.due(latest(since, a.status.Since.Add(time.Second), p.LastOutage).Add(after)) {
		return false
	}
	// Nodes come back from a partition one by one, so the clock restarts when a pause ends.
	if !paused && p.due(p.FailoverPausedAt[a.pool.Name].Add(after)) {
		return true
	}
	observed, ok := p.observation(a.holder.id, p.Listing.At)
	return ok && (observed.State == cloud.InstanceStopped || observed.State == cloud.InstanceEnded)
}
