package addressplan

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

type planCase struct {
	name  string
	build func(w *world)
	want  string
}

func runCases(t *testing.T, cases []planCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld()
			c.build(w)
			if got := strings.Join(summary(w.plan()), "; "); got != c.want {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}

func TestAssignment(t *testing.T) {
	runCases(t, []planCase{
		{"Ready first, then the oldest; addresses by number", func(w *world) {
			w.address(10)
			w.address(9)
			w.address(100)
			w.down(w.node("booting"), 0)
			w.node("z")
			w.node("a")
		}, "attach 9 >z Assigned; attach 10 >a Assigned; attach 100 >booting Assigned"},
		{"one in each zone, and then the oldest", func(w *world) {
			w.holder("a1", 1).Labels[corev1.LabelTopologyZone] = "a"
			for i, name := range []string{"a2", "b1", "b2", "c1", "c2"} {
				w.node(name).Labels[corev1.LabelTopologyZone] = name[:1]
				w.address(2 + min(i, 2))
			}
		}, "attach 2 >b1 Assigned; attach 3 >c1 Assigned; attach 4 >a2 Assigned"},
		{"an unreachable node gets none", func(w *world) { w.address(1); w.node("a").Status.Conditions[0].Status = corev1.ConditionUnknown }, ""},
		{"an instance without a cluster's tag needs the node's name", func(w *world) {
			for i, name := range []string{"stranger", "ip-1.internal", "i-1.internal"} {
				w.address(i + 1)
				w.node(name)
			}
			w.instance("stranger", func(o *Observation) { o.Untagged, o.ID = true, "i-0" })
			w.instance("ip-1.internal", func(o *Observation) { o.Untagged, o.Hostname = true, "ip-1" })
			w.instance("i-1.internal", func(o *Observation) { o.Untagged, o.ID = true, "i-1" })
		}, "attach 1 >ip-1.internal Assigned; attach 2 >i-1.internal Assigned"},
		{"a leaving node gets none", func(w *world) { w.address(1); w.node("a").Spec.Unschedulable = true }, ""},
		{"an instance that has not been described gets none yet", func(w *world) { w.address(1); w.node("a"); clear(w.Instances) }, ""},
		{"a changed pool waits for a listing", func(w *world) { w.address(1); w.node("a"); w.specs[0].Generation++ }, ""},
		{"two Nodes of one instance get one address", func(w *world) {
			w.address(1)
			w.address(2)
			w.node("a")
			w.node("twin").Spec.ProviderID = "a"
		}, "attach 1 >a Assigned"},
		{"a node that has failed goes last", func(w *world) {
			w.address(1)
			w.node("a")
			w.node("b")
			w.Failures["a"] = Failures{Count: 1}
		}, "attach 1 >b Assigned"},
		{"a former address is kept for its instance", func(w *world) {
			w.node("older")
			w.holder("back", 1)
			w.address(2)
			w.bind(ip(1), "")
			StatusOf(w.Records[ip(1)]).Free(ReasonNodeGone, w.Now)
		}, "attach 2 >older Assigned; attach 1 >back Assigned"},
		{"adoption needs no instance ID in the listing", func(w *world) { w.address(1); w.address(2); w.node("a"); w.bind(ip(2), "a") }, "adopt 2 >a Adopted"},
	})
}

func TestHolders(t *testing.T) {
	runCases(t, []planCase{
		{"gone", func(w *world) { w.holder("a", 1); w.Nodes = nil }, "release 1 a> NodeGone"},
		{"deselected", func(w *world) {
			w.holder("a", 1)
			w.spec().NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"x": "y"}
		}, ""},
		{"deselected, with a releaseHold of 0s", func(w *world) {
			w.holder("a", 1)
			w.spec().ReleaseHold = &metav1.Duration{}
			w.spec().NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"x": "y"}
		}, "release 1 a> Deselected"},
		{"an invalid selector releases nothing", func(w *world) {
			w.holder("a", 1)
			w.spec().NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"x y": "z"}
		}, ""},
		{"an empty listing releases nothing", func(w *world) { w.holder("a", 1); clear(w.Listing.Addresses) }, ""},
		{"a late call is undone, and what is attached long after it is not", func(w *world) {
			for n, age := range []time.Duration{time.Minute, time.Hour} {
				w.holder(fmt.Sprint("n", n), n)
				StatusOf(w.Records[ip(n)]).Free(ReasonNodeGone, w.Now)
				w.Records[ip(n)].Status.Former.UnansweredAt = new(metav1.NewTime(w.Now.Add(-age)))
			}
			w.Nodes = nil
		}, "release 0 n0> LateCall"},
		{"detached behind our back", func(w *world) { w.holder("a", 1); w.bind(ip(1), "") }, "attach 1 >a PutBack"},
		{"the instance contradicts a stale listing", func(w *world) { w.holder("a", 1); w.address(1) }, ""},
		{"taken by someone else", func(w *world) { w.holder("a", 1); w.bind(ip(1), "thief") }, "write off 1 a> Lost"},
		{"two stale reads right after the attachment", func(w *world) {
			w.holder("a", 1)
			w.bind(ip(1), "former user")
			w.Records[ip(1)].Status.Since.Time = w.Now.Add(-w.SettleTime)
		}, ""},
		{"recreated under the same name", func(w *world) {
			w.holder("a", 1)
			w.bind(ip(1), "")
			w.instance("a", func(s *Observation) { s.UID = "new" })
		}, "write off 1 a> NodeGone"},
		{"registered under a new name", func(w *world) { w.holder("a", 1).Name = "renamed" }, "adopt 1 >renamed Adopted"},
		{"another pool takes over address and holder", func(w *world) {
			w.holder("a", 1)
			w.pool("next").Spec = *w.spec().DeepCopy()
			w.specs[0].DeletionTimestamp = new(metav1.Now())
		}, ""},
		{"a deleted pool only forgets", func(w *world) { w.holder("a", 1); w.specs[0].DeletionTimestamp = new(metav1.Now()) }, "forget 1 >"},
	})
}

