package plan

import (
	"cmp"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// Death is what a failover rests on. Without a Heartbeat, that is that the holder is not Ready.
type Death struct {
	// Heartbeat, if set, is the version of the holder's Lease that has not changed.
	Heartbeat string
	// Waited is for how long the API server has answered meanwhile. It is zero if there is other proof.
	Waited time.Duration
}

func (v *View) failsOver(pool *pool.Pool) bool { return v.active(pool) && !pool.Spec.Failover.Disabled }

// failOver passes the addresses of dead holders to Ready waiting nodes.
func (p *planner) failOver() {
	for _, pool := range p.Pools.All {
		if !p.failsOver(pool) {
			continue
		}
		if p.mostHoldersDown(pool) {
			p.plan.FailoverPaused.Insert(pool.Name)
		}
		down := p.movable(pool, func(a *Address) bool { return !a.Holder.ready })
		if len(down) == 0 || pool.FollowsPods() {
			continue
		}
		slots, queue := maxConcurrent(pool)-p.movesUnderWay(pool), p.queue(pool)
		for _, a := range down {
			if slots <= 0 || p.successor(a, queue) == nil {
				continue
			}
			heirs := p.witnesses(a, queue, true)
			if n := p.successor(a, heirs.nodes); n != nil {
				failover := p.send(a, n, record.ReasonFailover)
				failover.death = heirs.death
				p.propose(failover)
				slots--
			}
		}
	}
}

func maxConcurrent(pool *pool.Pool) int { return int(cmp.Or(pool.Spec.Failover.MaxConcurrent, 1)) }

// pollInstance returns a recent description, or the zero value.
func (v *View) pollInstance(pool *pool.Pool, at *v1alpha1.Placement) cloud.Instance {
	// While most holders are down, that many calls could use up the rate limit.
	since := v.Listing.At
	if !v.mostHoldersDown(pool) {
		since = v.Now.Add(-stoppedPoll)
		v.due(v.Now.Add(stoppedPoll))
	}
	if observed, ok := v.observation(v.InstanceOf(at), since); ok {
		return observed.Instance
	}
	return cloud.Instance{}
}

func (v *View) mostHoldersDown(pool *pool.Pool) bool {
	h := v.holdersOf[pool]
	return h != nil && h.mostDown
}

// movesUnderWay leaves out a move that has failed or stalled. That one keeps trying, and must not hold up the others.
func (p *planner) movesUnderWay(pool *pool.Pool) (count int) {
	for _, a := range p.Addresses {
		if a.Pool == pool && a.Status.Moving() && a.Status.IsMove() && a.Status.LastError() == "" && !p.stalled(a.Status.Since.Time) {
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
func (v *View) stalled(progress time.Time) bool {
	usual := v.Traits.Timing.UsualMove
	return usual > 0 && v.due(progress.Add(time.Second+stalledMoves*usual))
}

// succession is the nodes that may take a dead holder's place, and what that rests on.
type succession struct {
	nodes []*Node
	death Death
}

// witnesses returns those of the nodes that may take the holder's place, and none until it counts as dead.
// If timed is false, a holder that is not Ready counts as dead only once its instance has stopped.
func (v *View) witnesses(a *Address, nodes []*Node, timed bool) succession {
	since, notReady := v.NotReadySince[a.Holder.Name]
	if after := FailoverAfter(a.Pool); notReady && timed && v.deadFor(a, since, after) {
		return succession{nodes, Death{Waited: after}}
	}
	stopped := v.pollInstance(a.Pool, a.Status.Target).Off()
	if notReady && stopped {
		return succession{nodes: nodes}
	}
	beat, patience := v.Heartbeats[a.Holder.Name], max(a.Holder.patience, a.Pool.HeartbeatTimeout())
	if a.Pool.HeartbeatTimeout() == 0 || !a.Holder.silent || (!stopped && !v.deadFor(a, beat.Last, patience)) {
		return succession{}
	}
	return succession{v.heardSince(a.Holder, nodes), Death{beat.Version, patience}}
}

// deadFor counts only the time in which the control plane was well. Nodes come back from a partition one by one, so the clock restarts when a pause ends.
func (v *View) deadFor(a *Address, since time.Time, after time.Duration) bool {
	// A record's times are cut to whole seconds.
	return !v.mostHoldersDown(a.Pool) && v.due(Latest(since, a.Status.Since.Add(time.Second), v.LastOutage, v.FailoverPausedAt[a.Pool.Name]).Add(after))
}
