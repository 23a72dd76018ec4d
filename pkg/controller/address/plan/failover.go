package plan

import (
	"cmp"
	"math"
	"time"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// failOver passes the addresses of dead holders to other nodes, under either binding.
// An address that follows a pod needs a successor for that pod first, so the pass also deletes the pods of dead holders.
func (p *planner) failOver() {
	for _, pool := range p.Pools.All {
		if !p.failsOver(pool) {
			continue
		}
		if p.mostHoldersDown(pool) {
			p.plan.FailoverPaused.Insert(pool.Name)
		}
		if pool.FollowsPods() {
			p.deleteDeadPods(pool)
		}
		p.moveOffDeadHolders(pool)
	}
}

func (p *planner) moveOffDeadHolders(pool *pool.Pool) {
	dead := p.onHolders(pool, func(a *Address) bool { return a.death != nil })
	if len(dead) == 0 {
		return
	}
	slots := maxConcurrent(pool) - p.movesUnderWay(pool)
	queue := p.queue(pool)
	for _, a := range dead {
		if slots <= 0 {
			return
		}
		queue = p.skipBooked(queue)
		if c, found := p.failoverOf(a, queue); found && p.propose(c) {
			slots--
		}
	}
}

// failoverOf returns the change that takes the address to the node of its pod's successor, or else to a node of the queue.
func (p *planner) failoverOf(a *Address, queue []*Node) (c change, found bool) {
	switch b := p.ledger.addresses[a]; {
	case b.is(awaitingFailover):
		c, found = p.send(a, b.node, record.ReasonFailover), true
		c.pod = b.pod
	case b == nil && !a.Pool.FollowsPods():
		c, found = p.moveToSuccessor(a, queue, record.ReasonFailover, func(n *Node) bool { return p.mayTakeOver(a, n) })
	}
	c.death = *a.death
	return c, found
}

// maxConcurrent is without limit unless the pool sets one.
func maxConcurrent(pool *pool.Pool) int {
	return int(cmp.Or(pool.Spec.Failover.MaxConcurrent, math.MaxInt32))
}

// movesUnderWay leaves out a move that has failed or stalled. Such a move keeps trying, and must not hold up the others.
func (p *planner) movesUnderWay(pool *pool.Pool) (count int) {
	for _, a := range p.Addresses {
		s := a.Status
		if a.Pool == pool && s.Moving() && s.IsMove() && s.LastError() == "" && !p.stalled(s.Since.Time) {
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
