package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/test/world"
)

// witnessed is how many seconds ago a node renewed its Lease, and answered a probe.
type witnessed struct{ renewed, answered time.Duration }

const noAnswer = -1

func heartbeats(holder, spare witnessed) func(*world.World) {
	return func(w *world.World) {
		w.Spec().Failover.HeartbeatTimeout = &metav1.Duration{Duration: 12 * time.Second}
		w.Holder("a", 1)
		w.Node("b")
		w.Heartbeats, w.Probes = map[string]plan.Heartbeat{}, map[string]plan.Probe{}
		for name, seen := range map[string]witnessed{"a": holder, "b": spare} {
			w.Heartbeats[name] = plan.Heartbeat{Version: "1", Last: w.Now.Add(-seen.renewed * time.Second), Renewed: true}
			if seen.answered != noAnswer {
				w.Probes[name] = plan.Probe{Answered: w.Now.Add(-seen.answered * time.Second), Missed: int(seen.answered)}
			}
		}
	}
}

func TestHeartbeats(t *testing.T) {
	const moves = "move 1 a>b Failover"
	runCases(t, []planCase{
		{"both witnesses have missed the holder", heartbeats(witnessed{12, 8}, witnessed{1, 0}), moves},
		{"its Lease is not late yet", heartbeats(witnessed{11, 8}, witnessed{1, 0}), ""},
		{"it answers", heartbeats(witnessed{600, 0}, witnessed{1, 0}), ""},
		{"it has missed only two probes", heartbeats(witnessed{12, 2}, witnessed{1, 0}), ""},
		{"the spare does not answer", heartbeats(witnessed{12, 8}, witnessed{1, 8}), ""},
		{"the spare has not renewed since", heartbeats(witnessed{12, 8}, witnessed{9, 0}), ""},
		{"the probe never worked", heartbeats(witnessed{69, noAnswer}, witnessed{1, 0}), ""},
		{"the holder has renewed since it last did", heartbeats(witnessed{69, 600}, witnessed{1, 0}), ""},
		{"the Lease alone counts in the end", heartbeats(witnessed{70, noAnswer}, witnessed{1, noAnswer}), moves},
		{"but not while the spare's is late too", heartbeats(witnessed{70, noAnswer}, witnessed{50, noAnswer}), ""},
		{"the API server was away", func(w *world.World) {
			heartbeats(witnessed{40, 40}, witnessed{1, 0})(w)
			w.LastOutage = w.Now.Add(-11 * time.Second)
		}, ""},
	})
}

func TestLateLeasesAlonePauseNothing(t *testing.T) {
	w := world.New()
	heartbeats(witnessed{28, noAnswer}, witnessed{28, 0})(w)
	w.Holder("c", 2)
	w.Heartbeats["c"] = w.Heartbeats["a"]
	if paused := w.Plan().FailoverPaused; len(paused) > 0 {
		t.Errorf("paused are %v", paused)
	}
}

func TestOnlyHoldersAndTheNextInLineAreWatched(t *testing.T) {
	w := world.New()
	heartbeats(witnessed{}, witnessed{})(w)
	for i := range 100 {
		w.Node(fmt.Sprint("spare-", i))
	}
	if watched := slices.Sorted(maps.Keys(w.Plan().Watch)); !slices.Equal(watched, []string{"a", "b", "spare-0"}) {
		t.Errorf("watched are %v", watched)
	}
}
