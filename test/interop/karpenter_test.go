//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const bootTime = 15 * time.Second

// fleet is a NodePool. Its consolidation is Karpenter's default.
type fleet struct {
	version, expireAfter string
	budget               int
	// static, if set, is how many nodes Karpenter keeps, with or without pods.
	static int
}

// The arguments are the role, the startup taints, the version, expireAfter, the budget and further lines of the spec.
const nodePool = `
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: default}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: fleet}
spec:
  template:
    metadata:
      labels: {role: %s, version: %[3]s}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: [{key: kubernetes.io/os, operator: In, values: [linux]}]
      startupTaints: [%[2]s]
      expireAfter: %[4]s
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: "%[5]d"}]
  %[6]s
`

func TestKarpenter(t *testing.T) {
	build := exec.CommandContext(t.Context(), "go", "-C", "karpenter", "build", "-o", harness.Program("karpenter"))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, s := range map[string]setup{
		"AddressFollowsPod": {harness.Mail, nil, 5 * time.Second},
		"PodFollowsAddress": {harness.SIP, deployment("WhenEvicted"), 5 * time.Second},
	} {
		t.Run("drift/"+name, func(t *testing.T) {
			w := s.start(t)
			apply := startKarpenter(t, w)
			apply(fleet{version: "v1", expireAfter: "Never", budget: 1})
			s.measure(t, w, func([]string) { apply(fleet{version: "v2", expireAfter: "Never", budget: 1}) })
		})
		t.Run("drift with a spare/"+name, func(t *testing.T) {
			w := s.start(t)
			apply := startKarpenter(t, w)
			apply(fleet{version: "v1", expireAfter: "Never", budget: 1, static: replicas + 1})
			w.AwaitServing(replicas)
			checkSpareStays(t, w)
			s.measure(t, w, func([]string) { apply(fleet{version: "v2", expireAfter: "Never", budget: 1, static: replicas + 1}) })
			w.Until("there is a spare again", func() bool { return len(w.Nodes()) > replicas })
		})
		t.Run("expiry/"+name, func(t *testing.T) {
			// Karpenter launches nothing beforehand, so a pod may wait for its node to boot.
			s := setup{s.example, s.replace, s.most + bootTime}
			w := s.start(t)
			apply := startKarpenter(t, w)
			// A budget of none stops drift, and not expiry.
			apply(fleet{version: "v1", expireAfter: "70s"})
			s.measure(t, w, func([]string) { apply(fleet{version: "v1", expireAfter: "Never"}) })
		})
	}
}

// checkSpareStays waits for longer than Karpenter takes to remove an empty node.
func checkSpareStays(t *testing.T, w *harness.Workload) {
	w.Until("the spare has joined", func() bool { return len(w.Nodes()) == replicas+1 })
	before := w.Nodes()
	time.Sleep(time.Minute)
	stays := func(a, b corev1.Node) bool { return a.UID == b.UID && b.DeletionTimestamp == nil }
	if !slices.EqualFunc(before, w.Nodes(), stays) {
		t.Error("Karpenter has removed or replaced a node")
	}
}

// startKarpenter returns the function that applies its NodePool.
func startKarpenter(t *testing.T, w *harness.Workload) func(fleet) {
	module, err := exec.CommandContext(t.Context(), "go", "-C", "karpenter", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/karpenter").Output()
	w.Must(err)
	// NodeClaims, NodePools and the node class. The other CRDs are for features that are off.
	crds, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "*", "apis", "crds", "karpenter.*_*node[cp]*.yaml"))
	w.Must(err)
	for _, path := range crds {
		crd, err := os.ReadFile(path)
		w.Must(err)
		w.Must(w.Apply(t.Context(), crd))
	}
	server := httptest.NewServer(&instances{Workload: w, running: map[string]*corev1.Node{}})
	t.Cleanup(server.Close)
	args := []string{"--disable-leader-election", "--feature-gates=StaticCapacity=true"}
	for _, flag := range []string{"--metrics-port=", "--health-probe-port="} {
		address, err := sandbox.FreeAddress()
		w.Must(err)
		_, port, _ := net.SplitHostPort(address)
		args = append(args, flag+port)
	}
	process, err := sandbox.StartProcess(harness.Program("karpenter"), args, []string{"KUBECONFIG=" + w.Kubeconfig, "INSTANCES_URL=" + server.URL}, filepath.Join(t.TempDir(), "log"))
	w.Must(err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Log(process.Log())
		}
	})
	var taints []string
	for _, key := range w.Taints {
		taints = append(taints, "{key: "+key+", effect: NoSchedule}")
	}
	return func(f fleet) {
		static := ""
		if f.static > 0 {
			static = fmt.Sprint("replicas: ", f.static)
		}
		w.Deploy([]string{fmt.Sprintf(nodePool, w.Example.Pool, strings.Join(taints, ", "), f.version, f.expireAfter, f.budget, static)})
	}
}

// instances is the cloud as Karpenter's provider sees it. It also registers each instance's Node, once that has booted.
type instances struct {
	*harness.Workload
	mu      sync.Mutex
	running map[string]*corev1.Node
}

func (in *instances) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked corev1.Node
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	var answer []*corev1.Node
	switch r.Method {
	case http.MethodPost:
		if in.running[asked.Name] == nil {
			in.launch(&asked)
		}
		answer = append(answer, in.running[asked.Name])
	case http.MethodDelete:
		in.Cloud.SetState(in.InstanceOf(asked.Name).ID, simulator.Terminated)
		delete(in.running, asked.Name)
	default:
		answer = slices.Collect(maps.Values(in.running))
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (in *instances) launch(asked *corev1.Node) {
	spec := sandbox.NodeSpec{Name: asked.Name, Labels: asked.Labels}
	node := in.NewNode(spec, in.Launch(spec))
	node.Spec.Taints, in.running[node.Name] = asked.Spec.Taints, node
	// Karpenter replaces a node that fails to register.
	time.AfterFunc(bootTime, func() { _ = in.Register(context.Background(), node.DeepCopy()) })
}
