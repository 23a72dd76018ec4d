// Package harness gives a test or a benchmark a cluster of its own, with the
// real programs, and the words to describe what happens in it.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/sandbox"
)

// The tests' own process runs etcd, which go test -race would slow down as well.
var racePrograms = flag.Bool("race-programs", false, "build Mooring's programs with the race detector")

// quickExit spares a program with the race detector a second's sleep.
const quickExit = "GORACE=atexit_sleep_ms=0"

var (
	workDir string

	planesMu   sync.Mutex
	idlePlanes []*sandbox.ControlPlane
)

// Main builds the programs, and runs the tests.
func Main(m *testing.M) {
	flag.Parse()
	klog.SetLogger(logr.Discard())
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	for _, plane := range idlePlanes {
		plane.Stop()
	}
	_ = os.RemoveAll(workDir)
	os.Exit(code)
}

func build() (err error) {
	if workDir, err = os.MkdirTemp("", "mooring-test-"); err != nil {
		return err
	}
	args := append(BuildArgs(workDir), fmt.Sprint("-race=", *racePrograms), "mooring.dev/mooring/cmd/...")
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, output)
	}
	return nil
}

// BuildArgs begin a go command that builds as the Makefile does, which is what benchmarks must measure.
func BuildArgs(output string) []string {
	return []string{"build", "-ldflags=-s -w", "-tags=grpcnotrace,kustomize_disable_go_plugin_support", "-o", output}
}

// Program is the path of one of Mooring's programs.
func Program(name string) string { return filepath.Join(workDir, name) }

// NewPlane starts a control plane that ends with the test, with nothing installed.
func NewPlane(tb testing.TB) *sandbox.ControlPlane {
	tb.Helper()
	plane, err := sandbox.StartControlPlane(tb.Context(), tb.TempDir())
	Must(tb, err)
	tb.Cleanup(plane.Stop)
	return plane
}

// borrowPlane lends a control plane, which is emptied after the test: a new one takes seconds of CPU.
func borrowPlane(tb testing.TB) *sandbox.ControlPlane {
	tb.Helper()
	var plane *sandbox.ControlPlane
	planesMu.Lock()
	if last := len(idlePlanes) - 1; last >= 0 {
		plane, idlePlanes = idlePlanes[last], idlePlanes[:last]
	}
	planesMu.Unlock()
	if plane == nil {
		dir, err := os.MkdirTemp(workDir, "plane-")
		Must(tb, err)
		plane, err = sandbox.StartControlPlane(tb.Context(), dir)
		Must(tb, err)
		// Otherwise a CRD that is refused leaves an API server behind for each test.
		if err := plane.Install(tb.Context()); err != nil {
			plane.Stop()
			tb.Fatal(err)
		}
	}
	tb.Cleanup(func() {
		if err := empty(context.WithoutCancel(tb.Context()), plane); err != nil || tb.Failed() {
			plane.Stop()
			return
		}
		planesMu.Lock()
		defer planesMu.Unlock()
		idlePlanes = append(idlePlanes, plane)
	})
	return plane
}

type leftover struct {
	resource  schema.GroupVersionResource
	namespace string
}

// Everything but pods that tests create on a borrowed control plane.
var leftovers = []leftover{
	{schema.GroupVersionResource{Group: "mooring.dev", Version: "v1alpha1", Resource: "addresspools"}, ""},
	{schema.GroupVersionResource{Group: "mooring.dev", Version: "v1alpha1", Resource: "publicaddresses"}, ""},
	{schema.GroupVersionResource{Group: "networking.x-k8s.io", Version: "v1", Resource: "clustercidrs"}, ""},
	{schema.GroupVersionResource{Version: "v1", Resource: "nodes"}, ""},
	{schema.GroupVersionResource{Version: "v1", Resource: "services"}, "default"},
	{schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}, "default"},
	{schema.GroupVersionResource{Group: "atlassian.com", Version: "v1", Resource: "nodegroups"}, ""},
	{schema.GroupVersionResource{Group: "atlassian.com", Version: "v1", Resource: "cyclenoderequests"}, "kube-system"},
	{schema.GroupVersionResource{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"}, "default"},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}, "kube-system"},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "controllerrevisions"}, "kube-system"},
	{schema.GroupVersionResource{Version: "v1", Resource: "events"}, "kube-system"},
	{schema.GroupVersionResource{Version: "v1", Resource: "events"}, "default"},
	{schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}, sandbox.Namespace},
}

func empty(ctx context.Context, plane *sandbox.ControlPlane) error {
	// A pod in any namespace would hold up the drain of the next test's node of the same name.
	namespaces, err := plane.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	kinds := slices.Clone(leftovers)
	for _, namespace := range namespaces.Items {
		kinds = append(kinds, leftover{schema.GroupVersionResource{Version: "v1", Resource: "pods"}, namespace.Name})
	}
	for _, kind := range kinds {
		client := plane.Dynamic.Resource(kind.resource).Namespace(kind.namespace)
		if err := client.DeleteCollection(ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}); err != nil {
			return err
		}
		held, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, object := range held.Items {
			_, failure := client.Patch(ctx, object.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			err = errors.Join(err, failure)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Must ends the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
