package plan

import (
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// An early failover needs two witnesses: the holder's Lease, and the leader's probe of its machine.

// Heartbeat is what this leader has seen of a node's Lease, by its own clock.
type Heartbeat struct {
	Version string
	// Last is when the Lease last changed or, if Renewed is false, was first seen.
	Last    time.Time
	Renewed bool
}

// Probe is how this leader's connections to a node have gone.
type Probe struct {
	// Answered is when the last one was accepted or refused, and Missed counts those since.
	Answered time.Time
	Missed   int
}

// Answers reports whether the machine is known to be alive.
func (p Probe) Answers() bool { return !p.Answered.IsZero() && p.Missed < MissedProbes }

// heartbeatTimeout returns the shortest among the pools, or zero.
func heartbeatTimeout(pools ...*pool.Pool) (timeout time.Duration) {
	for _, pool := range pools {
		if own := pool.HeartbeatTimeout(); own > 0 && (timeout == 0 || own < timeout) {
			timeout = own
		}
	}
	return timeout
}

// checkHeartbeat has a node count as not Ready once both witnesses have missed it.
func (v *View) checkHeartbeat(n *Node, timeout time.Duration) {
	beat, seen := v.Heartbeats[n.Name]
	probe := v.Probes[n.Name]
	if timeout == 0 || !seen || probe.Answers() {
		return
	}
	// A probe that a renewal has outlived shows only that something is in the leader's way.
	if n.patience = timeout; probe.Answered.IsZero() || beat.Last.After(probe.Answered.Add(MissedProbes*ProbePeriod)) {
		n.patience = max(timeout, leaseAlone)
	}
	deadline := Latest(beat.Last, v.LastOutage).Add(n.patience)
	// Nodes that fall silent together have renewed at different times.
	n.overdue = deadline.Sub(v.Now) < renewPeriod+time.Second
	if n.silent = v.due(deadline); n.silent {
		n.ready = false
		// A heartbeat causes no plan.
		v.due(v.Now.Add(ProbePeriod))
	}
}

// heardSince reports whether the node has shown that the leader can still hear what the holder would send.
func (v *View) heardSince(holder, n *Node) bool {
	lastRenewal := v.Heartbeats[holder.Name].Last
	if v.Now.Sub(Latest(lastRenewal, v.LastOutage)) >= leaseAlone {
		return v.Heartbeats[n.Name].Last.After(v.Now.Add(-2 * renewPeriod))
	}
	since := Latest(lastRenewal, v.Probes[holder.Name].Answered)
	return v.Heartbeats[n.Name].Last.After(since) && v.Probes[n.Name].Answers()
}

// leasesAreHeard reports whether some node has renewed its Lease since the holder fell silent.
// The scheduler may choose a node whose Lease was not watched before, and that renewal then vouches for the watch.
func (v *View) leasesAreHeard(a *Address) bool {
	return slices.ContainsFunc(v.NodesOf[a.Pool], func(n *Node) bool {
		return v.Heartbeats[n.Name].Renewed && v.heardSince(a.Holder, n)
	})
}

// watchHeartbeats asks for the Leases and the probes of the holders, and of the nodes that are next in line in each zone.
func (p *planner) watchHeartbeats() {
	watch := func(n *Node) {
		observed, _ := p.observation(n.ID, time.Time{})
		if p.plan.Watch == nil {
			p.plan.Watch = map[string]netip.Addr{}
		}
		p.plan.Watch[n.Name] = observed.PrivateIP
	}
	for _, a := range p.Addresses {
		if a.HeldOn != nil && a.Holder != nil && a.Pool.HeartbeatTimeout() > 0 {
			watch(a.Holder)
			p.shun(a.Holder, a.Pool)
		}
	}
	for _, pool := range p.Pools.All {
		if !pool.Live() || pool.HeartbeatTimeout() == 0 {
			continue
		}
		// The first in line may not suit this address.
		for _, a := range p.onHolders(pool, func(a *Address) bool { return a.Holder.overdue && !p.ledger.booked(a) }) {
			if c, found := p.moveToSuccessor(a, p.queue(pool), record.ReasonFailover, nil); found {
				watch(p.NodeAt(c.to))
			}
		}
		inLine, needed := map[string]int{}, min(len(p.addressesOf[pool]), maxConcurrent(pool))
		for _, n := range p.NodesOf[pool] {
			cause := p.hindrance(n).Cause
			next := kube.NodeReady(n.Node) && !n.Leaving && (cause == "" || cause.Transient()) && inLine[n.zone()] <= needed
			if n.Holds || n.HasPod || cause == CauseAttaching || n.silent || next {
				watch(n)
				p.shun(n, pool)
			}
			if next && !n.Holds && !n.silent {
				inLine[n.zone()]++
			}
		}
	}
}

// shun keeps the pool's next pod off a silent node, which the scheduler may still take for Ready.
func (p *planner) shun(n *Node, pool *pool.Pool) {
	if n.silent && pool.FollowsPods() && p.active(pool) {
		p.plan.Silent.Insert(n.Name)
	}
}

// reachability returns what the record's Reachable condition should be, or "" for none.
func (v *View) reachability(a *Address, stays bool) metav1.ConditionStatus {
	if !stays || a.Status.Holder() == nil || !a.Pool.Live() || a.Pool.HeartbeatTimeout() == 0 {
		return ""
	}
	switch probe := v.Probes[a.Status.NodeName]; {
	case probe.Answers():
		return metav1.ConditionTrue
	case probe.Missed >= MissedProbes:
		return metav1.ConditionFalse
	default:
		return a.Status.Reachable()
	}
}
