package addressplan

import (
	"fmt"
	"slices"
)

// answerMoves grants or refuses each move-to annotation.
func (p *planner) answerMoves() {
	for _, a := range p.addresses {
		name, requested := RequestedNode(a.record)
		if !requested || a.reserved || !a.pool.Live() || !p.listedFor(a.pool) {
			continue
		}
		n := p.byName[name]
		replaced := p.toBeReplaced(a, n)
		refusal := p.refusal(a, n, replaced)
		switch {
		case a.status.NodeName == name && name != "":
			p.propose(change{address: a, verb: Answer})
		case refusal != "":
			answer := change{address: a, verb: Answer, refusal: fmt.Sprintf("not moved to node %q: %s", name, refusal)}
			if p.allNodes()[name] == nil {
				answer.unknownNode = name
			}
			p.propose(answer)
		case replaced != nil:
			p.replace(a, n, replaced)
		case !n.waiting():
			p.reserve(a)
		default:
			p.grant(a, n)
		}
	}
}

func (p *planner) grant(a *poolAddress, n *node) {
	if a.status.Target == nil {
		p.propose(p.send(a, n, ReasonRequested))
	} else {
		p.propose(p.send(a, n, ReasonMoved))
	}
}

// refusal says why the address cannot go to the node; "" if it can, or if that is not known yet. replaced may be nil.
func (p *planner) refusal(a *poolAddress, n *node, replaced *poolAddress) string {
	switch {
	case !p.active(a.pool):
		return pause(a.pool).Message
	case !a.usableBy(a.pool):
		return "the address is retiring"
	case a.status.Target == nil && a.status.Reason == ReasonReplacing:
		return "the address is being replaced"
	case a.status.Target == nil && !a.free():
		return "the address is " + foreignMessage(a.listed.Binding)
	case a.staged():
		return "the address is not approved; add it to the pool's approved first"
	case a.pod != nil:
		return "it is bound to pod " + a.pod.Name + ", and follows that pod's successor"
	case n == nil || !slices.Contains(n.pools, a.pool):
		return "there is no such node among those that pool " + a.pool.Name + " selects"
	case replaced == nil && n.holds:
		return "it has an address already; with --replace, this one takes its place"
	case n.verdict.Cause == CauseAttaching || n.awaitsReplacement:
		return "it has an address already, which is on its way"
	case !a.pool.suits(a.listed, n.Node):
		return "its labels do not suit the address's tags (tagAffinity)"
	case p.inOtherBorderGroup(a, n):
		return fmt.Sprintf("it is in the network border group %s, and the address in %s", p.Instances[n.id].BorderGroup, a.listed.BorderGroup)
	case replaced != nil:
		return p.replacementRefusal(a, n, replaced)
	case n.verdict.Cause == "" && a.status.Target != nil && p.risk.stopped(a.pool) != "":
		return p.risk.stopped(a.pool)
	case n.verdict.Cause != CauseUndecided:
		return n.verdict.Message
	default:
		return ""
	}
}

// successor returns the first Ready node of the queue that can be trusted with the address, or nil.
func (p *planner) successor(a *poolAddress, queue []*node) *node {
	for _, n := range queue {
		failures := p.Failures[n.id]
		if n.waiting() && n.ready && p.suits(a.pool, a, n) && (failures.Count == 0 || p.due(failures.Last.Add(maxBackoff))) {
			return n
		}
	}
	return nil
}

// movable returns the pool's addresses that are on their holders and could be given out again.
func (p *planner) movable(pool *Pool, due func(*poolAddress) bool) []*poolAddress {
	var addresses []*poolAddress
	for _, a := range p.addressesOf[pool] {
		if a.pool == pool && a.holder != nil && !a.reserved && due(a) {
			addresses = append(addresses, a)
		}
	}
	slices.SortFunc(addresses, func(a, b *poolAddress) int { return pool.compare(a.listed, b.listed) })
	return addresses
}
