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

// heldGrace is how long a held address stays although a selected node waits. A change of labels
// reaches the nodes one by one. It is 2 s, and one more because a condition's time is cut to whole seconds.
const heldGrace = 3 * time.Second

func (s *Status) hold(now time.Time) {
	s.setCondition(v1alpha1.ConditionReleaseHeld, metav1.ConditionTrue, ReasonDeselected,
		"the pool no longer selects the holder, which keeps the address for the pool's releaseHold", now)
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
	if a.pool.Spec.ReleaseHold == nil || object == nil || p.Instances[p.InstanceOf(at)].State == cloud.InstanceEnded {
		return false
	}
	a.held = object
	return !confirmsRelease(a.record) && !p.due(p.holdDeadline(a))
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

func (p *planner) holdDeadline(a *poolAddress) time.Time {
	since := p.Now.Truncate(time.Second)
	if recorded := a.status.heldSince(); recorded != nil {
		since = recorded.Time
	}
	return since.Add(a.pool.Spec.ReleaseHold.Duration)
}

// passOnHeld ends the holds that stand in the way of a switch from one group of nodes to another.
func (p *planner) passOnHeld() {
	ripe := map[*Pool][]*poolAddress{}
	for _, a := range p.addresses {
		if since := a.status.heldSince(); a.held != nil && !a.decided && since != nil && p.active(a.pool) && p.due(since.Add(heldGrace)) {
			ripe[a.pool] = append(ripe[a.pool], a)
		}
	}
	for _, pool := range p.Pools.All {
		if len(ripe[pool]) == 0 || pool.FollowsPods() || p.movesUnderWay(pool) > 0 || (pool.HasPods() && p.handoverUnderWay(pool)) {
			continue
		}
		queue := p.queue(pool)
		for _, a := range ripe[pool] {
			if !slices.Contains(a.matching, pool) {
				continue
			}
			if n := p.successor(a, queue); n != nil {
				p.move(a, n, ReasonHandover)
				break
			}
		}
	}
	for _, pool := range p.Pools.All {
		for _, a := range ripe[pool] {
			if n := p.nodeAt(a.status.Target); n != nil && !a.decided && a.pod == nil && !n.leaving && p.promiseOther(n, ripe) {
				p.release(a, ReasonDeselected)
			}
		}
	}
}

// promiseOther reports whether a pool that now selects a held node has an address for it, and keeps that for the node.
// Where two pools have swapped their nodes, that address is itself held. Such pairs change one at a time.
func (p *planner) promiseOther(n *node, ripe map[*Pool][]*poolAddress) bool {
	if observed, ok := p.observation(n.id, time.Time{}); !ok || observed.Unsupported != "" {
		return false
	}
	for _, pool := range n.pools {
		if !p.active(pool) || pool.FollowsPods() || len(p.queue(pool)) > 0 {
			continue
		}
		for _, a := range p.addressesOf[pool] {
			if !p.suits(pool, a, n) {
				continue
			}
			if a.availableTo(pool) || (n.ready && !a.decided && slices.Contains(ripe[pool], a) && p.allAtRest()) {
				a.promised = true
				return true
			}
		}
	}
	return false
}

func (p *planner) allAtRest() bool {
	return !slices.ContainsFunc(p.addresses, func(a *poolAddress) bool { return a.status.Moving() && a.status.lastError() == "" }) &&
		!slices.ContainsFunc(p.plan.Orders, func(o Order) bool { return o.From != nil || o.To != nil }) &&
		!slices.ContainsFunc(p.selected, func(n *node) bool { return !n.holds && n.verdict.Cause.Transient() })
}

func (p *planner) reportHeld(pool *Pool, own []*poolAddress, r *Report) {
	var names []string
	var deadlines []time.Time
	for _, a := range own {
		if a.held != nil {
			names, deadlines = append(names, a.held.Name), append(deadlines, p.holdDeadline(a))
		}
	}
	_, annotated := pool.Annotations[v1alpha1.ConfirmReleaseAnnotation]
	r.Held, r.Confirmed = len(names), annotated && !slices.ContainsFunc(own, (*poolAddress).lacksConfirmation) && p.listedFor(pool)
	if r.Held > 0 {
		r.heldMessage = fmt.Sprintf("the pool no longer selects %s, and the first address is released at %s; "+
			"if that is a mistake, correct the nodeSelector or the labels, and if not: kubectl mooring release %s",
			someOf("node", names), slices.MinFunc(deadlines, time.Time.Compare).UTC().Format(time.RFC3339), pool.Name)
	}
}
