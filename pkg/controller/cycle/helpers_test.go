package cycle_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/virtual"
)

func TestMain(m *testing.M) { virtual.Main(m) }

const (
	controllers = "--controllers=address,cycle"

	describeGroups  = "autoscaling:DescribeAutoScalingGroups"
	detachFromGroup = "autoscaling:DetachInstances"
	attachToGroup   = "autoscaling:AttachInstances"
	shrinkGroup     = "autoscaling:TerminateInstanceInAutoScalingGroup"
	terminate       = "ec2:TerminateInstances"
)

type holding = virtual.Holding

// fixture is a cluster with the group "sip", whose nodes each hold an address.
type fixture struct {
	*virtual.Cluster
	// before is who held which address at the start.
	before holding
}

func run(t *testing.T, size int, boot func(*corev1.Node, int), test func(*testing.T, fixture)) {
	t.Helper()
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		c.AddGroup("sip", size, boot)
		c.Reserve(size)
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.Start(controllers)
		f := fixture{c, holding{}}
		c.Until(time.Minute, "each node holds an address", func() bool {
			for _, node := range c.Nodes() {
				if ip, err := netip.ParseAddr(node.Labels[v1alpha1.AddressLabel]); err == nil {
					f.before[node.Name] = ip
				}
			}
			return len(f.before) == size
		})
		test(t, f)
	})
}

// neverReadyAfter lets only the first nodes become Ready.
func neverReadyAfter(count int) func(*corev1.Node, int) {
	return func(node *corev1.Node, number int) {
		if number > count {
			node.Status.Conditions = nil
		}
	}
}

// awaitRequest waits until the request has the phase, and a message that contains the text.
func (f fixture) awaitRequest(name string, phase v1.Phase, text string) {
	f.T.Helper()
	f.Eventually(time.Hour, func() error {
		if status := f.Request(name).Status; status.Phase != phase || !strings.Contains(status.Message, text) {
			return fmt.Errorf("request %s is %s (%s), want %s (%s)", name, status.Phase, status.Message, phase, text)
		}
		return nil
	})
}

func (f fixture) deleteRequest() {
	f.T.Helper()
	f.Must(f.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Delete(f.T.Context(), "r", metav1.DeleteOptions{}))
	f.Until(time.Hour, "the request is gone", func() bool { return f.Request("r") == nil })
}

// statuses returns every status that any request has had, oldest first.
func (f fixture) statuses() (statuses []v1.CycleNodeRequestStatus) {
	for _, change := range f.API.Changes("cyclenoderequests") {
		if request, ok := change.Object.(*v1.CycleNodeRequest); ok {
			statuses = append(statuses, request.Status)
		}
	}
	return statuses
}

// wantSteps checks all steps that were recorded for the first node.
func (f fixture) wantSteps(want string) {
	const node = "sip-1"
	f.T.Helper()
	var steps []string
	for _, status := range f.statuses() {
		for _, r := range status.Replacements {
			if r.Name == node {
				steps = append(steps, string(r.Step))
			}
		}
	}
	if got := strings.Join(slices.Compact(steps), " "); got != want {
		f.T.Errorf("the steps of %s were\n%s, want\n%s", node, got, want)
	}
}

// wantMessages checks that status messages with these endings were shown, in this order.
func (f fixture) wantMessages(endings ...string) {
	f.T.Helper()
	var messages []string
	for _, status := range f.statuses() {
		if messages = append(messages, status.Message); len(endings) > 0 && strings.HasSuffix(status.Message, endings[0]) {
			endings = endings[1:]
		}
	}
	if len(endings) > 0 {
		f.T.Errorf("no message ends in %q at its place among:\n%s", endings[0], strings.Join(slices.Compact(messages), "\n"))
	}
}

func (f fixture) wantCalls(action string, want int) {
	f.T.Helper()
	if got := len(slices.DeleteFunc(f.Cloud.Calls(), func(call simulator.Call) bool { return call.Action != action })); got != want {
		f.T.Errorf("%d calls of %s, want %d", got, action, want)
	}
}

// wantClean checks that exactly these nodes are left, that the group and the running
// instances match them, and that no node is still cordoned or annotated by a request.
func (f fixture) wantClean(nodes ...string) {
	f.T.Helper()
	var names []string
	for _, node := range f.Nodes() {
		names = append(names, node.Name)
		if annotations := fmt.Sprint(node.Annotations); node.Spec.Unschedulable || strings.Contains(annotations, "-by:") || strings.Contains(annotations, "scale-down-disabled") {
			f.T.Errorf("node %s is left with %s, and cordoned: %t", node.Name, annotations, node.Spec.Unschedulable)
		}
	}
	if !slices.Equal(names, nodes) {
		f.T.Errorf("the nodes are %v, want %v", names, nodes)
	}
	running := slices.DeleteFunc(f.Cloud.Instances(), func(i simulator.Instance) bool { return i.State == simulator.Terminated })
	if group, size := f.Cloud.Groups()[0], len(nodes); group.Desired != size || group.Max != size || len(group.Members) != size || len(running) != size {
		f.T.Errorf("want %d instances, but %d run and the group is %+v", size, len(running), group)
	}
}

// addPod creates a running pod. The edits can change it first.
func (f fixture) addPod(name, node string, edits ...func(*corev1.Pod)) {
	f.T.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	for _, edit := range edits {
		edit(pod)
	}
	_, err := f.Kube.CoreV1().Pods("default").Create(f.T.Context(), pod, metav1.CreateOptions{})
	f.Must(err)
}

func (f fixture) podCount() int { return len(memapi.Objects[*corev1.Pod](f.API, "pods")) }

func doNotDisrupt(pod *corev1.Pod) {
	pod.Annotations = map[string]string{"cyclops.atlassian.com/do-not-disrupt": "true"}
}

func moveFirst(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.MoveAddress = v1.MoveBeforeDrain }

func methodWait(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.Method = v1.MethodWait }

// blockAfterTheMove starts the request "r" for a group of one. It returns once sip-2
// has the address, and a pod keeps sip-1 from being terminated.
func (f fixture) blockAfterTheMove() netip.Addr {
	f.T.Helper()
	f.Cloud.Inject(simulator.Fault{Action: "ec2:AssociateAddress", Times: 1, Before: func() { f.addPod("call", "sip-1", doNotDisrupt) }})
	f.CreateRequest("r", "sip", methodWait, moveFirst)
	f.awaitRequest("r", v1.PhaseWaitingTermination, "sip-1: waiting for pod default/call to end")
	f.AwaitHolders(time.Minute, holding{"sip-2": f.before["sip-1"]})
	return f.before["sip-1"]
}

// injectOnce lets the cloud apply the next call of the action. Then the fault
// is either a "lost reply", or a "killed leader" that a standby takes over from.
func (f fixture) injectOnce(action, fault string) {
	if fault == "lost reply" {
		f.Cloud.Inject(simulator.Fault{Action: action, Times: 1, Effect: simulator.LoseReply})
		return
	}
	leader := f.Leader()
	f.Start(controllers)
	f.Cloud.Inject(simulator.Fault{Action: action, Times: 1, After: leader.Kill})
}
