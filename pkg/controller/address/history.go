package address

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/pkg/cloud"
)

// nodeHistory owns what this leader has seen happen to nodes. None of it is stored, so a new leader starts afresh.
type nodeHistory struct {
	mu                          sync.Mutex
	notReadySince, waitingSince map[string]time.Time
	failures                    map[cloud.InstanceID]addressplan.Failures
}

func newNodeHistory() *nodeHistory {
	return &nodeHistory{notReadySince: map[string]time.Time{}, waitingSince: map[string]time.Time{}, failures: map[cloud.InstanceID]addressplan.Failures{}}
}

func (h *nodeHistory) snapshot() (notReadySince map[string]time.Time, failures map[cloud.InstanceID]addressplan.Failures) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.notReadySince), maps.Clone(h.failures)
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

// noteWaiting takes the nodes that hold no address.
func (h *nodeHistory) noteWaiting(verdicts map[string]addressplan.Verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.waitingSince, func(name string, _ time.Time) bool { return verdicts[name].Cause == "" })
	for name := range verdicts {
		if _, known := h.waitingSince[name]; !known {
			h.waitingSince[name] = time.Now()
		}
	}
}

func (h *nodeHistory) noteFailure(failure *addressplan.Failure, ip netip.Addr) {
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
	delete(h.failures, id)
	return since, known
}

func (h *nodeHistory) keepOnly(present sets.Set[cloud.InstanceID]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.failures, func(id cloud.InstanceID, _ addressplan.Failures) bool { return !present.Has(id) })
}
