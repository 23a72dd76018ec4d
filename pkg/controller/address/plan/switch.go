package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// A switch takes a pool's addresses from the nodes that it no longer selects to the nodes that it selects now. It begins
// when a user confirms the held releases, and keeps two rules:
//
//   - It takes one address out of service at a time. The next address goes when the last address serves again.
//   - It takes no address off its holder for nothing while a selected node wants an address.
//
// So if the new nodes cannot take addresses, the switch stands still and the pool is degraded.

// nodeSwitch is the working state of one pool's switch.
type nodeSwitch struct {
	*planner
	pool *pool.Pool
	// wanting are the selected nodes that have no address and want one, whether they can take it yet or not.
	wanting []*Node
	// last, if set, is the address that has to serve before the next address may go.
	last *Address
}

// switchNodes carries out the releases that are confirmed.
func (p *planner) switchNodes() {
	for _, pl := range p.Pools.All {
		h := p.holdersOf[pl]
		podsKnown := !pl.HasPods() || p.Workloads[pl.Name].Listed
		if h == nil || len(h.confirmed) == 0 || !p.active(pl) || !podsKnown {
			continue
		}
		s := &nodeSwitch{planner: p, pool: pl, wanting: p.wantingNodes(pl), last: p.outOfService(pl)}
		// An address that does not serve goes first, since that costs nothing. A booked address may be lost
		// or may be moved by hand, so it comes last, and keeps only a node that no other address needs.
		confirmed := slices.SortedStableFunc(slices.Values(h.confirmed), func(a, b *Address) int {
			return cmp.Or(pool.TrueFirst(!p.ledger.booked(a), !p.ledger.booked(b)), pool.TrueFirst(!a.Serving, !b.Serving))
		})
		if pl.FollowsPods() {
			s.releaseFromPods(confirmed)
		} else {
			s.moveToNewNodes(confirmed)
		}
	}
}

