package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const (
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

	detachFromGroup = "autoscaling:DetachInstances"
)

func TestNodesAreReplacedSinglyThroughARestart(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 3, sandbox.Fleet{Boot: func(node *corev1.Node, number int) {
		if number == 5 {
			node.Annotations = map[string]string{scaleDownDisabled: "mine"}
		}
	}})
	replica := f.StartAlone()
	before := f.AwaitHolderCount(3)
	f.Pod("call", "sip-3")
	f.Budget("call", 0)
	f.Request("all", "sip")
	f.AwaitRequest("all", v1.PhaseWaitingTermination, "sip-3: pod default/call cannot be evicted: The disruption budget call")
	f.AwaitHolders(holding{"sip-4": before["sip-1"], "sip-5": before["sip-2"], "sip-3": before["sip-3"]})
	for _, name := range []string{"sip-3", "sip-4", "sip-6"} {
		if got := f.Node(name).Annotations[scaleDownDisabled]; got != "true" {
			t.Errorf("%s is not protected: %q", name, got)
		}
	}

	replica.Kill()
	replica = f.StartAlone()
	f.Budget("call", 1)
	f.AwaitRequest("all", v1.PhaseSuccessful, "nodes replaced: 3")
	f.AwaitHolders(holding{"sip-4": before["sip-1"], "sip-5": before["sip-2"], "sip-6": before["sip-3"]})
	f.AwaitTidy(3, "sip-4", "sip-5", "sip-6")
	if f.Node("sip-5").Annotations[scaleDownDisabled] != "mine" || f.PodIsThere("call") {
		t.Error("someone else's annotation is gone, or the pod is not")
	}
	f.Until("the request is counted", func() bool { return f.Metric(replica, "mooring_cycle_requests", `phase="Successful"`) == 1 })
}

func TestSeveralGroupsAtOnceAndOneRequestAtATime(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 2, sandbox.Fleet{})
	f.Group("web", 2)
	f.Reserve(2)
	f.Start()
	f.AwaitHolderCount(4)
	f.Pod("call", "web-1")
	f.Budget("call", 0)
	trap := f.TrapBefore(simulator.Fault{Action: detachFromGroup})
	f.Request("first", "sip", "nodeGroupsList: [' web ', sip]", "cycleSettings: {method: Drain, concurrency: 4}")
	trap.Await()
	if got := f.Requests()[0].Status.Replacements; len(got) != 4 {
		t.Errorf("%d nodes were begun", len(got))
	}
	trap.Open()
	f.Request("a-second", "web", "nodeNames: [web-1, WEB-3]", "validationOptions: {skipMissingNamedNodes: true}")
	f.AwaitRequest("a-second", v1.PhasePending, "waiting for request kube-system/first")
	f.Budget("call", 1)
	f.AwaitRequest("a-second", v1.PhaseSuccessful, "nodes replaced: 1")
	f.AwaitTidy(2, "sip-3", "sip-4", "web-4", "web-5")
	f.AwaitHolderCount(4)
}

func TestABlockedDrainStopsAtTheTimeout(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 1, sandbox.Fleet{})
	f.Start()
	before := f.AwaitHolderCount(1)
	f.Pod("call", "sip-1")
	f.Budget("call", 0)
	f.Request("r", "sip", "cycleSettings: {method: Drain, cyclingTimeout: 2s, labelsToRemove: [app]}")
	f.AwaitRequest("r", v1.PhaseFailed, "gave up after 2s: pod default/call cannot be evicted: The disruption budget call")
	f.AwaitEvent("r", "Warning", "Failed", "default/call")
	f.AwaitTidy(1, "sip-1")
	if f.AwaitHolders(before); !f.PodIsThere("call") || len(f.Cloud.History()) != 1 {
		t.Errorf("the pod is gone, or the address has moved: %+v", f.Cloud.History())
	}
}

func TestRemovingLabelsTakesNoPodOutOfItsBudget(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 1, sandbox.Fleet{StopTime: time.Hour})
	for _, name := range []string{"a", "b"} {
		f.Pod(name, "sip-1", func(p *corev1.Pod) { p.Labels["app"] = "call" })
	}
	f.Budget("call", 1)
	f.Start()
	f.Request("r", "sip", "cycleSettings: {method: Drain, labelsToRemove: [app]}")
	if f.AwaitRequest("r", v1.PhaseWaitingTermination, "pod default/b cannot be evicted"); f.PodIsThere("a") || !f.PodIsThere("b") {
		t.Error("want exactly one pod evicted")
	}
}

