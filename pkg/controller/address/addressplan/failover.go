package addressplan

import (
	"cmp"
	"slices"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// stoppedPoll is how often the instance of a holder that is not Ready is described, to see whether it has stopped.
const stoppedPoll = 5 * time.Second

// Death is what a failover rests on. Without a Heartbeat, that is that the holder is not Ready.
type Death struct {
	// Heartbeat, if set, is the version of the holder's Lease that has not changed.
	Heartbeat string
	// Waited is for how long the API server has answered meanwhile. It is zero if there is other proof.
	Waited time.Duration
}

func (p *planner) failsOver(pool *Pool) bool { return p.active(pool) && !pool.Spec.Failover.Disabled }

// failOver passes the addresses of dead holders to Ready waiting nodes.
func (p *planner) failOver() {
	for _, pool := range p.Pools.All {
		if !p.failsOver(pool) {
			continue
		}
		p.plan.Pools[pool.Name].FailoverPaused = p.mostHoldersDown(pool)
		down := p.movable(pool, func(a *poolAddress) bool { return !a.holder.ready })
		if len(down) == 0 || pool.FollowsPods() {
			continue
		}
		slots, queue := maxConcurrent(pool)-p.movesUnderWay(pool), p.queue(pool)
		for _, a := range down {
			if slots <= 0 || p.successor(a, queue) == nil {
				continue
			}
			if n := p.successor(a, p.witnesses(a, queue, true)); n != nil {
				p.move(a, n, ReasonFailover)
				slots--
			}
		}
	}
}

func maxConcurrent(pool *Pool) int { return int(cmp.Or(pool.Spec.Failover.MaxConcurrent, 1)) }

// pollInstance returns a recent description, or the zero value.
func (p *planner) pollInstance(pool *Pool, at *v1alpha1.Placement) cloud.Instance {
	// While most holders are down, that many calls could use up the rate limit.
	since := p.Listing.At
	if !p.mostHoldersDown(pool) {
		since = p.Now.Add(-stoppedPoll)
		p.due(p.Now.Add(stoppedPoll))
	}
	if observed, ok := p.observation(p.InstanceOf(at), since); ok {
		return observed.Instance
	}
	return cloud.Instance{}
}

// mostHoldersDown suggests that the fault is between the nodes and the control
// plane, and that the holders are serving their traffic.
func (p *planner) mostHoldersDown(pool *Pool) bool {
	h := p.holdersOf[pool]
	return h != nil && h.down >= 2 && 2*h.down > h.count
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

// witnesses returns those of the nodes that may take the holder's place, and none until it counts as dead. It sets a.death.
// If timed is false, a holder that is not Ready counts as dead only once its instance has stopped.
func (p *planner) witnesses(a *poolAddress, nodes []*node, timed bool) []*node {
	since, notReady := p.NotReadySince[a.holder.Name]
	if after := a.pool.FailoverAfter(); notReady && timed && p.deadFor(a, since, after) {
		a.death = Death{Waited: after}
		return nodes
	}
	stopped := p.pollInstance(a.pool, a.status.Target).Off()
	if notReady && stopped {
		return nodes
	}
	beat, timeout := p.Heartbeats[a.holder.Name], a.pool.heartbeatTimeout()
	if timeout == 0 || !a.holder.silent || (!stopped && !p.deadFor(a, beat.Last, timeout)) {
		return nil
	}
	a.death = Death{beat.Version, timeout}
	// A node that has renewed twice in that time shows that the API server is not merely slow.
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !p.Heartbeats[n.Name].BeforeLast.After(beat.Last) })
}

// deadFor counts only the time in which the control plane was well. Nodes come back from a partition one by one, so the clock restarts when a pause ends.
func (p *planner) deadFor(a *poolAddress, since time.Time, after time.Duration) bool {
	// A record's times are cut to whole seconds.
	return !p.mostHoldersDown(a.pool) && p.due(latest(since, a.status.Since.Add(time.Second), p.LastOutage, p.FailoverPausedAt[a.pool.Name]).Add(after))
}
