package plan

import (
	"slices"
	"time"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// reviewHold reports whether a holder that its pool does not select keeps the address for now, and notes that in a.HeldOn.
// A hold that is over stays noted until the release is recorded, so that it cannot begin anew.
func (v *View) reviewHold(a *Address) bool {
	at := a.Status.Target
	object := v.ObjectAt(at)
	if a.Pool.ReleasesAtOnce() || object == nil || v.Instances[v.InstanceOf(at)].State == cloud.InstanceEnded {
		return false
	}
	a.HeldOn = object
	return a.Pool.Spec.ReleaseHold == nil || a.confirmed() || !v.due(v.HoldDeadline(a))
}

// confirmed reports whether someone has confirmed the release that is held. endHolds carries that out.
func (a *Address) confirmed() bool {
	return a.HeldOn != nil && a.Status.HeldSince() != nil && (record.ConfirmsRelease(a.Record.Annotations) || record.ConfirmsRelease(a.Pool.Annotations))
}

// A pool's confirmation is for the holds that are recorded by then. It is copied to their records and removed, and
// no further hold is recorded in the meantime. So it cannot outlast a slow release, and confirm a later mistake.

// recordsHold reports whether the address's record should say that it is held.
func (a *Address) recordsHold() bool {
	return a.HeldOn != nil && (a.Status.HeldSince() != nil || !record.ConfirmsRelease(a.Pool.Annotations))
}

// LacksConfirmation reports whether the pool's confirmation is yet to be copied to the record.
func (a *Address) LacksConfirmation() bool {
	return a.confirmed() && !record.ConfirmsRelease(a.Record.Annotations)
}

// HoldDeadline is for a pool that has a releaseHold.
func (v *View) HoldDeadline(a *Address) time.Time {
	since := v.Now.Truncate(time.Second)
	if recorded := a.Status.HeldSince(); recorded != nil {
		since = recorded.Time
	}
	return since.Add(a.Pool.Spec.ReleaseHold.Duration)
}

// endHolds carries out the releases that are confirmed. If Ready nodes wait, this is a switch
// from one group of nodes to another, and the addresses pass to them one at a time.
func (p *planner) endHolds() {
	for _, pl := range p.Pools.All {
		h := p.holdersOf[pl]
		if h == nil || len(h.confirmed) == 0 || !p.active(pl) {
			continue
		}
		queue, busy := p.queue(pl), p.movesUnderWay(pl) > 0 || (pl.HasPods() && p.handoverUnderWay(pl))
		mayWait := slices.ContainsFunc(p.NodesOf[pl], func(n *Node) bool { return !n.Holds && n.Verdict.Cause == CauseUndecided })
		// A reserved address may be lost, or go elsewhere, so it keeps only a node that no other needs.
		reservedLast := func(a, b *Address) int { return pool.TrueFirst(!a.reserved, !b.reserved) }
		for _, a := range slices.SortedStableFunc(slices.Values(h.confirmed), reservedLast) {
			var n *Node
			passes := !pl.FollowsPods() && a.usableBy(pl)
			if passes {
				n = p.successor(a, queue)
			}
			switch {
			case a.reserved || a.LacksConfirmation():
				// The confirmation is copied first, because a change that waits at the gate keeps the record from being written.
				if n != nil {
					p.tell(n, undecided)
				}
			case n != nil && busy:
				p.tell(n, attaching(a.IP))
			case n != nil:
				busy = p.propose(p.send(a, n, record.ReasonHandover))
			case !passes || !mayWait:
				p.propose(release(a, record.ReasonDeselected))
			}
		}
	}
}

// mostlyHeld suggests that the nodes which the pool selects now are the wrong ones. Releases are confirmed one write
// at a time. Until the last, the confirmed ones still count, or a free address would take the node that a held one is about to get.
func (v *View) mostlyHeld(pool *pool.Pool) bool {
	h := v.holdersOf[pool]
	return h != nil && h.held > 0 && 2*(h.held+len(h.confirmed)) > h.count
}

func releaseHeld(pool *pool.Pool) Verdict {
	return Verdict{CauseHeld, "pool " + pool.Name + " no longer selects most of its holders, so it gives out no address until that is corrected or their release is confirmed"}
}
