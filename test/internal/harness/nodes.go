package harness

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
)

// Join adds Ready nodes labelled role=sip.
func (f *Fixture) Join(names ...string) {
	f.TB.Helper()
	for _, name := range names {
		f.JoinAs(sandbox.NodeSpec{Name: name})
	}
}

// JoinAs adds a node; one without labels gets role=sip.
func (f *Fixture) JoinAs(spec sandbox.NodeSpec) simulator.Instance {
	f.TB.Helper()
	if spec.Labels == nil {
		spec.Labels = map[string]string{"role": "sip"}
	}
	instance, err := f.AddNode(f.TB.Context(), spec)
	f.Must(err)
	return instance
}

// Node returns a Node.
func (f *Fixture) Node(name string) *corev1.Node {
	f.TB.Helper()
	node, err := f.Kube.CoreV1().Nodes().Get(f.TB.Context(), name, metav1.GetOptions{})
	f.Must(err)
	return node
}

// Nodes returns every Node.
func (f *Fixture) Nodes() []corev1.Node {
	f.TB.Helper()
	list, err := f.Kube.CoreV1().Nodes().List(f.TB.Context(), metav1.ListOptions{})
	f.Must(err)
	return list.Items
}

// Edit changes a Node.
func (f *Fixture) Edit(name string, edit func(*corev1.Node)) {
	f.TB.Helper()
	f.Must(f.EditNode(f.TB.Context(), name, edit))
}

// Label sets a Node's label; an empty value removes it.
func (f *Fixture) Label(name, key, value string) {
	f.TB.Helper()
	f.Edit(name, func(node *corev1.Node) {
		if node.Labels[key] = value; value == "" {
			delete(node.Labels, key)
		}
	})
}

// Cordon marks a Node unschedulable.
func (f *Fixture) Cordon(name string) {
	f.TB.Helper()
	f.Edit(name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
}

// Ready sets a Node's readiness.
func (f *Fixture) Ready(name string, ready bool) {
	f.TB.Helper()
	f.Must(f.SetReady(f.TB.Context(), name, ready))
}

// End terminates a node's instance and deletes the Node.
func (f *Fixture) End(name string) {
	f.TB.Helper()
	f.Must(f.EndNode(f.TB.Context(), name))
}

// DeleteNode deletes a Node, and leaves its instance running.
func (f *Fixture) DeleteNode(name string) {
	f.TB.Helper()
	f.Must(f.Kube.CoreV1().Nodes().Delete(f.TB.Context(), name, metav1.DeleteOptions{}))
}

// AwaitLabel waits until a Node's label has the value; an empty one means absent.
func (f *Fixture) AwaitLabel(name, key, want string) {
	f.TB.Helper()
	f.Eventually(func() error {
		if got := f.Node(name).Labels[key]; got != want {
			return fmt.Errorf("node %s has %s=%q, not %q", name, key, got, want)
		}
		return nil
	})
}

// AwaitTaints waits until a Node has exactly these taint keys.
func (f *Fixture) AwaitTaints(name string, want ...string) {
	f.TB.Helper()
	slices.Sort(want)
	f.Eventually(func() error {
		var got []string
		for _, taint := range f.Node(name).Spec.Taints {
			got = append(got, taint.Key)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("node %s has the taints %q, not %q", name, got, want)
		}
		return nil
	})
}
