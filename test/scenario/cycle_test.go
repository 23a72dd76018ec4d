package scenario

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const (
	describeGroups  = "autoscaling:DescribeAutoScalingGroups"
	detachFromGroup = "autoscaling:DetachInstances"
	attachToGroup   = "autoscaling:AttachInstances"
	shrinkGroup     = "autoscaling:TerminateInstanceInAutoScalingGroup"
)

func TestRequestsThatCannotWorkChangeNothing(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.Rotating(t, 1, sandbox.Fleet{})
		f.GroupAs(simulator.Group{Name: "weighted", Desired: 1, Max: 1, Weight: "4", Overrides: []simulator.Launch{{InstanceType: "large"}}})
		f.Start("--controllers=cycle")
		f.Must(f.Apply(t.Context(), []byte(`{"apiVersion": "atlassian.com/v1", "kind": "CycleNodeRequest", "metadata": {"name": "tenant", "namespace": "default"},
		"spec": {"nodeGroupName": "sip", "selector": {}, "cycleSettings": {"method": "Drain"}}}`)))
		for i, c := range []struct{ group, spec, want string }{
			{"absent", "", `no Auto Scaling group "absent"`},
			{"weighted", "", "weighted capacity"},
			{"sip", "nodeNames: [weighted-1]", `no node "weighted-1"`},
			{"sip", `healthChecks: [{endpoint: 'http://{{ env "X" }}/'}]`, "no placeholder but"},
			{"sip", "healthChecks: [{endpoint: 'http://127.0.0.1/', regexMatch: '('}]", "regexMatch"},
			{"sip", "healthChecks: [{endpoint: 'https://127.0.0.1/', tls: {rootCA: AWS_SECRET_ACCESS_KEY}}]", "tls.rootCA must name"},
			{"sip", "cycleSettings: {method: Drain, cyclingTimeout: 0s}", "cyclingTimeout"},
		} {
			f.Request(fmt.Sprint("r", i), c.group, c.spec)
			f.AwaitRequest(fmt.Sprint("r", i), v1.PhaseFailed, c.want)
		}
		f.Ready("sip-1", false)
		f.Request("unready", "sip")
		f.AwaitRequest("unready", v1.PhaseFailed, "node sip-1 is not Ready; skipInitialHealthChecks")
		if f.Calls(func(c simulator.Call) bool { return c.Mutates && c.Action != f.Actions().Attach }) != 0 {
			t.Errorf("calls: %+v", f.Cloud.Calls())
		}
		f.Request("anyway", "sip", "skipInitialHealthChecks: true")
		f.AwaitRequest("anyway", v1.PhaseSuccessful, "nodes replaced: 1")
	})
}

func TestAnOutageOfAutoScalingFailsNoRequest(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f, _ := draining(t)
		f.Cloud.Inject(simulator.Fault{Action: describeGroups, Effect: simulator.Throttle, Times: 20})
		f.Must(f.Kube.CoreV1().Pods("default").Delete(t.Context(), "slow", *metav1.NewDeleteOptions(0)))
		f.AwaitRequest("r", v1.PhaseSuccessful, "")
	})
}

func TestARequestEndsIfItsGroupGoes(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.Rotating(t, 2, sandbox.Fleet{})
		f.Start("--cycle-boot-timeout=3s")
		trap := f.TrapAfter(simulator.Fault{Action: "ec2:TerminateInstances"})
		f.Request("r", "sip")
		trap.Await()
		f.Cloud.Inject(simulator.Fault{Action: describeGroups, Effect: simulator.Empty})
		trap.Open()
		f.AwaitRequest("r", v1.PhaseFailed, "is not listed")
		f.AwaitTidy(2, "sip-2", "sip-3")
	})
}

