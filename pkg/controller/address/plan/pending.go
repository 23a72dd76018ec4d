package plan

import (
	"fmt"
	"slices"
	"time"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// Two reasons of the FailoverPending condition, for which there is advice of their own.
const (
	PendingNoSpare         = "NoSpare"
	PendingMostHoldersDown = "MostHoldersDown"
)

// pendingFailover says since when the address's holder is down or silent, and what Mooring waits for. It is zero for a holder that is well.
// Its words go into the record, so they have no countdown.
func (v *View) pendingFailover(a *Address) record.Pending {
	n := a.Holder
	if n == nil || (n.ready && !n.quiet) || a.neverServed() || !a.Pool.Live() || (a.Pool.FollowsPods() && a.Pod == nil) {
		return record.Pending{}
	}
	state, since := "is not Ready", v.NotReadySince[n.Name]
	switch {
	case n.quiet:
		state, since = "is silent", v.Probes[n.Name].Answered
	case kube.NodeReady(n.Node) && kube.NetworkUnavailable(n.Node):
		state = "has NetworkUnavailable"
	case since.IsZero():
		state, since = "is silent", v.Heartbeats[n.Name].Last
	}
	reason, wait := v.failoverWaitsFor(a)
	return record.Pending{Reason: reason, Message: fmt.Sprintf("its node %s since %s; %s", state, since.UTC().Format(time.RFC3339), wait)}
}

func (v *View) failoverWaitsFor(a *Address) (reason, wait string) {
	n, pl := a.Holder, a.Pool
	timer := fmt.Sprintf("Mooring waits until the node has not been Ready for %s, or its instance has stopped", FailoverAfter(pl))
	resident := v.Drains[n.Name].Resident
	switch {
	case pl.Spec.Failover.Disabled:
		return "Disabled", "the pool's failover is disabled"
	case pl.Spec.Paused:
		return "PoolPaused", "the pool is paused"
	case pl.FollowsPods() && !a.hasReplaceablePod():
		return "NoSuccessor", "no controller owns its pod, so Mooring waits for that pod to be deleted"
	case !v.hasSpare(a):
		return PendingNoSpare, "Mooring waits for a spare node that is Ready"
	case a.death == nil && v.mostHoldersDown(pl):
		return PendingMostHoldersDown, "most holders are down, so Mooring waits for them to come back, or for the instance to stop"
	case a.death != nil && a.Claimant != nil && !a.mayForce():
		return "NoForce", "Mooring waits for the instance to stop, because " + whyNoForce(a)
	case a.death != nil && pl.FollowsPods():
		return "AwaitingSuccessor", "Mooring waits for its pod's successor"
	case a.death != nil:
		return "AwaitingTurn", "Mooring waits for the failover's turn"
	case n.quiet && resident != "" && !pl.HasPods() && !pl.SetsHeartbeatTimeout():
		return "PodWouldStay", timer + ", because pod " + resident + " would stay behind"
	case n.quiet && !slices.ContainsFunc(v.NodesOf[pl], func(spare *Node) bool { return v.isSpareFor(a, spare) && v.Probes[spare.Name].Answers() }):
		return "SpareNotReached", timer + ", because no spare node answers its probes"
	case n.quiet || n.silent:
		return "AwaitingLease", "Mooring waits for the node's Lease to be late, and for a spare node to renew its own"
	default:
		return "AwaitingTimer", timer
	}
}

// hasSpare also counts a node that this plan has booked, since that may be for this very address.
func (v *View) hasSpare(a *Address) bool {
	return slices.ContainsFunc(v.NodesOf[a.Pool], func(n *Node) bool { return v.isSpareFor(a, n) })
}

func (v *View) isSpareFor(a *Address, n *Node) bool {
	switch b := v.ledger.nodes[n]; {
	case b != nil && b.address == a:
		return true
	case a.Pool.FollowsPods():
		return v.canHostSuccessor(a, n) || b.is(awaitingPredecessor, awaitingFailover, awaitingImages)
	default:
		return a.Listed != nil && v.canSucceed(a, n)
	}
}

func whyNoForce(a *Address) string {
	switch volume := pool.LastingVolume(a.User); {
	case a.Pool.Spec.Failover.Force != nil:
		return "the pool's failover.force is false"
	case volume != "":
		return "pod " + a.User.Name + " has the volume " + volume + ", and so is not deleted by force"
	default:
		return "only one witness has missed the node, and so pod " + a.User.Name + " is not deleted by force"
	}
}
