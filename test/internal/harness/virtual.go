package harness

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/test/virtual"
)

// inVirtualTime is true in a package whose TestMain is VirtualMain.
var inVirtualTime bool

// VirtualMain is Main for a package whose fixtures are all in memory. Each of its tests runs in a Bubble.
func VirtualMain(m *testing.M) {
	inVirtualTime = true
	virtual.Main(m)
}

// Bubble runs a test in parallel, and in virtual time if the package has that.
func Bubble(t *testing.T, test func(*testing.T)) {
	if t.Parallel(); inVirtualTime {
		synctest.Test(t, test)
	} else {
		test(t)
	}
}

func inMemory(t *testing.T, cloud *sandbox.Cloud, actor string) *Fixture {
	v := virtual.NewCluster(t, cloud.Cloud, actor)
	plane := &sandbox.ControlPlane{Config: v.Config, Kube: v.Kube, Mooring: v.Mooring, Dynamic: dynamic.NewForConfigOrDie(v.Config)}
	f := &Fixture{Cluster: sandbox.NewClusterWithoutReplicas(plane, cloud, actor), TB: t, Env: slices.Clone(quickTiming), Patience: patience, virtual: v}
	_, err := v.Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}, metav1.CreateOptions{})
	f.Must(err)
	t.Cleanup(f.finish)
	return f
}

// spawnInMemory turns the variables into flags, since all bubbles share one environment.
func (f *Fixture) spawnInMemory(args, env []string) *Replica {
	var spec virtual.ReplicaSpec
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if flag, ours := strings.CutPrefix(name, "MOORING_"); ours {
			spec.Args = append(spec.Args, "--"+strings.ReplaceAll(strings.ToLower(flag), "_", "-")+"="+value)
		} else if name == "NODE_NAME" {
			spec.NodeName = value
		}
	}
	if proxy := f.proxy; proxy != nil {
		spec.API = func(http.Handler) http.Handler { return proxy }
	}
	spec.Args = append(spec.Args, args...)
	return &Replica{virtual: f.virtual.StartAs(spec)}
}

// Apply applies YAML. In memory that is one object, which takes the place of any of its name.
func (f *Fixture) Apply(ctx context.Context, document []byte) error {
	if f.virtual == nil {
		return f.Cluster.Apply(ctx, document)
	}
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(document, object); err != nil {
		return err
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	client := f.Dynamic.Resource(resource).Namespace(object.GetNamespace())
	stored, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil {
		_, err = client.Create(ctx, object, metav1.CreateOptions{})
		return err
	}
	stored.Object["spec"] = object.Object["spec"]
	stored.SetAnnotations(object.GetAnnotations())
	stored.SetResourceVersion("")
	_, err = client.Update(ctx, stored, metav1.UpdateOptions{})
	return err
}
