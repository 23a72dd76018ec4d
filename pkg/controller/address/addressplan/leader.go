package addressplan

import (
	"cmp"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// On a cloud where a swap takes an instance offline, the leader must not change its own node.
// It finishes its other work, and then yields the lease to a standby on another node.
// On other clouds it does the same before a detachment, but goes on by itself if there is no standby.

// standbyPoll is how often a move that waits for a standby checks whether one has answered.
const standbyPoll = time.Second

var leaderOnNode = Verdict{CauseLeaderOnNode,
	"Mooring's leader runs on this node, and would cut itself off by changing its address; a replica on another node must do it"}

// cutsOffLeader reports whether changing the node must be left to another replica, and notes that in the plan.
func (p *planner) cutsOffLeader(nodeName string) bool {
	p.plan.LeaderIsDue = p.plan.LeaderIsDue || nodeName == p.LeaderNode
	return nodeName == p.LeaderNode
}

// leavesDetachingToStandby is cutsOffLeader for a detachment.
func (p *planner) leavesDetachingToStandby(nodeName string) bool {
	if nodeName != p.LeaderHolder {
		return p.cutsOffLeader(nodeName)
	}
	p.plan.NeedsStandby = true
	switch {
	case p.HasStandby:
		p.plan.LeaderIsDue = true
	case p.due(cmp.Or(p.AskingSince, p.Now).Add(p.StandbyWait)):
		p.plan.LeaderGoesOn = true
	default:
		p.due(p.Now.Add(PollDelay))
	}
	return !p.plan.LeaderGoesOn
}

// mayDetachForOwnNode reports whether the leader may begin a move to its own node, which it cannot finish.
// Usually it yields, and a standby makes the whole move. That does not work for a move from a to b with
// replicas on a and b only. Once the replica on a has yielded to it, the leader on b detaches the address
// and yields back. It first makes sure that a standby is there to attach the address.
func (p *planner) mayDetachForOwnNode(from *v1alpha1.Placement) bool {
	switch {
	case from == nil || from.NodeName != p.PeerNode:
		p.plan.LeaderIsDue = true
		return false
	case !p.HasStandby:
		p.plan.NeedsStandby = true
		p.due(p.Now.Add(standbyPoll))
	}
	return p.HasStandby
}

// decideYield waits until the work on other nodes is done, because the successor's own node may be among them.
// That includes work which waits for the settle time, as each new leader would start that wait again.
func (p *planner) decideYield() {
	busy := len(p.plan.Orders) > 0 || len(p.plan.ToDescribe) > 0
	for _, a := range p.addresses {
		if p.waitsForOtherReplica(a.status) {
			p.plan.LeaderIsDue = true
		} else if a.status.Busy() && !p.Stalled.Has(a.ip) {
			busy = true
		}
	}
	if p.plan.Yield = p.plan.LeaderIsDue && !busy; p.plan.LeaderIsDue && busy {
		p.due(p.Now.Add(PollDelay))
	}
}

// waitsForOtherReplica reports whether all that is left to do for a record would cut this process off.
func (s *Settings) waitsForOtherReplica(status *Status) bool {
	return s.changesOwnNode(status) && (len(status.OwedEphemeral) == 0 || status.OwedEphemeral[0].NodeName == s.LeaderNode)
}

func (s *Settings) changesOwnNode(status *Status) bool {
	switch status.Phase {
	case v1alpha1.PhaseAttaching:
		return status.Target.NodeName == s.LeaderNode
	case v1alpha1.PhaseDetaching:
		return status.Former.NodeName == s.LeaderNode
	default:
		return false
	}
}
