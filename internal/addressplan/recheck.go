package addressplan

import (
	"time"

	"mooring.dev/mooring/internal/nodeutil"
)

// Recheck is what is read again before an order takes an address off a node. That
// is the one step which is an outage if it is wrong, so it does not rest on caches.
type Recheck struct {
	Settings
	Now time.Time
	Live
	// FromInstance is the last description of the holder's instance, or nil.
	FromInstance *Observation
	// ToInstance is the target's instance, just described. Listing needs only the address that it has.
	ToInstance Observation
	Listing    Listing
	// Heartbeat is the version of the holder's Lease, if the order has one.
	Heartbeat string
	// LastOutage is taken after the reads, which may be the API server's first answers after one.
	LastOutage time.Time
}

// NeedsRecheck reports whether the order takes an address off a node, and so needs StillValid.
func (o *Order) NeedsRecheck() bool { return o.Verb == Release || o.Verb == Move }

// StillValid reports whether fresh reads confirm the order.
func (o *Order) StillValid(r Recheck) bool {
	if !r.Pool.Detaches() && (!r.Pool.Live() || r.Pool.Spec.Paused) {
		return false
	}
	return o.causeRemains(r) && (o.To == nil || o.targetIsUsable(r))
}

func (o *Order) causeRemains(r Recheck) bool {
	kept := r.Pool.Keeps(r.From, o.From)
	switch o.Reason {
	case ReasonNodeGone, ReasonDeselected, ReasonHoldExpired:
		if o.Reason != ReasonNodeGone && r.Pool.Generation != o.poolGeneration {
			// It may have gained a releaseHold.
			return false
		}
		return !kept || (r.FromInstance != nil && !r.FromInstance.Exists())
	case ReasonHandover:
		return !kept || nodeutil.Leaving(r.From, r.LeavingTaints)
	case ReasonFailover:
		return r.stillDead(o.Heartbeat, !kept)
	case ReasonFollowsPod, ReasonInTheWay:
		return r.Pool.Generation == o.poolGeneration
	default:
		return true
	}
}

// stillDead reports whether fresh reads confirm a failover, which rests on that version of the holder's Lease if one is given.
func (r Recheck) stillDead(heartbeat string, gone bool) bool {
	switch failover := r.Pool.Spec.Failover; {
	case failover == nil:
		return false
	case heartbeat != "":
		return heartbeat == r.Heartbeat && failover.HeartbeatTimeout != nil && r.Now.Sub(r.LastOutage) >= failover.HeartbeatTimeout.Duration
	default:
		return (gone || !nodeutil.Ready(r.From)) && r.Now.Sub(r.LastOutage) >= failover.After.Duration
	}
}

func (o *Order) targetIsUsable(r Recheck) bool {
	return r.Pool.Keeps(r.To, o.To) && !r.Pool.shuns(r.To, r.LeavingTaints) &&
		obstacle(r.ToInstance.Instance, r.Listing).Cause == "" && r.ToInstance.UID == o.To.InstanceID
}
