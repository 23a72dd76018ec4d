package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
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
	// Heartbeat is the version of the holder's Lease, if the order has one, and Probe how the holder answers now.
	Heartbeat string
	Probe     Probe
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
	kept, ended := r.Pool.Keeps(r.From, o.From), r.FromInstance != nil && !r.FromInstance.Exists()
	switch record.RuleFor(o.Reason).Valid {
	case record.WhileGone:
		return !record.IsPlaced(r.From, o.From) || ended
	case record.WhileDeselected:
		// Its releaseHold may have changed.
		return r.Pool.Generation == o.poolGeneration && (!kept || ended)
	case record.WhileLeaving:
		if o.marks.Held {
			return !kept
		}
		return !record.IsPlaced(r.From, o.From) || (kept && kube.NodeLeaving(r.From, r.LeavingTaints))
	case record.WhileDead:
		return r.stillDead(o.Death, !record.IsPlaced(r.From, o.From))
	case record.WhilePoolUnchanged:
		return r.Pool.Generation == o.poolGeneration
	default:
		return true
	}
}

// stillDead reports whether fresh reads confirm a failover.
func (r Recheck) stillDead(death Death, gone bool) bool {
	switch {
	case r.Pool.Spec.Failover.Disabled || r.Now.Sub(r.LastOutage) < death.Waited:
		return false
	case death.Proof == ProofSilent:
		return death.Heartbeat == r.Heartbeat && !r.Probe.Answers() && r.Pool.HeartbeatTimeout() > 0
	case death.Proof == ProofHalted:
		return !r.Probe.Answers()
	case death.Proof == ProofEnded:
		return true
	default:
		return gone || !kube.NodeFit(r.From)
	}
}

func (o *Order) targetIsUsable(r Recheck) bool {
	return r.Pool.Keeps(r.To, o.To) && !r.Pool.Shuns(r.To, r.LeavingTaints) && !kube.NodeUnreachable(r.To) &&
		Obstacle(r.ToInstance.Instance, r.Listing).Cause == "" && r.ToInstance.NoRoute == "" && r.ToInstance.UID == o.To.InstanceID
}

// Live are objects just read from the API server, for decisions that a stale cache must not make. Each is nil if it does not exist.
type Live struct {
	Pool     *pool.Pool
	From, To *corev1.Node
}
