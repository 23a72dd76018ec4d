package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/test/world"
)

// markHeld records that the address has been held for an hour.
func markHeld(w *world.World, n int, confirmed bool) {
	marks := record.MarksOf(w.Records[world.IP(n)])
	marks.Held, marks.Confirmed = true, confirmed
	marks.Apply(w.Records[world.IP(n)], w.Now.Add(-time.Hour))
}

func TestHolds(t *testing.T) {
	// The pool selects only the node "new".
	held := func(w *world.World, confirmed bool) {
		selecting(w.Specs[0], "new")
		w.Holder("old", 1)
		markHeld(w, 1, confirmed)
	}
	hold := func(w *world.World, d time.Duration) { w.Spec().ReleaseHold = &metav1.Duration{Duration: d} }
	runCases(t, []planCase{
		{"held for good by default, also from a waiting node", func(w *world.World) { held(w, false); w.Node("new") }, ""},
		{"no free address is given out meanwhile", func(w *world.World) { held(w, false); w.Node("new"); w.Address(2) }, ""},
		{"before the deadline", func(w *world.World) { held(w, false); hold(w, 61*time.Minute) }, ""},
		{"at the deadline", func(w *world.World) { held(w, false); hold(w, time.Hour) }, "release 1 old> HoldExpired"},
		{"with no hold", func(w *world.World) { held(w, false); hold(w, 0) }, "release 1 old> Deselected"},
		{"confirmed", func(w *world.World) { held(w, true) }, "release 1 old> Deselected"},
		{"confirmed while a node waits", func(w *world.World) { held(w, true); w.Node("new") }, "move 1 old>new Handover"},
		{"confirmed while a node boots, which gets no free address either", func(w *world.World) { held(w, true); w.Down(w.Node("new"), 0); w.Address(2) }, ""},
		{"confirmed while a node cannot be described", func(w *world.World) { held(w, true); w.Node("new"); delete(w.Instances, "new") }, ""},
		{"confirmed while a node has no route", func(w *world.World) {
			held(w, true)
			w.Node("new")
			w.Instance("new", func(o *plan.Observation) { o.NoRoute = "its subnet is private" })
		}, ""},
		{"confirmed while the new nodes lack the label that tagAffinity needs", func(w *world.World) {
			held(w, true)
			w.Node("new")
			w.Spec().TagAffinity = map[string]v1alpha1.QualifiedName{"pool": "missing"}
		}, ""},
		{"confirmed while the new nodes are still cordoned", func(w *world.World) { held(w, true); w.Node("new").Spec.Unschedulable = true }, ""},
		{"confirmed while the only other node is being removed", func(w *world.World) {
			held(w, true)
			w.Node("new").Spec.Taints = []corev1.Taint{{Key: "leaving"}}
		}, "release 1 old> Deselected"},
		{"confirmed in a paused pool", func(w *world.World) { held(w, true); w.Spec().Paused = true }, ""},
		{"a held address fails over", func(w *world.World) { held(w, false); w.Down(w.Nodes[0], time.Hour); w.Node("new") }, "move 1 old>new Failover"},
	})
}

// The confirmations of one switch are written one by one, and a plan may be made between any two.
func TestSwitchThatIsPartlyConfirmed(t *testing.T) {
	// Addresses 1 to 4 are held, 5 is free, and three nodes wait.
	switched := func(w *world.World, confirmed ...int) {
		w.Spec().NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"role": "next"}
		for n := 1; n <= 4; n++ {
			w.Holder(fmt.Sprint("n", n), n)
			markHeld(w, n, slices.Contains(confirmed, n))
		}
		w.Address(5)
		for _, name := range []string{"x", "y", "z"} {
			w.Node(name).Labels["role"] = "next"
		}
	}
	annotated := func(w *world.World) {
		switched(w, 4)
		w.Specs[0].Annotations = map[string]string{v1alpha1.ConfirmReleaseAnnotation: "true"}
	}
	refresh := func(w *world.World) {
		for _, o := range w.Plan().Orders {
			if o.Verb == plan.Refresh {
				w.Records[o.Address] = o.Apply(w.Now)
			}
		}
	}
	runCases(t, []planCase{
		{"the free address does not take the place of one in service", func(w *world.World) { switched(w, 1, 2) }, "move 1 n1>x Handover"},
		{"nor of one whose instance is being looked at", func(w *world.World) {
			switched(w, 1, 2, 3, 4)
			w.Nodes = slices.DeleteFunc(w.Nodes, func(n *corev1.Node) bool { return n.Name == "y" || n.Name == "z" })
			for n := 1; n <= 4; n++ {
				w.Address(n)
			}
		}, ""},
		{"the pool's annotation is for every hold, and the address that is left over waits for the moves", annotated, "move 1 n1>x Handover"},
		{"it is copied also if the move has to wait", func(w *world.World) {
			annotated(w)
			w.LeaderNode, w.Traits.SwapCutsOff = "n1", true
			refresh(w)
			w.LeaderNode, w.Specs[0].Annotations = "", nil
		}, "move 1 n1>x Handover"},
		{"one that is moved by hand costs no other its node", func(w *world.World) {
			switched(w, 1, 2, 3)
			w.Records[world.IP(1)].Annotations[v1alpha1.MoveToAnnotation] = "z"
		}, "move 1 n1>z Moved"},
		{"nor does one that is lost", func(w *world.World) { switched(w, 1, 2, 3, 4); w.Bind(world.IP(1), "thief") }, "write off 1 n1> Lost; move 2 n2>x Handover"},
		{"a node that none of them is left for gets the free address", func(w *world.World) {
			switched(w, 1, 2, 3, 4)
			w.Node("fourth").Labels["role"] = "next"
			w.Node("fifth").Labels["role"] = "next"
		}, "move 1 n1>x Handover; attach 5 >fifth Assigned"},
	})
}

