package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
)

// Fleet runs the kubelets of the groups' instances, which are labelled role=sip and claim an internal IP that is not their instance's.
func (f *Fixture) Fleet(fleet sandbox.Fleet) {
	boot := fleet.Boot
	fleet.Labels = map[string]string{"role": "sip"}
	fleet.Boot = func(node *corev1.Node, number int) {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "127.0.0.99"})
		if boot != nil {
			boot(node, number)
		}
	}
	f.TB.Cleanup(f.RunFleet(f.TB.Context(), fleet))
}

// Group adds a group that can neither grow nor shrink, on the latest version of a template of its name, and waits for its Nodes.
func (f *Fixture) Group(name string, size int) {
	f.TB.Helper()
	f.Cloud.SetTemplate(name, simulator.Template{Latest: 1, Default: 1})
	f.GroupAs(simulator.Group{Name: name, Min: size, Desired: size, Max: size, Launch: simulator.Launch{Template: name, Version: "$Latest"}})
}

// GroupAs adds a group, and waits for its Nodes.
func (f *Fixture) GroupAs(group simulator.Group) {
	f.TB.Helper()
	want := len(f.Nodes()) + group.Desired
	f.Cloud.AddGroup(group)
	f.Until("the group's Nodes are registered", func() bool { return len(f.Nodes()) == want })
}

// NodeGroup applies a NodeGroup for the group of the same name, with further lines of spec.
func (f *Fixture) NodeGroup(name string, spec ...string) {
	f.TB.Helper()
	f.applyRotation("NodeGroup", "{name: "+name+"}", append(spec, "nodeGroupName: "+name, "nodeSelector: {}"))
}

// Request applies a request for a group's nodes, with further lines of spec.
func (f *Fixture) Request(name, group string, spec ...string) {
	f.TB.Helper()
	f.applyRotation("CycleNodeRequest", "{name: "+name+", namespace: kube-system}", append(spec, "nodeGroupName: "+group, "selector: {matchLabels: {role: sip}}"))
}

func (f *Fixture) applyRotation(kind, metadata string, spec []string) {
	f.TB.Helper()
	if !slices.ContainsFunc(spec, func(line string) bool { return strings.HasPrefix(line, "cycleSettings") }) {
		spec = append(spec, "cycleSettings: {method: Drain, concurrency: 1}")
	}
	f.Must(f.Apply(f.TB.Context(), fmt.Appendf(nil, "apiVersion: atlassian.com/v1\nkind: %s\nmetadata: %s\nspec:\n  %s\n", kind, metadata, strings.Join(spec, "\n  "))))
}

// Requests returns the requests in kube-system.
func (f *Fixture) Requests() []v1.CycleNodeRequest {
	f.TB.Helper()
	list, err := f.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).List(f.TB.Context(), metav1.ListOptions{})
	f.Must(err)
	return list.Items
}

// DeleteRequest deletes a request, and waits for nothing.
func (f *Fixture) DeleteRequest(name string) {
	f.TB.Helper()
	f.Must(f.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Delete(f.TB.Context(), name, metav1.DeleteOptions{}))
}

// RequestIs checks that a request has the phase, and the text in its message.
func (f *Fixture) RequestIs(name string, phase v1.Phase, text string) error {
	request, err := f.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Get(f.TB.Context(), name, metav1.GetOptions{})
	if err != nil || (request.Status.Phase == phase && strings.Contains(request.Status.Message, text)) {
		return err
	}
	if request.Status.Phase.Finished() {
		return fmt.Errorf("waiting for %s %q %w: %+v", phase, text, sandbox.ErrHopeless, request.Status)
	}
	return fmt.Errorf("request %s is not %s with %q: %+v", name, phase, text, request.Status)
}

// AwaitRequest waits until RequestIs holds.
func (f *Fixture) AwaitRequest(name string, phase v1.Phase, text string) {
	f.TB.Helper()
	f.Eventually(func() error { return f.RequestIs(name, phase, text) })
}

