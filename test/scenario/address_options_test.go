package scenario

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const (
	noIP, joining, theirs = "example.com/no-ip", "example.com/joining", "example.com/theirs"
	bothTaints            = "taints: {untilAssigned: " + noIP + ", untilDecided: " + joining + "}"
)

func TestTaintsWaitForTheBindAndForTheNodesStatus(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool(bothTaints, "nodeStatus: Wait")
		f.Start()
		lift := f.Cloud.Inject(simulator.Fault{Action: f.Actions().Look, Effect: simulator.Break})
		f.JoinAs(sandbox.NodeSpec{Name: "a", Taints: []string{joining, theirs}})
		f.JoinAs(sandbox.NodeSpec{Name: "b", Taints: []string{joining, noIP}})

		// A cloud error decides nothing.
		f.AwaitEvent("b", "Warning", "CloudError", "")
		f.AwaitTaints("a", joining, noIP, theirs)
		f.AwaitTaints("b", joining, noIP)

		lift()
		f.AwaitHolders(holding{"a": ip})
		f.AwaitTaints("b", noIP)
		f.Resyncs(2)
		f.AwaitTaints("a", joining, noIP, theirs)
		f.Must(f.ReportAddresses(t.Context()))
		f.AwaitTaints("a", theirs)

		// Taints are put right when someone changes them, or the pool's keys.
		f.Edit("b", func(node *corev1.Node) { node.Spec.Taints = nil })
		f.AwaitTaints("b", noIP)
		f.Pool("taints: {untilAssigned: example.com/renamed}")
		f.AwaitTaints("b", "example.com/renamed")

		// The annotation, which a kubelet can write, lifts no one else's taint.
		f.Edit("a", func(node *corev1.Node) { node.Annotations = map[string]string{v1alpha1.TaintsAnnotation: theirs} })
		f.DeletePool("sip")
		f.AwaitTaints("a", theirs)
		f.AwaitTaints("b")
	})
}

func TestPausedPoolAdoptsAndChangesNothing(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ips := f.Reserve(2)
		f.Join("holder", "running")
		f.Cloud.Bind(harness.IP(ips[1]), f.InstanceOf("holder").ID, 0)
		f.Pool("paused: true", "handover: WhenLeaving", "deletionPolicy: Detach")
		f.Unchanged(func() {
			f.Start()
			f.AwaitHolders(holding{"holder": ips[1]})
			f.AwaitCondition("sip", v1alpha1.ConditionNodesWaiting, "PoolPaused", "running")
			f.Cordon("holder")
			f.Must(f.AskMove(ips[1], "running"))
			f.AwaitEvent(ips[1], "Warning", "MoveRefused", "paused")
			f.Label("holder", "role", "")
		})
		f.Pool("releaseHold: 0s")
		f.AwaitHolders(holding{"running": ips[0]})
	})
}

func TestRankAffinityAndTagsAsLabels(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		reserve := func(rank, zone, customer string) string {
			return f.ReserveAs(simulator.Address{Tags: map[string]string{"pool": "sip", "rank": rank, "zone": zone, "customer": customer}})
		}
		here := f.Cloud.Kind().Zone()
		_, best, _ := reserve("10", here, "second"), reserve("9", here, "acme"), reserve("1", "elsewhere", "far")
		f.Pool("releaseHold: 0s", "orderByTag: rank", "tagAffinity: {zone: topology.kubernetes.io/zone}", "tagsAsLabels: [customer, absent]")
		f.Join("a")
		f.Start()
		f.AwaitHolders(holding{"a": best})
		f.AwaitLabel("a", "tag.mooring.dev/customer", "acme")
		f.Cloud.Retag(harness.IP(best), map[string]string{"pool": "sip", "customer": "renamed"})
		f.AwaitLabel("a", "tag.mooring.dev/customer", "renamed")
		f.Label("a", "role", "")
		f.AwaitLabel("a", "tag.mooring.dev/customer", "")
	})
}

func TestPriorityDecidesNewAssignmentsOnly(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		low := f.Reserve(2)
		f.Pool()
		f.Join("a")
		f.Start()
		f.AwaitHolders(holding{"a": low[0]})
		high := f.ReserveAs(simulator.Address{Tags: map[string]string{"pool": "vip"}})
		f.NamedPool("vip", "priority: 1", "nodeSelector: {all: true}", "addressSelector: {matchTags: {pool: vip}}")
		f.AwaitPhase(high, v1alpha1.PhaseFree)
		f.Join("b", "c")
		f.AwaitHolders(holding{"a": low[0], "b": high, "c": low[1]})
		f.AwaitLabel("b", v1alpha1.PoolLabel, "vip")
	})
}
