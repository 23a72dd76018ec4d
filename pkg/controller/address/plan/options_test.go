package plan_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/test/world"
)

func TestOrderAndAffinity(t *testing.T) {
	runCases(t, []planCase{
		{"numbers as numbers, then text, then no tag", func(w *world.World) {
			w.Spec().OrderByTag = "rank"
			w.Address(1)
			w.Address(2, "rank", "high")
			w.Address(3, "rank", "10")
			w.Address(4, "rank", " 9.5")
			for _, name := range []string{"a", "b", "c", "d"} {
				w.Node(name)
			}
		}, "attach 4 >a Assigned; attach 3 >b Assigned; attach 2 >c Assigned; attach 1 >d Assigned"},
		{"a tagged address needs the label; an untagged one does not", func(w *world.World) {
			w.Spec().TagAffinity = map[string]v1alpha1.QualifiedName{"zone": "z"}
			w.Address(1, "zone", "east")
			w.Address(2)
			w.Node("nowhere")
			w.Node("west").Labels["z"] = "west"
			w.Node("east").Labels["z"] = "east"
		}, "attach 2 >nowhere Assigned; attach 1 >east Assigned"},
		{"a leaving taint cannot be the pool's", func(w *world.World) { w.Spec().Taints.UntilAssigned = "leaving"; w.Address(1); w.Node("a") }, ""},
		{"at equal priority the name decides", func(w *world.World) {
			w.Pool("first")
			w.Address(1)
			w.Address(2, "pool", "first")
			w.Node("a")
		}, "attach 2 >a Assigned"},
	})
}

func TestHandover(t *testing.T) {
	leaving := func(w *world.World) {
		w.Spec().Handover = v1alpha1.HandoverWhenLeaving
		w.Holder("old", 1).Spec.Taints = []corev1.Taint{{Key: "leaving"}}
		w.Node("new")
	}
	runCases(t, []planCase{
		{"at once", leaving, "move 1 old>new Handover"},
		{"a free address comes first", func(w *world.World) { leaving(w); w.Address(2) }, "attach 2 >new Assigned"},
		{"not to a node that has just failed", func(w *world.World) {
			leaving(w)
			w.Failures["new"] = plan.Failures{Count: 1, Last: w.Now.Add(-time.Minute)}
		}, ""},
		{"not a retiring address", func(w *world.World) {
			leaving(w)
			w.Holder("other", 2)
			delete(w.Listing.Addresses[world.IP(1)].Tags, "pool")
		}, ""},
		{"unless most have stopped matching", func(w *world.World) { leaving(w); delete(w.Listing.Addresses[world.IP(1)].Tags, "pool") }, "move 1 old>new Handover"},
		{"not off the leader's node", func(w *world.World) { leaving(w); w.LeaderNode, w.Traits.SwapCutsOff = "old", true }, ""},
		{"not before the drain", func(w *world.World) { leaving(w); w.Spec().Handover = v1alpha1.HandoverWhenDrained }, ""},
	})
}

func TestFailover(t *testing.T) {
	down := func(w *world.World, since time.Duration, holders, failed int) {
		w.Spec().Failover = v1alpha1.Failover{After: &metav1.Duration{Duration: time.Minute}}
		for i := range holders {
			if node := w.Holder(string(rune('a'+i)), i+1); i < failed {
				w.Down(node, since)
			}
		}
		w.Node("spare")
		w.Node("second")
	}
	runCases(t, []planCase{
		{"due", func(w *world.World) { down(w, time.Minute, 1, 1) }, "move 1 a>spare Failover"},
		{"disabled", func(w *world.World) { down(w, time.Hour, 1, 1); w.Spec().Failover.Disabled = true }, ""},
		{"by default after five minutes", func(w *world.World) { down(w, 5*time.Minute, 1, 1); w.Spec().Failover.After = nil }, "move 1 a>spare Failover"},
		{"by default no earlier", func(w *world.World) { down(w, 299*time.Second, 1, 1); w.Spec().Failover.After = nil }, ""},
		{"not for an instance that is missing from an answer", func(w *world.World) {
			down(w, time.Second, 1, 1)
			w.Instance("a", func(s *plan.Observation) { s.Instance = cloud.Instance{State: cloud.InstanceMissing} })
		}, ""},
		{"not yet", func(w *world.World) { down(w, 59*time.Second, 1, 1) }, ""},
		{"all at once, and half is not most", func(w *world.World) { down(w, time.Hour, 4, 2) }, "move 1 a>spare Failover; move 2 b>second Failover"},
		{"with a limit, not during another move", func(w *world.World) {
			down(w, time.Hour, 4, 2)
			w.Spec().Failover.MaxConcurrent = 1
			w.Records[world.IP(1)] = w.Plan().Orders[0].Apply(w.Now)
		}, ""},
		{"an attachment restarts the clock", func(w *world.World) { down(w, time.Hour, 1, 1); w.Records[world.IP(1)].Status.Since.Time = w.Now }, ""},
		{"an outage restarts the clock", func(w *world.World) { down(w, time.Hour, 1, 1); w.LastOutage = w.Now.Add(-time.Second) }, ""},
		{"the end of a pause restarts the clock", func(w *world.World) {
			down(w, time.Hour, 1, 1)
			w.FailoverPausedAt = map[string]time.Time{"main": w.Now}
		}, ""},
		{"most are down", func(w *world.World) { down(w, time.Hour, 3, 2) }, ""},
		{"most are down, and one has stopped", func(w *world.World) {
			down(w, time.Hour, 3, 2)
			w.Instance("b", func(s *plan.Observation) { s.State = cloud.InstanceStopped })
		}, "move 2 b>spare Failover"},
	})
}