// AwaitNodeGroup waits until a NodeGroup's condition has the reason, and returns its status.
func (f *Fixture) AwaitNodeGroup(name, reason string) (status v1.NodeGroupStatus) {
	f.TB.Helper()
	f.Eventually(func() error {
		group, err := f.Mooring.AtlassianV1().NodeGroups().Get(f.TB.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		status = group.Status
		if c := meta.FindStatusCondition(status.Conditions, v1.ConditionUpToDate); c == nil || c.Reason != reason || status.ObservedGeneration != group.Generation {
			return fmt.Errorf("NodeGroup %s is not %s: %+v", name, reason, status)
		}
		return nil
	})
	return status
}

// Tidy checks that the groups have the size and the maximum that Group gave them,
// that no other instance is running, and that no Node has a mark of a request's.
func (f *Fixture) Tidy(size int) error {
	groups, members := f.Cloud.Groups(), map[string]bool{}
	for _, group := range groups {
		for _, member := range group.Members {
			members[member.ID] = true
		}
	}
	// A leak comes first, since it would also explain a wrong size.
	for _, instance := range f.Cloud.Instances() {
		if instance.State != simulator.Terminated && !members[instance.ID] {
			return fmt.Errorf("instance %s is leaked", instance.ID)
		}
	}
	for _, group := range groups {
		if group.Desired != size || group.Max != size || len(group.Members) != size {
			return fmt.Errorf("a group of %d is left as %+v", size, group)
		}
	}
	nodes := f.Nodes()
	for _, node := range nodes {
		if marks := fmt.Sprint(node.Annotations); node.Spec.Unschedulable || strings.Contains(marks, "-by:") || strings.Contains(marks, "scale-down-disabled:true") {
			return fmt.Errorf("node %s is left with %s, and cordoned: %t", node.Name, marks, node.Spec.Unschedulable)
		}
	}
	if len(nodes) != len(members) {
		return fmt.Errorf("%d Nodes for %d instances", len(nodes), len(members))
	}
	return nil
}

// AwaitNodes waits until exactly these Nodes exist.
func (f *Fixture) AwaitNodes(want ...string) {
	f.TB.Helper()
	f.Eventually(func() error {
		var got []string
		for _, node := range f.Nodes() {
			got = append(got, node.Name)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the Nodes are %v, not %v", got, want)
		}
		return nil
	})
}

// Pod starts a Ready pod labelled app=NAME in the namespace default, unless edit changes that.
func (f *Fixture) Pod(name, node string, edit ...func(*corev1.Pod)) {
	f.TB.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default", Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "example"}}},
	}
	for _, edit := range edit {
		edit(pod)
	}
	pod, err := f.Kube.CoreV1().Pods(pod.Namespace).Create(f.TB.Context(), pod, metav1.CreateOptions{})
	f.Must(err)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	_, err = f.Kube.CoreV1().Pods(pod.Namespace).UpdateStatus(f.TB.Context(), pod, metav1.UpdateOptions{})
	f.Must(err)
}

// Budget sets how many evictions a PodDisruptionBudget for app=NAME allows, as its controller would.
func (f *Fixture) Budget(name string, allowed int32) {
	f.TB.Helper()
	f.Must(f.Apply(f.TB.Context(), fmt.Appendf(nil, `apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %[1]s, namespace: default}
spec: {minAvailable: 1, selector: {matchLabels: {app: %[1]s}}}`, name)))
	client := f.Kube.PolicyV1().PodDisruptionBudgets("default")
	budget, err := client.Get(f.TB.Context(), name, metav1.GetOptions{})
	f.Must(err)
	budget.Status.ObservedGeneration, budget.Status.DisruptionsAllowed = budget.Generation, allowed
	budget.Status.DesiredHealthy, budget.Status.CurrentHealthy, budget.Status.ExpectedPods = 1, 1+allowed, 1+allowed
	_, err = client.UpdateStatus(f.TB.Context(), budget, metav1.UpdateOptions{})
	f.Must(err)
}

// AwaitTidy waits until these are the nodes, and Tidy holds.
func (f *Fixture) AwaitTidy(size int, nodes ...string) {
	f.TB.Helper()
	f.AwaitNodes(nodes...)
	f.Eventually(func() error { return f.Tidy(size) })
}

// PodIsThere reports whether the pod exists, and is not being deleted.
func (f *Fixture) PodIsThere(name string) bool {
	pod, err := f.Kube.CoreV1().Pods("default").Get(f.TB.Context(), name, metav1.GetOptions{})
	return err == nil && pod.DeletionTimestamp == nil
}

// NeverReady is a Fleet's Boot under which no node after the second gets Ready.
func NeverReady(node *corev1.Node, number int) {
	if number > 2 {
		node.Status.Conditions = nil
	}
}

// Rotating returns a cluster with the group "sip", and a pool with one address for each node. Mooring is not running yet.
func Rotating(t *testing.T, size int, fleet sandbox.Fleet) *Fixture {
	f := New(t, simulator.AWS)
	f.Env = append(f.Env, "MOORING_CONTROLLERS=address,cycle")
	f.Fleet(fleet)
	f.Group("sip", size)
	f.Reserve(size)
	f.Pool()
	return f
}
