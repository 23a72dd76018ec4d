package addressplan

import (
	"slices"
	"time"

	"mooring.dev/mooring/pkg/cloud"
)

// hold reports whether a holder that its pool does not select keeps the address for now, and notes that in a.heldOn.
// A hold that is over stays noted until the release is recorded, so that it cannot begin anew.
func (v *view) hold(a *poolAddress) bool {
	at := a.status.Target
	object := v.objectAt(at)
	if a.pool.releasesAtOnce() || object == nil || v.Instances[v.InstanceOf(at)].State == cloud.InstanceEnded {
		return false
	}
	a.heldOn = object
	return a.pool.Spec.ReleaseHold == nil || a.confirmed() || !v.due(v.holdDeadline(a))
}

// confirmed reports whether someone has confirmed the release that is held. endHolds carries that out.
func (a *poolAddress) confirmed() bool {
	return a.heldOn != nil && a.status.heldSince() != nil && confirmsRelease(a.record.Annotations)
}

// A pool's confirmation is for the holds that are recorded by then. It is copied to their records and removed, and
// no further hold is recorded in the meantime. So it cannot outlast a slow release, and confirm a later mistake.

// recordsHold reports whether the address's record should say that it is held.
func (a *poolAddress) recordsHold() bool {
	return a.heldOn != nil && (a.status.heldSince() != nil || !confirmsRelease(a.pool.Annotations))
}

// lacksConfirmation reports whether the pool's confirmation is yet to be copied to the record.
func (a *poolAddress) lacksConfirmation() bool {
	return a.recordsHold() && confirmsRelease(a.pool.Annotations) && !confirmsRelease(a.record.Annotations)
}

// holdDeadline is for a pool that has a releaseHold.
func (v *view) holdDeadline(a *poolAddress) time.Time {
	since := v.Now.Truncate(time.Second)
	if recorded := a.status.heldSince(); recorded != nil {
		since = recorded.Time
	}
	return since.Add(a.pool.Spec.ReleaseHold.Duration)
}

// endHolds carries out the releases that are confirmed. If Ready nodes wait, this is a switch
// from one group of nodes to another, and the addresses pass to them one at a time.
func (p *planner) endHolds() {
	for _, pool := range p.Pools.All {
		h := p.holdersOf[pool]
		if h == nil || len(h.confirmed) == 0 || !p.active(pool) {
			continue
		}
		queue, busy := p.queue(pool), p.movesUnderWay(pool) > 0 || (pool.HasPods() && p.handoverUnderWay(pool))
		mayWait := slices.ContainsFunc(p.nodesOf[pool], func(n *node) bool { return !n.holds && n.verdict.Cause == CauseUndecided })
		for _, a := range h.confirmed {
			if a.reserved {
				continue
			}
			var n *node
			passes := !pool.FollowsPods() && a.holder != nil && a.usableBy(pool)
			if passes {
				n = p.successor(a, queue)
			}
			switch {
			case n != nil && busy:
				p.tell(n, attaching(a.ip))
			case n != nil:
				busy = p.propose(p.send(a, n, ReasonHandover))
			case !passes || !mayWait:
				p.propose(release(a, ReasonDeselected))
			}
		}
	}
}

// mostlyHeld suggests that the nodes which the pool selects now are the wrong ones.
func (v *view) mostlyHeld(pool *Pool) bool {
	h := v.holdersOf[pool]
	return h != nil && 2*h.held > h.count
}

func releaseHeld(pool *Pool) Verdict {
	return Verdict{CauseHeld, "pool " + pool.Name + " no longer selects most of its holders, so it gives out no address until that is corrected or their release is confirmed"}
}