func TestApproval(t *testing.T) {
	approve := func(w *world.World) {
		w.Spec().Approved = &v1alpha1.AddressSelector{Addresses: []v1alpha1.IPv4{"192.0.0.2"}}
	}
	runCases(t, []planCase{
		{"only an approved address is given out", func(w *world.World) { approve(w); w.Address(1); w.Address(2); w.Node("a"); w.Node("b") }, "attach 2 >a Assigned"},
		{"one in service stays", func(w *world.World) { approve(w); w.Holder("a", 1); w.Address(2) }, ""},
		{"and fails over", func(w *world.World) { approve(w); w.Down(w.Holder("a", 1), time.Hour); w.Node("b") }, "move 1 a>b Failover"},
		{"a staged address does not hide a mistyped addressSelector", func(w *world.World) {
			approve(w)
			w.Down(w.Holder("a", 1), time.Hour)
			w.Node("b")
			delete(w.Listing.Addresses[world.IP(1)].Tags, "pool")
			w.Address(3)
		}, "move 1 a>b Failover"},
	})
}

func TestReplacement(t *testing.T) {
	// Address 2 is to take the place of address 1 on the node "a".
	asked := func(w *world.World) {
		w.Holder("a", 1)
		w.Address(2)
		rec := w.Plan().Orders[0].Apply(w.Now)
		rec.UID, rec.Annotations = "stored", map[string]string{v1alpha1.MoveToAnnotation: "a", v1alpha1.ReplaceAnnotation: "true"}
		w.Records[world.IP(2)] = rec
	}
	released := func(w *world.World) {
		asked(w)
		record.StatusOf(w.Records[world.IP(1)]).Free(record.ReasonReplacing, w.Now)
		w.Bind(world.IP(1), "")
	}
	runCases(t, []planCase{
		{"the present address goes first", asked, "release 1 a> Replacing"},
		{"then the new one comes, and the old one goes to nobody", func(w *world.World) { released(w); w.Node("b") }, "attach 2 >a Requested"},
		{"without the request, the old one is put back", func(w *world.World) { released(w); w.Records[world.IP(2)].Annotations = nil }, "attach 1 >a PutBack"},
		{"also in a paused pool", func(w *world.World) { released(w); w.Records[world.IP(2)].Annotations, w.Spec().Paused = nil, true }, "attach 1 >a PutBack"},
		{"not on a leaving node", func(w *world.World) { asked(w); w.Nodes[0].Spec.Unschedulable = true }, `answer 2 > not moved to node "a": the node is leaving, so it gets no new address`},
	})
}

func TestOnlyAYesConfirms(t *testing.T) {
	for want, values := range map[string][]string{
		"release 1 old> Deselected": {"true", "True", " TRUE\r\n", "yes", "y", "on", "1"},
		"":                          {"false", "no", "0", "off", "", " ", "null", "<no value>"},
	} {
		for _, value := range values {
			annotations := map[string]string{v1alpha1.ConfirmReleaseAnnotation: value}
			held := func(w *world.World) {
				selecting(w.Specs[0], "new")
				w.Holder("old", 1)
				markHeld(w, 1, false)
			}
			runCases(t, []planCase{
				{"on the pool " + value, func(w *world.World) { held(w); w.Specs[0].Annotations = annotations }, want},
				{"on the record " + value, func(w *world.World) { held(w); w.Records[world.IP(1)].Annotations = annotations }, want},
			})
		}
	}
}

func TestForecastHasEveryMoveOfASwitch(t *testing.T) {
	const size = 100
	w := world.New()
	w.Spec().NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"role": "next"}
	for n := range size {
		w.Holder(fmt.Sprint("old-", n), n)
		markHeld(w, n, true)
		w.Node(fmt.Sprint("new-", n)).Labels["role"] = "next"
	}
	if first := w.Plan(); len(world.Summary(first)) != 1 || len(first.Queued) != size-1 {
		t.Errorf("the first plan orders %q, and queues %d moves", world.Summary(first), len(first.Queued))
	}
	orders, last := plan.Forecast(&w.State)
	if moves := world.Summary(&plan.Plan{Orders: orders}); len(moves) != size || len(last.Verdicts) > 0 {
		t.Errorf("the forecast has %d changes, after which %d nodes wait", len(moves), len(last.Verdicts))
	}
}
