package plan_test

import (
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/test/world"
)

func TestPods(t *testing.T) {
	runCases(t, []planCase{
		{"a free address goes to the pod's node, and to no other", func(w *world.World) {
			w.Follow(w.Specs[0], w.Pod("", "web", "b"))
			w.Address(1)
			w.Address(2)
			w.Node("a")
			w.Node("b")
		}, "attach 1 >b Assigned"},
		{"it waits while the pod's image is pulled", func(w *world.World) { pulling(w, time.Second, world.IP(9)) }, ""},
		{"but not for long", func(w *world.World) { pulling(w, time.Hour, world.IP(9)) }, "attach 1 >a Assigned"},
		{"nor on a node that has no way out", func(w *world.World) { pulling(w, time.Second, netip.Addr{}) }, "attach 1 >a Assigned"},
		{"an idle address comes before a free one", func(w *world.World) {
			w.Follow(w.Specs[0], w.Pod("", "web", "b"))
			w.Address(1)
			w.Holder("a", 2)
			w.Node("b")
		}, "move 2 a>b FollowsPod"},
		{"not while its pod runs", func(w *world.World) {
			running := w.Pod("", "old", "a")
			w.Follow(w.Specs[0], running, w.Pod("", "web", "b"))
			w.Holder("a", 1)
			w.BindPod(1, running)
			w.Node("b")
		}, ""},
		{"a StatefulSet's pod gets its own, once the idle one has made way", func(w *world.World) { swapped(w, "apps/v1") }, "release 2 b> InTheWay; release 1 a> InTheWay"},
		{"so does OpenKruise's", func(w *world.World) { swapped(w, "apps.kruise.io/v1beta1") }, "release 2 b> InTheWay; release 1 a> InTheWay"},
		{"two pools that select the same addresses each get one", func(w *world.World) {
			w.Follow(selecting(w.Specs[0], "a"), w.Pod("", "first", "a"))
			w.Follow(selecting(twin(w), "b"), w.Pod("", "second", "b"))
			w.Address(1)
			w.Address(2)
			w.Node("a")
			w.Node("b")
		}, "attach 1 >a Assigned; attach 2 >b Assigned"},
		{"a pod that Kubernetes has evicted from a dead node yields", func(w *world.World) { evictedFromDownNode(w, "DeletionByTaintManager") }, "move 1 a>b Failover"},
		{"one that is being drained does not, when its node is not Ready for a moment", func(w *world.World) { evictedFromDownNode(w, "EvictionByEvictionAPI") }, ""},
		{"a newer pool does not give out what an older one has staged", func(w *world.World) {
			newer := twin(w)
			newer.CreationTimestamp, newer.Spec.Priority = metav1.NewTime(w.Now), 1
			w.Spec().Approved = &v1alpha1.AddressSelector{Addresses: []v1alpha1.IPv4{"192.0.0.2"}}
			w.Address(1)
			w.Node("a")
		}, ""},
		{"another pool's idle address makes way", func(w *world.World) {
			w.Follow(w.Specs[0])
			w.Follow(w.Pool("other"), w.Pod("", "web", "a"))
			w.Holder("a", 1)
			w.Address(2, "pool", "other")
		}, "release 1 a> InTheWay"},
		{"a claim outlasts its pool's name", func(w *world.World) {
			pod := w.Pod("apps/v1", "sip-0", "b")
			renamed := twin(w)
			renamed.Spec.Priority = 1
			w.Follow(w.Specs[0], pod)
			w.Follow(renamed, pod)
			w.Address(1)
			w.Holder("a", 2)
			w.Claim(2, pod)
			w.Node("b")
		}, "move 2 a>b FollowsPod"},
		{"an address that one listing lacks stays the pod's", func(w *world.World) { givenBack(w, 0) }, ""},
		{"one that was given back does not", func(w *world.World) { givenBack(w, time.Hour) }, "attach 2 >b Assigned"},
		{"an idle address that has lost its approval is staged", func(w *world.World) {
			w.Follow(w.Specs[0], w.Pod("", "web", "a"))
			w.Spec().Approved = &v1alpha1.AddressSelector{Addresses: []v1alpha1.IPv4{"192.0.0.2"}}
			w.Holder("a", 1)
			w.Address(2)
		}, "release 1 a> InTheWay"},
	})
}

// twin adds a pool that selects the addresses of the first.
func twin(w *world.World) *v1alpha1.AddressPool {
	pool := w.Pool("twin")
	pool.Spec.AddressSelector = w.Spec().AddressSelector
	return pool
}

func selecting(pool *v1alpha1.AddressPool, node string) *v1alpha1.AddressPool {
	pool.Spec.NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{corev1.LabelHostname: v1alpha1.LabelValue(node)}
	return pool
}

func swapped(w *world.World, apiVersion string) {
	first, second := w.Pod(apiVersion, "sip-0", "b"), w.Pod(apiVersion, "sip-1", "a")
	w.Follow(w.Specs[0], first, second)
	w.Holder("a", 1)
	w.Holder("b", 2)
	w.Claim(1, first)
	w.Claim(2, second)
}

func givenBack(w *world.World, ago time.Duration) {
	pod := w.Pod("apps/v1", "sip-0", "b")
	w.Follow(w.Specs[0], pod)
	w.Holder("a", 1)
	w.Claim(1, pod)
	w.Bind(world.IP(1), "")
	rec := w.Records[world.IP(1)]
	record.StatusOf(rec).Free(record.ReasonNodeGone, w.Now)
	marks := record.MarksOf(rec)
	marks.Retiring = record.ReasonNotListed
	marks.Apply(rec, w.Now.Add(-ago))
	delete(w.Listing.Addresses, world.IP(1))
	w.Address(2)
	w.Node("b")
}

func pulling(w *world.World, age time.Duration, ephemeral netip.Addr) {
	pod := w.Pod("", "web", "a")
	pod.CreationTimestamp, w.Pulling = metav1.NewTime(w.Now.Add(-age)), sets.New(pod.UID)
	w.Follow(w.Specs[0], pod)
	w.Address(1)
	w.Node("a")
	w.Instance("a", func(o *plan.Observation) { o.PublicIP = ephemeral })
}

func evictedFromDownNode(w *world.World, reason string) {
	old := w.Pod("", "old", "a")
	old.DeletionTimestamp = new(metav1.NewTime(w.Now))
	old.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: *old.DeletionTimestamp}}
	w.Follow(w.Specs[0], old, w.Pod("", "new", "b"))
	w.Down(w.Holder("a", 1), 5*time.Second)
	w.BindPod(1, old)
	w.Node("b")
}
