package plan

import (
	"slices"

	"mooring.dev/mooring/pkg/controller/address/pool"
)

// onHolders returns those of the pool's addresses that are on their holders, could be given out again, and are chosen.
// They are in the order in which the pool gives out addresses.
func (v *View) onHolders(pool *pool.Pool, chosen func(*Address) bool) []*Address {
	var addresses []*Address
	for _, a := range v.addressesOf[pool] {
		if a.Pool == pool && a.Holder != nil && chosen(a) {
			addresses = append(addresses, a)
		}
	}
	slices.SortFunc(addresses, func(a, b *Address) int { return pool.Compare(a.Listed, b.Listed) })
	return addresses
}

// moveToSuccessor returns the change that takes the address to the first node of the queue that can have it now.
// allowed, if set, has to allow the node too.
//
// On GCP the leader cannot change the IP of its own node, so the gate bars that node, and the next node is asked about.
// Every other barrier would be the same for any node. If only the leader's node is left, the change is for that node, and waits at the gate.
func (p *planner) moveToSuccessor(a *Address, queue []*Node, reason string, allowed func(*Node) bool) (first change, found bool) {
	for _, n := range queue {
		if !p.canSucceed(a, n) || (allowed != nil && !allowed(n)) {
			continue
		}
		c := p.send(a, n, reason)
		if p.check(c).barrier != leaderOnTarget {
			return c, true
		}
		if !found {
			first, found = c, true
		}
	}
	return first, found
}

// skipBooked drops the nodes that earlier moves have taken from the front of a queue. That keeps a plan linear in the size of the pool.
func (v *View) skipBooked(queue []*Node) []*Node {
	for len(queue) > 0 && !v.eligible(queue[0]) {
		queue = queue[1:]
	}
	return queue
}

// canSucceed reports whether the node can be trusted with an address that has to come off another node first.
func (v *View) canSucceed(a *Address, n *Node) bool {
	return v.eligible(n) && n.ready && !n.quiet && v.suits(a.Pool, a, n) && !v.failedLately(n)
}

func (v *View) failedLately(n *Node) bool {
	failures := v.Failures[n.ID]
	return failures.Count > 0 && !v.due(failures.Last.Add(maxBackoff))
}
