package address

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/step"
)

// nodeHistory owns what this leader has seen happen to nodes. None of it is stored, so a new leader starts afresh.
type nodeHistory struct {
	mu                                        sync.Mutex
	notReadySince, leavingSince, waitingSince map[string]time.Time
	failures                                  map[cloud.InstanceID]plan.Failures
	// refusals are by node, and attachments by pool. lastWorked is the last outcome in any pool.
	refusals    map[string]string
	attachments map[string]plan.Outcomes
	lastWorked  bool
	lastFailed  time.Time
}

func newNodeHistory() *nodeHistory {
	return &nodeHistory{
		notReadySince: map[string]time.Time{}, leavingSince: map[string]time.Time{}, waitingSince: map[string]time.Time{},
		failures: map[cloud.InstanceID]plan.Failures{}, refusals: map[string]string{}, attachments: map[string]plan.Outcomes{},
	}
}

// fillIn gives the state its own copy of what a plan needs.
func (h *nodeHistory) fillIn(state *plan.State) {
	h.mu.Lock()
	defer h.mu.Unlock()
	state.NotReadySince, state.LeavingSince, state.Failures = maps.Clone(h.notReadySince), maps.Clone(h.leavingSince), maps.Clone(h.failures)
	state.Refusals, state.Attachments = maps.Clone(h.refusals), maps.Clone(h.attachments)
}

// noteRefusal takes why a Node's patch was refused, or "" if it was not, and reports whether that is news.
func (h *nodeHistory) noteRefusal(name, refusal string) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed = h.refusals[name] != refusal
	if h.refusals[name] = refusal; refusal == "" {
		delete(h.refusals, name)
	}
	return changed
}

// noteAddition takes the outcome of a call that adds an IP, and reports whether it changes how many changes may go at once.
func (h *nodeHistory) noteAddition(pool string, worked bool, began time.Time) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	outcomes := h.attachments[pool]
	changed = worked != outcomes.WorkingAt(time.Now()) || worked != h.lastWorked
	switch now := time.Now(); {
	case !worked:
		outcomes.Failed, h.lastFailed = now, now
	case began.Before(h.lastFailed) && !outcomes.Working():
		// The call was let through before that failure, and so does not show that its cause is gone.
		outcomes.Worked, outcomes.Failed = now, now
	default:
		outcomes.Worked, outcomes.Permitted = now, now
	}
	if outcomes.FirstFailed.IsZero() {
		outcomes.FirstFailed = outcomes.Failed
	}
	h.lastWorked = worked
	h.attachments[pool] = outcomes
	return changed
}

func (h *nodeHistory) noteBounce(id cloud.InstanceID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures[id] = h.failures[id].WithBounce(time.Now())
}

func (h *nodeHistory) noteReadiness(name string, notReady bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !notReady {
		delete(h.notReadySince, name)
	} else if _, known := h.notReadySince[name]; !known {
		h.notReadySince[name] = time.Now()
	}
}

// noteLeaving takes a node that has just begun to leave, or one that is not leaving.
func (h *nodeHistory) noteLeaving(name string, leaving bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.leavingSince, name); leaving {
		h.leavingSince[name] = time.Now()
	}
}

// noteWaiting takes the nodes that hold no address.
func (h *nodeHistory) noteWaiting(verdicts map[string]plan.Verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.waitingSince, func(name string, _ time.Time) bool { return verdicts[name].Cause == "" })
	for name := range verdicts {
		if _, known := h.waitingSince[name]; !known {
			h.waitingSince[name] = time.Now()
		}
	}
}

func (h *nodeHistory) noteFailure(failure *step.Failure, ip netip.Addr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures[failure.Instance] = h.failures[failure.Instance].With(ip, failure.Message, time.Now())
}

// noteAttached forgives a node's failures, and returns when it began to wait, if that is known.
func (h *nodeHistory) noteAttached(name string, id cloud.InstanceID) (since time.Time, known bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	since, known = h.waitingSince[name]
	delete(h.waitingSince, name)
	if h.failures[id] = h.failures[id].Forgiven(); h.failures[id].Bounces == 0 {
		delete(h.failures, id)
	}
	return since, known
}

func (h *nodeHistory) keepOnly(present sets.Set[cloud.InstanceID], pools *pool.Pools) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.attachments, func(name string, _ plan.Outcomes) bool { return pools.Get(name) == nil })
	maps.DeleteFunc(h.failures, func(id cloud.InstanceID, _ plan.Failures) bool { return !present.Has(id) })
}
