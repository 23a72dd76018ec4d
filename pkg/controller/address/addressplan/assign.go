package addressplan

import (
	"cmp"
	"slices"
)

// assign gives free addresses to waiting nodes, pool by pool.
func (p *planner) assign() {
	for _, pool := range p.Pools.All {
		if pool.Live() && !pool.FollowsPods() && p.listedFor(pool) {
			p.assignFrom(pool)
		}
	}
}

func (p *planner) assignFrom(pool *Pool) {
	queue := p.queue(pool)
	if len(queue) == 0 {
		return
	}
	var free []*poolAddress
	for _, a := range p.addressesOf[pool] {
		if a.availableTo(pool) && a.pod == nil && !a.claimed {
			free = append(free, a)
		}
	}
	slices.SortFunc(free, func(a, b *poolAddress) int { return pool.compare(a.listed, b.listed) })

	// An instance that is about to be served gets its former address back, so
	// that address is the last choice of all others.
	former := map[*node]*poolAddress{}
	next := map[*node]bool{}
	for _, n := range queue[:min(len(queue), len(free))] {
		next[n] = true
	}
	var others, formers []*poolAddress
	for _, a := range free {
		if n := p.nodeAt(a.status.Former); next[n] && former[n] == nil && p.Failures[n.id].ByAddress[a.ip] == 0 && p.suits(pool, a, n) {
			former[n], formers = a, append(formers, a)
		} else {
			others = append(others, a)
		}
	}
	free = slices.Concat(others, formers)

	for _, n := range queue {
		for len(free) > 0 && !free[0].free() {
			free = free[1:]
		}
		a := former[n]
		if a == nil || !a.free() {
			a = p.choose(pool, n, free)
		}
		switch {
		case a == nil:
		case !p.active(pool):
			if !slices.ContainsFunc(n.pools[slices.Index(n.pools, pool):], p.active) {
				p.tell(n, pause(pool))
			}
		case p.mostlyHeld(pool):
			// It may still get an address of its next pool, or by a failover.
			p.noteWithheld(n, pool)
		default:
			p.propose(change{address: a, verb: Attach, to: p.placement(n), reason: ReasonAssigned, pool: pool})
		}
	}
}

func (a *poolAddress) free() bool {
	return !a.reserved && !a.promised && a.status.Target == nil && a.status.Reason != ReasonReplacing && a.listed != nil && !a.listed.Binding.InUse()
}

// queue returns the pool's waiting nodes in the order in which they are served.
func (p *planner) queue(pool *Pool) []*node {
	var queue []*node
	for _, n := range p.nodesOf[pool] {
		if n.waiting() {
			queue = append(queue, n)
		}
	}
	if len(queue) < 2 {
		return queue
	}
	// ahead is how many holders a node's zone will have by its turn.
	zones, ahead := p.holdersByZone(pool), make(map[*node]int, len(queue))
	byMerit := func(a, b *node) int {
		return cmp.Or(cmp.Compare(p.Failures[a.id].Count, p.Failures[b.id].Count), trueFirst(a.ready, b.ready), cmp.Compare(ahead[a], ahead[b]))
	}
	if len(p.Failures) > 0 {
		slices.SortStableFunc(queue, byMerit)
	}
	for _, n := range queue {
		ahead[n] = zones[n.zone()]
		zones[n.zone()]++
	}
	if len(zones) > 1 {
		slices.SortStableFunc(queue, byMerit)
	}
	return queue
}

// holdersByZone counts the nodes that have one of the pool's addresses or are getting one, and are not about to lose it.
func (p *planner) holdersByZone(pool *Pool) map[string]int {
	zones := map[string]int{}
	for _, a := range p.addressesOf[pool] {
		if n := p.nodeAt(cmp.Or(a.orderedTo, a.status.Target)); n != nil && a.pool == pool && !n.leaving && !n.unreachable() {
			zones[n.zone()]++
		}
	}
	return zones
}

// choose returns the first address among those that have failed least on the node, or nil.
func (p *planner) choose(pool *Pool, n *node, free []*poolAddress) *poolAddress {
	failed := p.Failures[n.id].ByAddress
	var best *poolAddress
	for _, a := range free {
		if !a.free() || !p.suits(pool, a, n) {
			continue
		}
		if failed[a.ip] == 0 {
			return a
		}
		if best == nil || failed[a.ip] < failed[best.ip] {
			best = a
		}
	}
	return best
}