func TestHealingAGroupThatOthersResize(t *testing.T) {
	t.Parallel()
	for action, desired := range map[string]int{attachToGroup: 3, shrinkGroup: 2} {
		t.Run(action, func(t *testing.T) {
			harness.Bubble(t, func(t *testing.T) {
				f := harness.Rotating(t, 2, sandbox.Fleet{Boot: harness.NeverReady})
				f.Start("--cycle-boot-timeout=2s")
				trap := f.TrapBefore(simulator.Fault{Action: action, Effect: simulator.Throttle})
				f.Request("r", "sip")
				trap.Await()
				f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Desired = desired })
				trap.Open()
				f.AwaitRequest("r", v1.PhaseFailed, "")
				f.Until("each member has its Node, and no other", func() bool { return len(f.Nodes()) == desired && len(f.Cloud.Groups()[0].Members) == desired })
			})
		})
	}
}

// draining returns once the address is on sip-2, and a pod keeps sip-1 from going.
func draining(t *testing.T, args ...string) (f *fixture, ip string) {
	f = harness.Rotating(t, 1, sandbox.Fleet{StopTime: time.Hour})
	f.Start(args...)
	ip = f.AwaitHolderCount(1)["sip-1"]
	f.Pod("slow", "sip-1", func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	f.Request("r", "sip", "cycleSettings: {method: Drain, moveAddress: BeforeDrain}")
	f.AwaitRequest("r", v1.PhaseWaitingTermination, "waiting for pod default/slow to end")
	f.AwaitHolders(holding{"sip-2": ip})
	return f, ip
}

func TestAMoveIsUndoneIfTheReplacementFails(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f, ip := draining(t)
		f.Ready("sip-2", false)
		f.AwaitRequest("r", v1.PhaseFailed, "sip-2 is not Ready")
		f.AwaitHolders(holding{"sip-1": ip})
		f.AwaitTidy(1, "sip-1")
	})
}

func TestDeletingARequestKeepsAHealthyHolder(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f, ip := draining(t)
		f.DeleteRequest("r")
		f.Until("the request is gone", func() bool { return len(f.Requests()) == 0 })
		f.AwaitEvent("r", "Warning", "Failed", "holds "+ip+", so group sip keeps it")
		f.AwaitHolders(holding{"sip-2": ip})
		f.AwaitTidy(2, "sip-1", "sip-2")
	})
}

func TestARefusedMoveCostsNoOldNode(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.Rotating(t, 1, sandbox.Fleet{Boot: func(node *corev1.Node, number int) {
			if number > 1 {
				delete(node.Labels, "role")
			}
		}})
		f.Start()
		before := f.AwaitHolderCount(1)
		f.Request("r", "sip")
		f.AwaitRequest("r", v1.PhaseFailed, "there is no such node among those that pool sip selects")
		f.AwaitTidy(1, "sip-1")
		f.AwaitHolders(before)
	})
}

func TestWaitMovesTheAddressAfterThePodsHaveLeft(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		// No kubelet ever confirms that a pod has stopped.
		f := harness.Rotating(t, 1, sandbox.Fleet{StopTime: time.Hour})
		f.Start()
		ip := f.AwaitHolderCount(1)["sip-1"]
		keep := func(p *corev1.Pod) { p.Annotations = map[string]string{"cyclops.atlassian.com/do-not-disrupt": "true"} }
		f.Pod("call", "sip-1", keep)
		f.Pod("agent", "sip-1", keep)
		f.Pod("web", "sip-1", func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
		f.Request("r", "sip", "cycleSettings: {method: Wait, ignorePodsLabels: {app: [agent]}, labelsToRemove: [app]}")
		f.AwaitRequest("r", v1.PhaseWaitingTermination, "waiting for pod default/call to end")
		f.Unchanged(func() {})
		f.Must(f.Kube.CoreV1().Pods("default").Delete(t.Context(), "call", *metav1.NewDeleteOptions(0)))
		f.AwaitRequest("r", v1.PhaseSuccessful, "")
		f.AwaitHolders(holding{"sip-2": ip})
		web, err := f.Kube.CoreV1().Pods("default").Get(t.Context(), "web", metav1.GetOptions{})
		if f.Must(err); len(web.Labels) > 0 || web.DeletionTimestamp == nil || !f.PodIsThere("agent") {
			t.Errorf("web is left as %+v, or the ignored pod was evicted", web.ObjectMeta)
		}
	})
}