// TestRandomWorldsSettle disturbs a world at random, and carries out each plan.
func TestRandomWorldsSettle(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld()
		w.spec().Handover, w.spec().Failover = v1alpha1.HandoverWhenLeaving, v1alpha1.Failover{After: &metav1.Duration{Duration: time.Second}}
		w.spec().ReleaseHold = []*metav1.Duration{nil, {}}[seed%2]
		w.pool("other").Spec.Priority = int32(random.IntN(3) - 1)
		w.specs[1].Spec.NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"other": "yes"}
		for step := range 30 {
			disturb(w, random, step)
			if err := settle(w); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
	}
}

func disturb(w *world, random *rand.Rand, step int) {
	w.Now = w.Now.Add(2 * w.SettleTime)
	w.Listing.At = w.Now
	for id := range w.Instances {
		w.instance(string(id), func(s *Observation) { s.At = w.Now })
	}
	address := ip(random.IntN(8))
	if _, reserved := w.Listing.Addresses[address]; !reserved {
		w.address(int(address.As4()[3]))
	}
	if len(w.Nodes) == 0 || random.IntN(3) == 0 {
		w.node(fmt.Sprint("n", step))
		return
	}
	switch node := w.Nodes[random.IntN(len(w.Nodes))]; random.IntN(7) {
	case 0:
		w.Nodes = slices.DeleteFunc(w.Nodes, func(n *corev1.Node) bool { return n == node })
	case 1:
		node.Spec.Unschedulable = true
	case 2:
		w.down(node, time.Minute)
	case 3:
		node.Labels["other"] = []string{"yes", "no"}[random.IntN(2)]
	case 4:
		w.Listing.Addresses[address].Tags["pool"] = []string{"main", "other", "none"}[random.IntN(3)]
	case 5:
		w.bind(address, []string{"", "stranger"}[random.IntN(2)])
	case 6:
		if record := w.Records[address]; record != nil {
			record.Annotations = map[string]string{v1alpha1.MoveToAnnotation: node.Name}
		}
	}
}

func settle(w *world) error {
	for range 12 {
		plan := w.plan()
		if len(plan.Orders) == 0 {
			return checkSettled(w, plan)
		}
		ordered := map[netip.Addr]bool{}
		for _, o := range plan.Orders {
			binding := w.Listing.Addresses[o.Address].Binding
			switch {
			case ordered[o.Address]:
				return fmt.Errorf("two orders for one address: %q", summary(plan))
			case o.Verb == Attach && binding.InUse(), (o.Verb == Move || o.Verb == Release) && binding.User == "stranger" && o.To != nil:
				return fmt.Errorf("an address is taken from its user: %q", summary(plan))
			case (o.Verb == Attach || o.Verb == Move) && w.Instances[cloud.InstanceID(o.To.NodeName)].PublicIP.IsValid():
				return fmt.Errorf("a node gets a second address: %q", summary(plan))
			}
			ordered[o.Address] = true
			w.carryOut(o)
		}
	}
	return fmt.Errorf("no end of orders: %+v", w.plan().Orders)
}

func checkSettled(w *world, plan *Plan) error {
	for addr, record := range w.Records {
		if user := w.Listing.Addresses[addr].Binding.User; record.Status.NodeName != user && record.Status.Phase != v1alpha1.PhaseForeign {
			return fmt.Errorf("%s is on %q, and recorded as %+v", addr, user, record.Status)
		}
		inPool := record.Spec.Pool == "main" && w.Listing.Addresses[addr].Tags["pool"] == "main"
		for name, verdict := range plan.Verdicts {
			if record.Status.Phase == v1alpha1.PhaseFree && inPool && verdict.Cause == CauseExhausted {
				return fmt.Errorf("%s waits while %s is free", name, addr)
			}
		}
	}
	return nil
}

func TestDebtOfAnEphemeralIPPassesToTheNextAddress(t *testing.T) {
	w := newWorld()
	w.holder("a", 1)
	w.address(2)
	w.bind(ip(1), "stranger")
	w.Records[ip(1)].Status.Target.HadPublicIP = true
	StatusOf(w.Records[ip(1)]).Free(ReasonLost, w.Now)
	if order := w.plan().Orders[0]; order.Address != ip(2) || !order.To.HadPublicIP {
		t.Errorf("got %+v for %+v", order, order.To)
	}
}

func TestLeaderYieldsAfterAllWorkThatIsNotStalled(t *testing.T) {
	w := newWorld()
	w.holder("other", 1)
	StatusOf(w.Records[ip(1)]).Detach(w.Records[ip(1)].Status.Target, nil, ReasonLost, w.Now)
	w.holder("own", 2)
	StatusOf(w.Records[ip(2)]).Detach(w.Records[ip(2)].Status.Target, nil, ReasonDeselected, w.Now)
	w.LeaderNode, w.Traits.SwapCutsOff = "own", true
	if plan := w.plan(); !plan.LeaderIsDue || plan.Yield {
		t.Errorf("with work left, got %+v", plan)
	}
	if w.Stalled = sets.New(ip(1)); !w.plan().Yield {
		t.Error("a stalled address keeps the leader from yielding")
	}
}
