package addressplan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

func (s *Status) hold(now time.Time) {
	s.setCondition(v1alpha1.ConditionReleaseHeld, metav1.ConditionTrue, ReasonDeselected,
		"the pool no longer selects the holder, which keeps the address until the release is confirmed or the pool's releaseHold is over", now)
}

// heldSince returns nil unless the record says that its release is held.
func (s *Status) heldSince() *metav1.Time {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionReleaseHeld); c != nil {
		return &c.LastTransitionTime
	}
	return nil
}

// confirmsRelease takes any value for yes but false, which a template may leave there.
func confirmsRelease(object metav1.Object) bool {
	value, set := object.GetAnnotations()[v1alpha1.ConfirmReleaseAnnotation]
	return set && !strings.EqualFold(strings.TrimSpace(value), "false")
}

// hold reports whether a holder that its pool does not select keeps the address for now, and notes that in a.held.
// A hold that is over stays noted until the release is recorded, so that it cannot begin anew.
func (p *planner) hold(a *poolAddress) bool {
	at := a.status.Target
	object := p.objectAt(at)
	if a.pool.releasesAtOnce() || object == nil || p.Instances[p.InstanceOf(at)].State == cloud.InstanceEnded {
		return false
	}
	a.held = object
	return a.pool.Spec.ReleaseHold == nil || a.confirmed() || !p.due(p.holdDeadline(a))
}

// confirmed reports whether someone has confirmed the release that is held. endHolds carries that out.
func (a *poolAddress) confirmed() bool {
	return a.held != nil && a.status.heldSince() != nil && confirmsRelease(a.record)
}

// A pool's confirmation is for the holds that are recorded by then. It is copied to their records and removed, and
// no further hold is recorded in the meantime. So it cannot outlast a slow release, and confirm a later mistake.

// recordsHold reports whether the address's record should say that it is held.
func (a *poolAddress) recordsHold() bool {
	return a.held != nil && (a.status.heldSince() != nil || !confirmsRelease(a.pool))
}

// lacksConfirmation reports whether the pool's confirmation is yet to be copied to the record.
func (a *poolAddress) lacksConfirmation() bool {
	return a.recordsHold() && confirmsRelease(a.pool) && !confirmsRelease(a.record)
}

// holdDeadline is for a pool that has a releaseHold.
func (p *planner) holdDeadline(a *poolAddress) time.Time {
	since := p.Now.Truncate(time.Second)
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
			if a.decided {
				continue
			}
			var n *node
			passes := !pool.FollowsPods() && a.holder != nil && a.usableBy(pool)
			if passes {
				n = p.successor(a, queue)
			}
			switch {
			case n != nil && busy:
				n.verdict = attaching(a.ip)
			case n != nil:
				p.move(a, n, ReasonHandover)
				busy = n.verdict.Cause == CauseAttaching
			case !passes || !mayWait:
				p.release(a, ReasonDeselected)
			}
		}
	}
}

// mostlyHeld suggests that the nodes which the pool selects now are the wrong ones.
func (p *planner) mostlyHeld(pool *Pool) bool {
	h := p.holdersOf[pool]
	return h != nil && 2*h.held > h.count
}

func releaseHeld(pool *Pool) Verdict {
	return Verdict{CauseHeld, "pool " + pool.Name + " no longer selects most of its holders, so it gives out no address until that is corrected or their release is confirmed"}
}

func (p *planner) reportHeld(pool *Pool, own []*poolAddress, r *Report) {
	var held []*poolAddress
	var names []string
	for _, a := range own {
		if a.held != nil {
			held, names = append(held, a), append(names, a.held.Name)
		}
	}
	_, annotated := pool.Annotations[v1alpha1.ConfirmReleaseAnnotation]
	r.Held, r.Confirmed = len(held), annotated && !slices.ContainsFunc(held, (*poolAddress).lacksConfirmation) && p.listedFor(pool)
	if r.Held == 0 {
		return
	}
	outcome := "no address is released until you confirm it"
	if pool.Spec.ReleaseHold != nil {
		first := slices.MinFunc(held, func(a, b *poolAddress) int { return p.holdDeadline(a).Compare(p.holdDeadline(b)) })
		outcome = "the first address is released at " + p.holdDeadline(first).UTC().Format(time.RFC3339)
	}
	r.heldMessage = fmt.Sprintf("the pool no longer selects %s, and %s; if that is a mistake, correct the nodeSelector or the labels, and if not: kubectl mooring release %s",
		someOf("node", names), outcome, pool.Name)
}
