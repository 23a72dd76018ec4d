package plan

import (
	"fmt"
	"slices"
	"time"

	"mooring.dev/mooring/pkg/kube"
)

// A switch that waits is blocked if the wait will not end by itself. That degrades the pool, and makes kubectl mooring release fail.

func (s *nodeSwitch) blocked() bool { return s.plan.BlockedReleases[s.pool.Name] != "" }

func (s *nodeSwitch) block(why string) {
	if !s.blocked() {
		s.plan.BlockedReleases[s.pool.Name] = why
	}
}

func (s *nodeSwitch) blockOnNode(n *Node, why string) {
	s.block("node " + n.Name + " wants an address and cannot take one: " + why)
}

// blockIfNewNodesRefuse returns the node that failed last, if the fault seems to be the whole new group's:
// attachments to two nodes have failed, and no selected node has got an address since.
func (s *nodeSwitch) blockIfNewNodesRefuse() *Node {
	failed := slices.DeleteFunc(slices.Clone(s.wanting), func(n *Node) bool { return s.Failures[n.ID].Count == 0 })
	if len(failed) < 2 {
		return nil
	}
	last := slices.MaxFunc(failed, func(a, b *Node) int { return s.Failures[a.ID].Last.Compare(s.Failures[b.ID].Last) })
	arrivedSince := func(a *Address) bool {
		// A record's time is cut to whole seconds.
		return a.Holder != nil && a.HeldOn == nil && a.Status.Since.Add(time.Second).After(s.Failures[last.ID].Last)
	}
	if slices.ContainsFunc(s.addressesOf[s.pool], arrivedSince) {
		return nil
	}
	s.blockOnNode(failed[0], s.Failures[failed[0].ID].Message)
	return last
}

// blockIfAllAreStuck does nothing if one of the nodes may become able by itself.
func (s *nodeSwitch) blockIfAllAreStuck(a *Address, wanting []*Node) {
	mayBecomeAble := func(n *Node) bool {
		cause := s.whyUnable(a, n).Cause
		mayBeBooting := cause == CauseNotReady || cause == CauseNoProviderID || cause == CauseNotRunning
		return cause.Transient() || (mayBeBooting && !s.due(n.CreationTimestamp.Add(bootTime)))
	}
	if !s.blocked() && !slices.ContainsFunc(wanting, mayBecomeAble) {
		s.blockOnNode(wanting[0], s.whyUnable(a, wanting[0]).Message)
	}
}

// whyUnable says why a wanting node cannot take the address now.
func (s *nodeSwitch) whyUnable(a *Address, n *Node) Verdict {
	switch {
	case n.obstacle.Cause != "":
		return n.obstacle
	case kube.NodeLeaving(n.Node, s.LeavingTaints):
		return Leaving
	case s.failedLately(n):
		return Verdict{CauseFailing, s.Failures[n.ID].Message}
	case !s.suits(s.pool, a, n):
		return Verdict{CauseExhausted, fmt.Sprintf("address %s cannot go there, by tagAffinity or its network border group", a.IP)}
	case !n.ready:
		return Verdict{CauseNotReady, fmt.Sprintf("it is not Ready, and gets address %s once it is", a.IP)}
	default:
		return awaitsTurn(a)
	}
}

func awaitsTurn(a *Address) Verdict {
	return Verdict{CauseAttaching, fmt.Sprintf("it gets address %s when that address's turn in the switch has come", a.IP)}
}

func (s *nodeSwitch) blockIfNotBackInService() {
	a := s.outOfService
	leavesNow := s.ledger.addresses[a].is(ordered) && a.Status.Target != nil
	if s.blocked() || leavesNow {
		return
	}
	if s.pool.FollowsPods() {
		if i := slices.IndexFunc(s.wanting, func(n *Node) bool { return s.Failures[n.ID].ByAddress[a.IP] > 0 }); i >= 0 {
			s.blockOnNode(s.wanting[i], s.Failures[s.wanting[i].ID].Message)
		}
	}
	// An address that did not serve on its old holder either gets the same time as any other. Failed attachments do not count as progress.
	since := Latest(a.Status.DarkSince(), a.Status.LastChangeOfHolder())
	if a.Status.Moving() && a.Status.Holder() != nil {
		since = Latest(since, a.Status.Since.Time)
	}
	if s.due(since.Add(handoverPatience + time.Second)) {
		s.block("address " + a.IP.String() + " has left its holder and does not serve yet")
	}
}

func (s *nodeSwitch) blockIfGateStaysShut(c change) {
	switch r := s.check(c); {
	case r.barrier == swapsStopped:
		s.block(r.verdict.Message)
	case r.leader.barrier != noBarrier && !s.YieldingSince.IsZero() && s.due(s.YieldingSince.Add(StuckAfter)):
		s.block("the move would cut off Mooring's leader on node " + s.LeaderNode + ", and no replica on another node has taken over")
	}
}