func (v *View) wantingNodes(pool *pool.Pool) (nodes []*Node) {
	for _, n := range v.NodesOf[pool] {
		hasOwnAddress := n.obstacle.Cause == CauseOccupied || n.obstacle.Cause == CauseSharedMachine
		if !n.Holds && !n.Leaving && !hasOwnAddress {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// outOfService returns an address of the pool that has left its holder and does not serve again yet, or nil.
func (p *planner) outOfService(pool *pool.Pool) *Address {
	for _, a := range p.addressesOf[pool] {
		if a.Pool == pool && (p.isLeavingHolder(a) || p.awaitsItsPod(a)) {
			return a
		}
	}
	return nil
}

func (p *planner) isLeavingHolder(a *Address) bool {
	if b := p.ledger.addresses[a]; b.is(ordered) {
		return b.node != nil && a.Status.Target != nil
	}
	// A record is held until the address is on a new node, and also while it is being put back.
	return a.Status.Moving() && (a.Status.HeldSince() != nil || a.Status.IsMove() || a.Pool.FollowsPods())
}

// awaitsItsPod reports whether the address has had another holder, and a pod is expected to serve with it.
func (v *View) awaitsItsPod(a *Address) bool {
	if !a.Pool.HasPods() || a.Serving || a.HeldOn != nil || a.Status.Former == nil || a.Status.Given() {
		return false
	}
	if !a.Pool.FollowsPods() && (a.Status.Target == nil || !a.Status.Rule().Handover) {
		return false
	}
	waitsForIt := func(pod *corev1.Pod) bool {
		mayUseIt := a.Pool.FollowsPods() || pod.Spec.NodeName == "" || pod.Spec.NodeName == a.Status.NodeName
		return mayUseIt && pool.Staying(pod) && !pool.PodServes(pod)
	}
	// Between a StatefulSet's pod and its successor no pod waits, so time has to pass too.
	justLeft := !v.due(a.Status.DarkSince().Add(handoverPatience))
	return justLeft || a.Claimed || slices.ContainsFunc(v.Workloads[a.Pool.Name].Pods, waitsForIt)
}

// moveToNewNodes is the switch of a pool that gives addresses to nodes.
func (s *nodeSwitch) moveToNewNodes(confirmed []*Address) {
	queue := s.queue(s.pool)
	var unplaced []*Address
	for _, a := range confirmed {
		for len(queue) > 0 && !s.eligible(queue[0]) {
			queue = queue[1:]
		}
		if s.ledger.booked(a) || !a.usableBy(s.pool) {
			unplaced = append(unplaced, a)
		} else if c, found := s.moveToSuccessor(a, queue, record.ReasonHandover, nil); found {
			s.moveInTurn(c)
		} else {
			unplaced = append(unplaced, a)
		}
	}

	unbooked := slices.DeleteFunc(slices.Clone(s.wanting), func(n *Node) bool { return s.ledger.nodes[n] != nil })
	for _, a := range unplaced {
		// Otherwise a free address would go to a node that is still booting, and this address would be left over.
		i := slices.IndexFunc(unbooked, func(n *Node) bool { return a.usableBy(s.pool) && s.suits(s.pool, a, n) })
		if i >= 0 {
			s.ledger.book(booking{purpose: switching, node: unbooked[i], because: s.whyUnable(a, unbooked[i])})
			unbooked = slices.Delete(unbooked, i, i+1)
		}
		if !s.ledger.booked(a) {
			s.releaseIfUnwanted(a)
		}
	}
}

// moveInTurn proposes the move if no other address is out of service, and otherwise keeps the address's place in line.
func (s *nodeSwitch) moveInTurn(c change) {
	a := c.address
	switch {
	case s.last == nil || a.death != nil:
		if s.propose(c) {
			s.last = cmp.Or(s.last, a)
		} else if r := s.check(c); r.barrier == swapsStopped {
			s.block(r.verdict.Message)
		}
	case !s.pool.HasPods() && s.enqueue(c, s.last.IP):
		// Without pods, an address serves once it is attached. So the workers go from move to move, with no plan in between.
		s.last = a
	default:
		s.ledger.book(booking{purpose: switching, address: a, node: s.NodeAt(c.to)})
		s.blockIfLastIsStuck()
	}
}

// releaseIfUnwanted releases an address that has no node to go to, once no node wants it.
func (s *nodeSwitch) releaseIfUnwanted(a *Address) {
	wanting := s.nodesWanting(a)
	switch {
	case s.last != nil:
		s.blockIfLastIsStuck()
	case len(wanting) > 0:
		s.blockIfAllAreStuck(a, wanting)
	default:
		s.propose(release(a, record.ReasonDeselected))
	}
}

// releaseFromPods is the switch under AddressFollowsPod. A pod cannot move, so its address is released.
// The pod is then stranded and deleted, and the address follows the pod's successor to a selected node.
func (s *nodeSwitch) releaseFromPods(confirmed []*Address) {
	for _, a := range confirmed {
		switch {
		case s.ledger.booked(a):
		case a.Pod == nil:
			s.propose(release(a, record.ReasonDeselected))
		case s.last != nil && a.death == nil:
			s.blockIfLastIsStuck()
		case !s.hasRoomForSuccessor(a):
			s.blockIfAllAreStuck(a, s.nodesWanting(a))
		case s.propose(release(a, record.ReasonDeselected)):
			s.last = cmp.Or(s.last, a)
		}
	}
}

// hasRoomForSuccessor is also true if no node wants an address. The successor then stays Pending, which makes an autoscaler add a node.
func (s *nodeSwitch) hasRoomForSuccessor(a *Address) bool {
	if len(s.nodesWanting(a)) == 0 {
		return true
	}
	return slices.ContainsFunc(s.NodesOf[s.pool], func(n *Node) bool {
		hasIdleAddress := s.onNode[n.Name] != nil && s.onNode[n.Name].Pod == nil
		return s.canSucceed(a, n) || (hasIdleAddress && n.ready)
	})
}

// nodesWanting returns the nodes for whose sake the address stays where it is.
func (s *nodeSwitch) nodesWanting(a *Address) []*Node {
	if !a.usableBy(s.pool) {
		return nil
	}
	if h := s.holdersOf[s.pool]; h.count == h.held+len(h.confirmed) {
		// No selected node holds an address yet. If this address suits none of them, their labels are more likely wrong.
		return s.wanting
	}
	return slices.DeleteFunc(slices.Clone(s.wanting), func(n *Node) bool { return !s.suits(s.pool, a, n) })
}

// whyUnable says why a wanting node cannot take the address now.
func (s *nodeSwitch) whyUnable(a *Address, n *Node) Verdict {
	switch {
	case n.obstacle.Cause != "":
		return n.obstacle
	case s.failedLately(n):
		return Verdict{CauseFailing, s.Failures[n.ID].Message}
	case !s.suits(s.pool, a, n):
		return Verdict{CauseExhausted, fmt.Sprintf("address %s cannot go there, by tagAffinity or its network border group", a.IP)}
	case !n.ready:
		return Verdict{CauseNotReady, fmt.Sprintf("it is not Ready, and gets address %s once it is", a.IP)}
	default:
		return undecided
	}
}

// blockIfAllAreStuck reports the switch as blocked unless one of the nodes may become able by itself.
func (s *nodeSwitch) blockIfAllAreStuck(a *Address, wanting []*Node) {
	mayBecomeAble := func(n *Node) bool {
		cause := s.whyUnable(a, n).Cause
		mayBeBooting := cause == CauseNotReady || cause == CauseNoProviderID || cause == CauseNotRunning
		return cause.Transient() || (mayBeBooting && !s.due(n.CreationTimestamp.Add(StartTime)))
	}
	if s.plan.BlockedReleases[s.pool.Name] == "" && !slices.ContainsFunc(wanting, mayBecomeAble) {
		n := wanting[0]
		s.block(fmt.Sprintf("node %s wants an address and cannot take one: %s", n.Name, s.whyUnable(a, n).Message))
	}
}

func (s *nodeSwitch) blockIfLastIsStuck() {
	since := s.last.Status.DarkSince()
	if since.IsZero() || s.ledger.addresses[s.last].is(ordered, queued) {
		return
	}
	// The record's time is cut to whole seconds.
	if s.due(Latest(since, s.last.Status.Since.Time).Add(handoverPatience + time.Second)) {
		s.block(fmt.Sprintf("address %s has left its holder and does not serve yet", s.last.IP))
	}
}

func (s *nodeSwitch) block(why string) { s.plan.BlockedReleases[s.pool.Name] = why }
