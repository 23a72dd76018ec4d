package plan

import (
	"cmp"
	"slices"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// On a cloud where a swap takes an instance offline, the leader must not change its own node.
// It finishes its other work, and then yields the lease to a standby on another node.
// On other clouds it does the same before a detachment, but goes on by itself if there is no standby.

// leadersPart is what a change means for the leader, which it may cut off.
type leadersPart struct {
	// barrier is set if this leader does not make the change now.
	barrier barrier
	// These pass to the Plan.
	isDue, needsStandby, goesOn bool
	// recheckAt is when the answer may change.
	recheckAt time.Time
}

func (l leadersPart) verdict(a *Address) Verdict {
	if l.barrier == leaderOnTarget {
		return Verdict{CauseLeaderOnNode,
			"Mooring's leader runs on this node, and would cut itself off by changing its address; a replica on another node must do it"}
	}
	return Verdict{CauseAttaching, "address " + a.IP.String() + " comes from the node of Mooring's leader, once a replica on another node has taken over"}
}

// cannotChange reports whether any change to the node would cut this process off.
func (s *Settings) cannotChange(node string) bool {
	return s.Traits.SwapCutsOff && node == s.LeaderNode
}

func (v *View) leadersPart(c change) leadersPart {
	from := record.NodeName(c.from)
	if c.to != nil && v.cannotChange(c.to.NodeName) {
		// Usually the leader yields, and a standby makes the whole move. That does not work for a move from a to b with
		// replicas on a and b only. Once the replica on a has yielded to it, the leader on b detaches the address
		// and yields back. It first makes sure that a standby is there to attach the address.
		if c.from == nil || from != v.PeerNode {
			return leadersPart{barrier: leaderOnTarget, isDue: true}
		}
		if !v.HasStandby {
			return leadersPart{barrier: leaderOnTarget, needsStandby: true, recheckAt: v.Now.Add(standbyPoll)}
		}
	}
	switch patience := cmp.Or(v.AskingSince, v.Now).Add(v.StandbyWait); {
	case c.from == nil || from != v.LeaderNode:
		return leadersPart{}
	case v.cannotChange(from):
		return leadersPart{barrier: leaderOnSource, isDue: true}
	case v.HasStandby:
		return leadersPart{barrier: leaderOnSource, isDue: true, needsStandby: true}
	case patience.After(v.Now):
		return leadersPart{barrier: leaderOnSource, needsStandby: true, recheckAt: v.Now.Add(min(PollDelay, patience.Sub(v.Now)))}
	default:
		return leadersPart{needsStandby: true, goesOn: true}
	}
}

func (p *planner) noteLeadersPart(part leadersPart) {
	p.plan.LeaderIsDue = p.plan.LeaderIsDue || part.isDue
	p.plan.NeedsStandby = p.plan.NeedsStandby || part.needsStandby
	p.plan.LeaderGoesOn = p.plan.LeaderGoesOn || part.goesOn
	p.due(part.recheckAt)
}

// decideYield waits until the work on other nodes is done, because the successor's own node may be among them.
// That includes work which waits for the settle time, as each new leader would start that wait again.
func (p *planner) decideYield() {
	if slices.ContainsFunc(p.Addresses, func(a *Address) bool { return p.WaitsForOtherReplica(a.Status) }) {
		p.plan.LeaderIsDue = true
	}
	switch {
	case !p.plan.LeaderIsDue:
	case p.hasOtherWork():
		p.due(p.Now.Add(PollDelay))
	default:
		p.plan.Yield = true
	}
}

// hasOtherWork leaves out work that keeps failing, such as for an instance that cannot be described.
func (p *planner) hasOtherWork() bool {
	needsWork := func(a *Address) bool {
		unfinished := a.Status.Busy() && !p.WaitsForOtherReplica(a.Status) && !p.Stalled.Has(a.IP)
		return unfinished || p.ledger.addresses[a].is(undescribed)
	}
	awaitsCloud := func(n *Node) bool { return n.obstacle.Cause == CauseUndecided }
	return len(p.plan.Orders) > 0 || slices.ContainsFunc(p.Addresses, needsWork) || slices.ContainsFunc(p.Selected, awaitsCloud)
}

// WaitsForOtherReplica reports whether all that is left to do for a record would cut this process off.
func (s *Settings) WaitsForOtherReplica(status *record.Status) bool {
	return s.ChangesOwnNode(status) && (len(status.OwedEphemeral) == 0 || s.cannotChange(status.OwedEphemeral[0].NodeName))
}

// ChangesOwnNode reports whether the record's next call would cut this process off.
func (s *Settings) ChangesOwnNode(status *record.Status) bool {
	switch status.Phase {
	case v1alpha1.PhaseAttaching:
		return s.cannotChange(status.Target.NodeName)
	case v1alpha1.PhaseDetaching:
		return s.cannotChange(status.Former.NodeName)
	default:
		return false
	}
}