func TestABadReplacementCostsNoOldNode(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		boot       func(*corev1.Node, int)
		meddle     func(*fixture)
		spec, want string
	}{
		"never Ready": {boot: harness.NeverReady, want: "its replacement sip-3 is not Ready"},
		"vanishes": {boot: harness.NeverReady, want: "has left the group", meddle: func(f *fixture) {
			f.AwaitRequest("r", v1.PhaseScalingUp, "sip-3 is not Ready")
			f.Cloud.SetState(f.InstanceOf("sip-3").ID, simulator.Terminated)
		}},
		"is never launched": {want: "has launched no replacement"},
		"fails a check": {
			spec: "skipInitialHealthChecks: true\n  healthChecks: [{endpoint: 'http://{{.NodeIP}}:PORT/', regexMatch: Ready, waitPeriod: 2s}]", want: "does not match regexMatch",
			meddle: func(f *fixture) {
				f.AwaitRequest("r", v1.PhaseScalingUp, "fails the health check")
				f.Pod("stray", "sip-3")
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := harness.Rotating(t, 2, sandbox.Fleet{Boot: c.boot})
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "secret") }))
			defer server.Close()
			f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.LaunchFails = name == "is never launched" })
			f.Start("--cycle-boot-timeout=3s")
			before := f.AwaitHolderCount(2)
			f.Request("r", "sip", strings.Replace(c.spec, ":PORT", server.URL[strings.LastIndex(server.URL, ":"):], 1))
			if c.meddle != nil {
				c.meddle(f)
			}
			f.AwaitRequest("r", v1.PhaseFailed, c.want)
			f.AwaitTidy(2, "sip-1", "sip-2")
			if f.AwaitHolders(before); f.CallsOf(detachFromGroup) != 1 || len(f.Cloud.History()) != 2 || strings.Contains(fmt.Sprint(f.Requests()), "secret") {
				t.Errorf("a second node or an address was touched, or a reply was copied: %+v", f.Requests()[0].Status)
			}
		})
	}
}

func TestPreTerminationChecksComeBeforeTheMove(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 1, sandbox.Fleet{})
	var triggers atomic.Int32
	var drained atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			triggers.Add(1)
			w.WriteHeader(http.StatusAccepted)
		} else if !drained.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	f.Pool("handover: WhenLeaving")
	f.Start()
	before := f.AwaitHolderCount(1)
	f.Request("r", "sip", fmt.Sprintf("preTerminationChecks: [{triggerEndpoint: %[1]q, validStatusCodes: [202], healthCheck: {endpoint: %[1]q}}]", server.URL))
	f.AwaitRequest("r", v1.PhaseCordoningNode, "status 503")
	f.Unchanged(func() {})
	if f.AwaitHolders(before); !f.Node("sip-1").Spec.Unschedulable {
		t.Error("the node is not cordoned")
	}
	drained.Store(true)
	if f.AwaitRequest("r", v1.PhaseSuccessful, ""); triggers.Load() != 1 {
		t.Errorf("%d triggers", triggers.Load())
	}
}

func TestCycleNeedsOnlyItsOwnCRDAndRBAC(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), onlyFor(t, "cycle", "atlassian.com_cyclenoderequests.yaml")...))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	f.Fleet(sandbox.Fleet{})
	f.Group("sip", 1)
	f.Request("r", "sip")
	f.AwaitLog(f.Start("--controllers=cycle", "--dry-run"), "would replace a node")
	f.Start("--controllers=cycle")
	f.AwaitRequest("r", v1.PhaseSuccessful, "")
	f.AwaitTidy(1, "sip-2")
}

func TestALongUnreadyPodDoesNotStallADrain(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 1, sandbox.Fleet{})
	f.Start()
	before := f.AwaitHolderCount(1)
	f.Pod("call", "sip-1")
	f.Budget("call", 0)
	// Its budget counts no healthy pod, as when it crashes in a loop.
	_, err := f.Kube.PolicyV1().PodDisruptionBudgets("default").Patch(t.Context(), "call", types.MergePatchType, []byte(`{"status": {"currentHealthy": 0}}`), metav1.PatchOptions{}, "status")
	f.Must(err)
	f.Request("r", "sip", "cycleSettings: {method: Drain, deleteUnhealthyPodsAfter: 2s, moveAddress: AfterDrain}")
	f.AwaitRequest("r", v1.PhaseWaitingTermination, "cannot be evicted")
	f.AwaitHolders(before)

	pod, err := f.Kube.CoreV1().Pods("default").Get(t.Context(), "call", metav1.GetOptions{})
	f.Must(err)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}}
	_, err = f.Kube.CoreV1().Pods("default").UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	f.Must(err)
	f.AwaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 1")
	f.AwaitEvent("r", "Warning", "UnhealthyPodDeleted", "default/call")
	f.AwaitHolders(holding{"sip-2": before["sip-1"]})
}
