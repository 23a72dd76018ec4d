package plan

import (
	"time"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// A holder that its pool no longer selects keeps its address, because the selector or a label may be mistyped. That is a hold.
// A hold ends in one of four ways:
//
//   - The pool selects the node again.
//   - The node goes.
//   - The pool's releaseHold runs out.
//   - A user confirms the release. switch.go carries that out.
//
// A user confirms with an annotation, on one record or on the pool. The pool's annotation is only for the holds that
// are recorded by then: Mooring copies it to their records and removes it, and records no new hold in the meantime.
// Otherwise a confirmation could outlast a slow switch, and release the holders of a later typo.

// reviewHold reports whether a holder that its pool does not select keeps the address for now, and notes that in a.HeldOn.
// A hold that is over stays noted until the release is recorded, so that it cannot begin anew.
func (v *View) reviewHold(a *Address) (keeps bool) {
	at := a.Status.Target
	object := v.ObjectAt(at)
	gone := object == nil || v.Instances[v.InstanceOf(at)].State == cloud.InstanceEnded
	if gone || a.Pool.ReleasesAtOnce() {
		return false
	}
	a.HeldOn = object
	return a.Pool.Spec.ReleaseHold == nil || a.Confirmed() || !v.due(v.HoldDeadline(a))
}

// Confirmed reports whether a user has confirmed the release that is held.
func (a *Address) Confirmed() bool {
	if a.HeldOn == nil || a.Status.HeldSince() == nil {
		return false
	}
	return record.ConfirmsRelease(a.Record.Annotations) || record.ConfirmsRelease(a.Pool.Annotations)
}

// recordsHold reports whether the address's record should say that it is held.
func (a *Address) recordsHold() bool {
	return a.HeldOn != nil && (a.Status.HeldSince() != nil || !record.ConfirmsRelease(a.Pool.Annotations))
}

// LacksConfirmation reports whether the pool's confirmation is yet to be copied to the record.
func (a *Address) LacksConfirmation() bool {
	return a.Confirmed() && !record.ConfirmsRelease(a.Record.Annotations)
}

// HoldDeadline is for a pool that has a releaseHold.
func (v *View) HoldDeadline(a *Address) time.Time {
	since := v.Now.Truncate(time.Second)
	if recorded := a.Status.HeldSince(); recorded != nil {
		since = recorded.Time
	}
	return since.Add(a.Pool.Spec.ReleaseHold.Duration)
}

// mostlyHeld suggests that the nodes which the pool selects now are the wrong nodes. The pool then gives out no free address.
//
// Releases are confirmed one write at a time, and until the last write the confirmed holds count too. Suppose that two
// of three holds are confirmed so far. A free address would take the node that the third address is about to get.
func (v *View) mostlyHeld(pool *pool.Pool) bool {
	h := v.holdersOf[pool]
	return h != nil && h.held > 0 && 2*(h.held+len(h.confirmed)) > h.count
}

func releaseHeld(pool *pool.Pool) Verdict {
	return Verdict{CauseHeld, "pool " + pool.Name + " no longer selects most of its holders, " +
		"so it gives out no address until that is corrected or their release is confirmed"}
}
