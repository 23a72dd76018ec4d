package harness

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/deploy"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
)

// NoAddress is the taint of the SIP example.
const NoAddress = "example.com/no-ip"

// Example is one of the shipped examples with pods. Its nodes' role and its addresses' tag are the pool's name.
type Example struct {
	File, Pool, Namespace string
	Taints                []string
}

// The examples.
var (
	SIP  = Example{"pods-sip.yaml", "sip", "voice", []string{NoAddress}}
	Mail = Example{"pods-mail.yaml", "senders", "mail", nil}
)

// Workload is an example that runs under the real scheduler and controller manager.
type Workload struct {
	*Fixture
	*sandbox.Kubelets
	Example
}

// RunPods starts them on a control plane that no other test will use.
func (f *Fixture) RunPods(example Example, timing sandbox.PodTiming) *Workload {
	f.TB.Helper()
	f.Must(f.GrantPods(f.TB.Context(), example.Namespace))
	kubelets, err := f.Cluster.RunPods(f.TB.Context(), timing)
	f.Must(err)
	f.TB.Cleanup(kubelets.Stop)
	return &Workload{f, kubelets, example}
}

// Manifests returns the example's documents, the pool first, with pairs of texts replaced.
func (w *Workload) Manifests(replace ...string) []string {
	w.TB.Helper()
	text, err := deploy.Files.ReadFile("examples/" + w.File)
	w.Must(err)
	for pair := range slices.Chunk(replace, 2) {
		if !strings.Contains(string(text), pair[0]) {
			w.TB.Fatalf("%s has no %q", w.File, pair[0])
		}
	}
	return strings.Split(strings.NewReplacer(replace...).Replace(string(text)), "---\n")
}

// AsDeployment has Manifests turn the SIP example's DaemonSet into a Deployment with a disruption budget.
func AsDeployment(replicas int) []string {
	const budget = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: sip, namespace: voice}\nspec: {maxUnavailable: 1, selector: {matchLabels: {app: sip}}}\n---\n"
	return []string{
		"apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: sip, namespace: voice}\nspec:",
		fmt.Sprintf("%sapiVersion: apps/v1\nkind: Deployment\nmetadata: {name: sip, namespace: voice}\nspec:\n  replicas: %d", budget, replicas),
	}
}

// Deploy applies documents.
func (w *Workload) Deploy(documents []string) {
	w.TB.Helper()
	w.Must(w.Apply(w.TB.Context(), []byte(strings.Join(documents, "---\n"))))
}

// AddAddresses reserves addresses for the example's pool.
func (w *Workload) AddAddresses(count int) {
	for range count {
		w.ReserveAs(simulator.Address{Tags: map[string]string{"pool": w.Example.Pool}})
	}
}

// AddNodes adds nodes for the example, and returns their names.
func (w *Workload) AddNodes(prefix string, count int) (names []string) {
	w.TB.Helper()
	for i := range count {
		names = append(names, fmt.Sprint(prefix, "-", i))
		w.JoinAs(sandbox.NodeSpec{Name: names[i], Labels: map[string]string{"role": w.Example.Pool}, Taints: w.Taints})
	}
	return names
}

// AwaitServing waits until that many pods serve, none of them on the given nodes, and returns their addresses by pod.
func (w *Workload) AwaitServing(count int, notOn ...string) (serving map[string]string) {
	w.TB.Helper()
	w.Eventually(func() error {
		if serving = w.Serving(); len(serving) != count {
			return fmt.Errorf("serving are %v", serving)
		}
		for _, pod := range w.Pods() {
			if _, serves := serving[pod.Name]; serves && slices.Contains(notOn, pod.Spec.NodeName) {
				return fmt.Errorf("pod %s still serves on node %s", pod.Name, pod.Spec.NodeName)
			}
		}
		return nil
	})
	return serving
}

// Pods returns the pods in the example's namespace.
func (w *Workload) Pods() []corev1.Pod {
	w.TB.Helper()
	pods, err := w.Kube.CoreV1().Pods(w.Namespace).List(w.TB.Context(), metav1.ListOptions{})
	w.Must(err)
	return pods.Items
}

// UpdateNodeGroup replaces nodes as an EKS managed node group does. It launches two, cordons all the old ones, and then
// drains and ends each in turn, with a pause in between, after which the group launches the next.
func (w *Workload) UpdateNodeGroup(old []string, pause time.Duration) {
	w.TB.Helper()
	w.AddNodes("surge", 2)
	for _, name := range old {
		w.Cordon(name)
	}
	for i, name := range old {
		w.Must(w.Drain(w.TB.Context(), name, w.Patience))
		time.Sleep(pause)
		if w.End(name); i+2 < len(old) {
			w.AddNodes("for-"+name, 1)
		}
	}
}

// SameAddresses reports whether two sets of pods have the same addresses, under whatever names.
func SameAddresses(a, b map[string]string) bool {
	return slices.Equal(slices.Sorted(maps.Values(a)), slices.Sorted(maps.Values(b)))
}
