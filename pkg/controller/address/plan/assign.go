package plan

import (
	"cmp"
	"slices"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// assign gives free addresses to waiting nodes, pool by pool.
func (p *planner) assign() {
	for _, pool := range p.Pools.All {
		if pool.Live() && !pool.FollowsPods() && p.ListedFor(pool) {
			p.assignFrom(pool)
		}
	}
}

func (p *planner) assignFrom(pool *pool.Pool) {
	queue := p.queue(pool)
	if len(queue) == 0 {
		return
	}
	var left []*Address
	for _, a := range p.addressesOf[pool] {
		if p.availability(a, pool) == free {
			left = append(left, a)
		}
	}
	slices.SortFunc(left, func(a, b *Address) int { return pool.Compare(a.Listed, b.Listed) })

	// An instance that is about to be served gets its former address back, so
	// that address is the last choice of all others.
	former := map[*Node]*Address{}
	next := map[*Node]bool{}
	for _, n := range queue[:min(len(queue), len(left))] {
		next[n] = true
	}
	var others, formers []*Address
	for _, a := range left {
		if n := p.NodeAt(a.Status.Former); next[n] && former[n] == nil && p.Failures[n.ID].ByAddress[a.IP] == 0 && p.suits(pool, a, n) {
			former[n], formers = a, append(formers, a)
		} else {
			others = append(others, a)
		}
	}
	left = slices.Concat(others, formers)

	for _, n := range queue {
		for len(left) > 0 && p.availability(left[0], pool) != free {
			left = left[1:]
		}
		a := former[n]
		if a == nil || p.availability(a, pool) != free {
			a = p.choose(pool, n, left)
		}
		switch {
		case a == nil:
		case !p.active(pool):
			if !slices.ContainsFunc(n.Pools[slices.Index(n.Pools, pool):], p.active) {
				p.tell(n, pause(pool))
			}
		case p.mostlyHeld(pool):
			// It may still get an address of its next pool, or by a failover.
			p.noteWithheld(n, pool)
		default:
			p.propose(change{address: a, verb: Attach, to: p.placement(n), reason: record.ReasonAssigned, pool: pool})
		}
	}
}

// queue returns the pool's waiting nodes in the order in which they are served.
func (p *planner) queue(pl *pool.Pool) []*Node {
	var queue []*Node
	for _, n := range p.NodesOf[pl] {
		if n.waiting() {
			queue = append(queue, n)
		}
	}
	if len(queue) < 2 {
		return queue
	}
	// ahead is how many holders a node's zone will have by its turn.
	zones, ahead := p.holdersByZone(pl), make(map[*Node]int, len(queue))
	byMerit := func(a, b *Node) int {
		return cmp.Or(cmp.Compare(p.Failures[a.ID].Count, p.Failures[b.ID].Count), pool.TrueFirst(a.ready, b.ready), cmp.Compare(ahead[a], ahead[b]))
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
func (p *planner) holdersByZone(pool *pool.Pool) map[string]int {
	zones := map[string]int{}
	for _, a := range p.addressesOf[pool] {
		if n := p.NodeAt(cmp.Or(a.orderedTo, a.Status.Target)); n != nil && a.Pool == pool && !n.Leaving && !n.unreachable() {
			zones[n.zone()]++
		}
	}
	return zones
}

// choose returns the first address among those that have failed least on the node, or nil.
func (p *planner) choose(pool *pool.Pool, n *Node, left []*Address) *Address {
	failed := p.Failures[n.ID].ByAddress
	var best *Address
	for _, a := range left {
		if p.availability(a, pool) != free || !p.suits(pool, a, n) {
			continue
		}
		if failed[a.IP] == 0 {
			return a
		}
		if best == nil || failed[a.IP] < failed[best.IP] {
			best = a
		}
	}
	return best
}
