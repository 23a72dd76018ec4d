package addressplan

import (
	"fmt"
	"slices"
	"strings"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// RequestedNode returns the node that the record's move-to annotation names, if it has one.
func RequestedNode(record *v1alpha1.PublicAddress) (name string, requested bool) {
	if record != nil {
		name, requested = record.Annotations[v1alpha1.MoveToAnnotation]
	}
	return strings.ToLower(strings.TrimSpace(name)), requested
}

// WithoutRequest returns a copy of the record that asks for no move.
func WithoutRequest(record *v1alpha1.PublicAddress) *v1alpha1.PublicAddress {
	record = record.DeepCopy()
	delete(record.Annotations, v1alpha1.MoveToAnnotation)
	delete(record.Annotations, v1alpha1.ReplaceAnnotation)
	return record
}

// answerMoves grants or refuses each move-to annotation.
func (p *planner) answerMoves() {
	for _, a := range p.addresses {
		name, requested := RequestedNode(a.record)
		if !requested || a.decided || !a.pool.Live() || !p.listedFor(a.pool) {
			continue
		}
		n := p.byName[name]
		replaced := p.toBeReplaced(a, n)
		refusal := p.refusal(a, n, replaced)
		switch {
		case a.status.NodeName == name && name != "":
			p.order(a, Order{Verb: Answer})
		case refusal != "":
			order := Order{Verb: Answer, Refusal: fmt.Sprintf("not moved to node %q: %s", name, refusal)}
			if p.allNodes()[name] == nil {
				order.UnknownNode = name
			}
			p.order(a, order)
		case replaced != nil:
			p.replace(a, n, replaced)
		case !n.waiting():
			a.decided = true
		default:
			p.move(a, n, ReasonMoved)
		}
	}
}

// refusal says why the address cannot go to the node; "" if it can, or if that is not known yet. replaced may be nil.
func (p *planner) refusal(a *poolAddress, n *node, replaced *poolAddress) string {
	switch {
	case a.pool.Spec.Paused:
		return "pool " + a.pool.Name + " is paused"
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

func (p *planner) move(a *poolAddress, to *node, reason string) {
	from := a.status.Target
	switch {
	case to.Name == p.LeaderNode && !p.mayDetachForOwnNode(from):
		a.decided, to.verdict = true, leaderOnNode
	case from == nil && !p.admitAssignment(a.pool, to):
		a.decided = true
	case from == nil:
		p.order(a, Order{Verb: Attach, To: p.placement(to), Reason: ReasonRequested})
	case p.leavesDetachingToStandby(from.NodeName):
		a.decided = true
	case !p.admitMove(a, to, reason):
		a.decided = true
	default:
		p.order(a, Order{Verb: Move, From: from, To: p.placement(to), Reason: reason})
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
		if a.pool == pool && a.holder != nil && !a.decided && due(a) {
			addresses = append(addresses, a)
		}
	}
	slices.SortFunc(addresses, func(a, b *poolAddress) int { return pool.compare(a.listed, b.listed) })
	return addresses
}
