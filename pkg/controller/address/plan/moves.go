package plan

import (
	"fmt"
	"slices"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// answerMoves grants or refuses each move-to annotation.
func (p *planner) answerMoves() {
	for _, a := range p.Addresses {
		name, requested := record.RequestedNode(a.Record)
		if !requested || a.reserved || !a.Pool.Live() || !p.ListedFor(a.Pool) {
			continue
		}
		n := p.byName[name]
		replaced := p.toBeReplaced(a, n)
		refusal := p.refusal(a, n, replaced)
		switch {
		case a.Status.NodeName == name && name != "":
			p.propose(change{address: a, verb: Answer})
		case refusal != "":
			answer := change{address: a, verb: Answer, refusal: fmt.Sprintf("not moved to node %q: %s", name, refusal)}
			if p.AllNodes()[name] == nil {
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

func (p *planner) grant(a *Address, n *Node) {
	if a.Status.Target == nil {
		p.propose(p.send(a, n, record.ReasonRequested))
	} else {
		p.propose(p.send(a, n, record.ReasonMoved))
	}
}

// refusal says why the address cannot go to the node; "" if it can, or if that is not known yet. replaced may be nil.
// It is wider than availability on purpose: a person may move an address that is in service, or that is kept for an absent pod.
func (p *planner) refusal(a *Address, n *Node, replaced *Address) string {
	switch {
	case !p.active(a.Pool):
		return pause(a.Pool).Message
	case !a.usableBy(a.Pool):
		return "the address is retiring"
	case a.Status.Target == nil && a.Status.BeingReplaced():
		return "the address is being replaced"
	case a.Status.Target == nil && a.Listed.Binding.InUse():
		return "the address is " + foreignMessage(a.Listed.Binding)
	case a.Staged():
		return "the address is not approved; add it to the pool's approved first"
	case a.Pod != nil:
		return "it is bound to pod " + a.Pod.Name + ", and follows that pod's successor; if its node is dead, see kubectl mooring why " + a.Status.NodeName
	case n == nil || !slices.Contains(n.Pools, a.Pool):
		return "there is no such node among those that pool " + a.Pool.Name + " selects"
	case replaced == nil && n.Holds:
		return "it has an address already; with --replace, this one takes its place"
	case n.Verdict.Cause == CauseAttaching || n.awaitsReplacement:
		return "it has an address already, which is on its way"
	case !a.Pool.Suits(a.Listed, n.Node):
		return "its labels do not suit the address's tags (tagAffinity)"
	case p.inOtherBorderGroup(a, n):
		return fmt.Sprintf("it is in the network border group %s, and the address in %s", p.Instances[n.ID].BorderGroup, a.Listed.BorderGroup)
	case replaced != nil:
		return p.replacementRefusal(a, n, replaced)
	case n.Verdict.Cause == "" && a.Status.Target != nil && p.risk.stopped(a.Pool) != "":
		return p.risk.stopped(a.Pool)
	case n.Verdict.Cause != CauseUndecided:
		return n.Verdict.Message
	default:
		return ""
	}
}

// successor returns the first Ready node of the queue that can be trusted with the address, or nil.
func (p *planner) successor(a *Address, queue []*Node) *Node {
	for _, n := range queue {
		failures := p.Failures[n.ID]
		if n.waiting() && n.ready && p.suits(a.Pool, a, n) && (failures.Count == 0 || p.due(failures.Last.Add(maxBackoff))) {
			return n
		}
	}
	return nil
}

// movable returns the pool's addresses that are on their holders and could be given out again.
func (p *planner) movable(pool *pool.Pool, due func(*Address) bool) []*Address {
	var addresses []*Address
	for _, a := range p.addressesOf[pool] {
		if a.Pool == pool && a.Holder != nil && !a.reserved && due(a) {
			addresses = append(addresses, a)
		}
	}
	slices.SortFunc(addresses, func(a, b *Address) int { return pool.Compare(a.Listed, b.Listed) })
	return addresses
}
