package addressplan

import (
	"cmp"
	"slices"
)

// assign gives free addresses to waiting nodes, pool by pool.
func (p *planner) assign() {
	for _, pool := range p.Pools {
		if pool.Live() && p.listedFor(pool) {
			p.assignFrom(pool)
		}
	}
}

func (p *planner) assignFrom(pool *Pool) {
	queue := p.queue(pool)
	if len(queue) == 0 {
		return
	}
	var free []*slot
	for _, s := range p.slots {
		if s.free() && pool.Matches(s.listed) {
			free = append(free, s)
		}
	}
	slices.SortFunc(free, func(a, b *slot) int { return pool.compare(a.listed, b.listed) })

	// An instance that is about to be served gets its former address back, so
	// that address is the last choice of all others.
	former := map[*node]*slot{}
	next := map[*node]bool{}
	for _, n := range queue[:min(len(queue), len(free))] {
		next[n] = true
	}
	var unclaimed, claimed []*slot
	for _, s := range free {
		if n := p.nodeAt(s.status.Former); next[n] && former[n] == nil && p.Failures[n.id].ByAddress[s.ip] == 0 && pool.suits(s.listed, n.Node) {
			former[n], claimed = s, append(claimed, s)
		} else {
			unclaimed = append(unclaimed, s)
		}
	}
	free = slices.Concat(unclaimed, claimed)

	for _, n := range queue {
		for len(free) > 0 && free[0].taken {
			free = free[1:]
		}
		s := former[n]
		if s == nil || s.taken {
			s = p.choose(pool, n, free)
		}
		switch {
		case s == nil:
		case pool.Spec.Paused:
			if !slices.ContainsFunc(n.pools[slices.Index(n.pools, pool):], p.active) {
				n.verdict = Verdict{CausePaused, "pool " + pool.Name + " is paused"}
			}
		case p.cutsOffLeader(n.Name):
			n.verdict = leaderOnNode
		default:
			s.pool = pool
			p.order(s, Order{Verb: Attach, To: p.placement(n), Reason: ReasonAssigned})
		}
	}
}

var leaderOnNode = Verdict{CauseLeaderOnNode,
	"Mooring's leader runs on this node, and would cut itself off by changing its address; a replica on another node must do it"}

func (s *slot) free() bool {
	return !s.taken && s.status.Target == nil && s.listed != nil && !s.listed.Binding.InUse()
}

// queue returns the pool's waiting nodes in the order in which they are served.
func (p *planner) queue(pool *Pool) []*node {
	var queue []*node
	for _, n := range p.selected {
		if n.waiting() && slices.Contains(n.pools, pool) {
			queue = append(queue, n)
		}
	}
	if len(p.Failures) > 0 {
		slices.SortStableFunc(queue, func(a, b *node) int { return cmp.Compare(p.Failures[a.id].Count, p.Failures[b.id].Count) })
	}
	return queue
}

// choose returns the first address among those that have failed least on the node, or nil.
func (p *planner) choose(pool *Pool, n *node, free []*slot) *slot {
	failed := p.Failures[n.id].ByAddress
	var best *slot
	for _, s := range free {
		if s.taken || !pool.suits(s.listed, n.Node) {
			continue
		}
		if failed[s.ip] == 0 {
			return s
		}
		if best == nil || failed[s.ip] < failed[best.ip] {
			best = s
		}
	}
	return best
}
