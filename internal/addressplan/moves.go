package addressplan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// RequestedNode returns the node that the record's move-to annotation names, if it has one.
func RequestedNode(record *v1alpha1.PublicAddress) (name string, requested bool) {
	if record != nil {
		name, requested = record.Annotations[v1alpha1.MoveToAnnotation]
	}
	return strings.ToLower(strings.TrimSpace(name)), requested
}

// answerMoves grants or refuses each move-to annotation.
func (p *planner) answerMoves() {
	for _, s := range p.slots {
		name, requested := RequestedNode(s.record)
		if !requested || s.taken || !s.pool.Live() || !p.listedFor(s.pool) {
			continue
		}
		n := p.byName[name]
		refusal := p.refusal(s, n)
		switch {
		case s.status.NodeName == name && name != "":
			p.order(s, Order{Verb: Answer})
		case refusal != "":
			p.order(s, Order{Verb: Answer, Refusal: fmt.Sprintf("not moved to node %q: %s", name, refusal)})
		case !n.waiting():
			s.taken = true
		default:
			p.move(s, n, ReasonMoved)
		}
	}
}

// refusal says why the address cannot go to the node; "" if it can, or if that is not known yet.
func (p *planner) refusal(s *slot, n *node) string {
	switch {
	case s.pool.Spec.Paused:
		return "pool " + s.pool.Name + " is paused"
	case !s.pool.Matches(s.listed):
		return "the address is retiring"
	case s.status.Target == nil && !s.free():
		return "the address is " + foreignMessage(s.listed.Binding)
	case n == nil || !slices.Contains(n.pools, s.pool):
		return "there is no such node among those that pool " + s.pool.Name + " selects"
	case n.holds || n.verdict.Cause == CauseAttaching:
		return "it has an address already"
	case !s.pool.suits(s.listed, n.Node):
		return "its labels do not suit the address's tags (tagAffinity)"
	case n.verdict.Cause != CauseUndecided:
		return n.verdict.Message
	default:
		return ""
	}
}

func (p *planner) move(s *slot, to *node, reason string) {
	from := s.status.Target
	switch {
	case (from == nil || from.NodeName != p.PeerNode) && p.cutsOffLeader(to.Name):
		// Between two replicas' nodes, each does the half that is on the other's.
		s.taken, to.verdict = true, leaderOnNode
	case from == nil:
		p.order(s, Order{Verb: Attach, To: p.placement(to), Reason: ReasonRequested})
	case p.cutsOffLeader(from.NodeName):
		s.taken = true
	default:
		p.order(s, Order{Verb: Move, From: from, To: p.placement(to), Reason: reason})
	}
}

// successor returns the first Ready node of the queue that can be trusted with the address, or nil.
func (p *planner) successor(s *slot, queue []*node) *node {
	for _, n := range queue {
		failures := p.Failures[n.id]
		if n.waiting() && n.ready && s.pool.suits(s.listed, n.Node) && (failures.Count == 0 || p.due(failures.Last.Add(maxBackoff))) {
			return n
		}
	}
	return nil
}

// movable returns the pool's addresses that are on their holders and could be given out again.
func (p *planner) movable(pool *Pool, holder func(*node) bool) []*slot {
	var slots []*slot
	for _, s := range p.slots {
		if s.pool == pool && s.holder != nil && !s.taken && holder(s.holder) && pool.Matches(s.listed) {
			slots = append(slots, s)
		}
	}
	slices.SortFunc(slots, func(a, b *slot) int { return pool.compare(a.listed, b.listed) })
	return slots
}

// handOver passes the addresses of leaving holders to Ready waiting nodes.
func (p *planner) handOver() {
	for _, pool := range p.Pools {
		whenDrained := pool.Spec.Handover == v1alpha1.HandoverWhenDrained
		if !p.active(pool) || (!whenDrained && pool.Spec.Handover != v1alpha1.HandoverWhenLeaving) {
			continue
		}
		queue := p.queue(pool)
		for _, s := range p.movable(pool, func(n *node) bool { return n.leaving && n.Annotations[nodeutil.CordonedBy] == "" }) {
			if whenDrained {
				p.plan.WatchPods = append(p.plan.WatchPods, s.holder.Name)
				if !p.Drained[s.holder.Name] {
					continue
				}
			}
			if n := p.successor(s, queue); n != nil {
				p.move(s, n, ReasonHandover)
			}
		}
	}
}

// failOver passes the addresses of dead holders to Ready waiting nodes, one at a time in a pool.
func (p *planner) failOver() {
	for _, pool := range p.Pools {
		if pool.Spec.Failover == nil || !p.active(pool) {
			continue
		}
		paused := p.mostHoldersDown(pool)
		p.plan.Pools[pool.Name].FailoverPaused = paused
		if p.moveUnderWay(pool) {
			continue
		}
		queue := p.queue(pool)
		for _, s := range p.movable(pool, func(n *node) bool { return !n.ready }) {
			if n := p.successor(s, queue); n != nil && p.failoverDue(s, paused) {
				p.move(s, n, ReasonFailover)
				break
			}
		}
	}
}

// mostHoldersDown suggests that the fault is between the nodes and the control
// plane, and that the holders are serving their traffic.
func (p *planner) mostHoldersDown(pool *Pool) bool {
	holders, down := 0, 0
	for _, s := range p.slots {
		if n := p.nodeAt(s.status.Holder()); n != nil && s.pool == pool {
			holders++
			if !n.ready {
				down++
			}
		}
	}
	return down >= 2 && 2*down > holders
}

func (p *planner) moveUnderWay(pool *Pool) bool {
	return slices.ContainsFunc(p.slots, func(s *slot) bool { return s.pool == pool && s.status.Moving() && s.status.IsMove() }) ||
		slices.ContainsFunc(p.plan.Orders, func(o Order) bool { return o.Pool == pool.Name && o.Verb == Move })
}

func (p *planner) failoverDue(s *slot, paused bool) bool {
	notReadySince, seen := p.NotReadySince[s.holder.Name]
	if !seen {
		return false
	}
	// A record's times are cut to whole seconds.
	starts := []time.Time{notReadySince, s.status.Since.Add(time.Second), p.LastOutage}
	after := s.pool.Spec.Failover.After.Duration
	if !p.due(slices.MaxFunc(starts, time.Time.Compare).Add(after)) {
		return false
	}
	// Nodes come back from a partition one by one, so the clock restarts when a pause ends.
	if !paused && p.due(p.FailoverPausedAt[s.pool.Name].Add(after)) {
		return true
	}
	sighting, ok := p.sighting(s.holder.id, p.Listing.At)
	return ok && (sighting.State == cloud.InstanceStopped || sighting.State == cloud.InstanceEnded)
}
