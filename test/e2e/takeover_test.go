package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// accountWith makes a ServiceAccount that has only these rules, and returns the variable that has a replica use it.
func accountWith(f *harness.Fixture, name string, rules ...string) string {
	f.TB.Helper()
	f.Must(f.Apply(f.TB.Context(), fmt.Appendf(nil, `apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s, namespace: mooring-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [%[2]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: mooring-system}]`, name, strings.Join(rules, ", "))))
	kubeconfig, err := f.ServiceAccountKubeconfig(f.TB.Context(), name)
	f.Must(err)
	return "KUBECONFIG=" + kubeconfig
}

func allow(group, resources, verbs string) string {
	return fmt.Sprintf("{apiGroups: [%q], resources: [%s], verbs: [%s]}", group, resources, verbs)
}

// secondPort returns a view of a replica's other address.
func secondPort(f *harness.Fixture) *harness.Replica {
	address, err := sandbox.FreeAddress()
	f.Must(err)
	return &harness.Replica{Replica: &sandbox.Replica{Address: address}}
}

func wantNoLease(f *harness.Fixture) {
	f.TB.Helper()
	if leases, err := f.Kube.CoordinationV1().Leases(sandbox.Namespace).List(f.TB.Context(), metav1.ListOptions{}); err != nil || len(leases.Items) > 0 {
		f.TB.Errorf("the leases are %+v (%v)", leases, err)
	}
}

func TestNodeIPAMControllerUnderItsOwnRBAC(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	rules := []string{allow("", "events", "create, patch"), allow("", "nodes", "get, list, watch, patch, update"), allow("coordination.k8s.io", "leases", "create, get, list, update")}
	refused := f.Spawn([]string{"as", "node-ipam-controller"}, accountWith(f, "ipam-without-ranges", rules...))
	if f.AwaitExit(refused) == 0 || !strings.Contains(refused.Log(), "- clustercidrs\n") || strings.Contains(refused.Log(), "- nodes\n") {
		t.Errorf("the log has:\n%s", refused.Log())
	}
	wantNoLease(f)

	// Its RBAC has nothing for a range's status.
	f.ExpectDenials = true
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	f.Join("a")
	account := accountWith(f, "ipam", append(rules, allow("networking.x-k8s.io", "clustercidrs", "create, delete, get, list, patch, update, watch"))...)
	replica := f.AwaitReady(f.Spawn([]string{"as", "node-ipam-controller", "--logtostderr", "--service-cluster-ip-range=10.0.0.0/24"}, account))
	f.AwaitPodCIDRs("a", "10.0.1.0/24")
	f.AwaitLog(replica, `works without it" resource="servicecidrs`)
}

func TestAutoLabellerUnderItsOwnRBAC(t *testing.T) {
	t.Parallel()
	f, dir := harness.New(t, simulator.AWS), t.TempDir()
	writeFile(t, filepath.Join(dir, "accelerators", "npu"), "example.com/npu")
	f.JoinAs(sandbox.NodeSpec{Name: "a", Labels: map[string]string{"example.com/npu": "true"}, Taints: []string{"example.com/kept"}})
	metrics := secondPort(f)
	f.AwaitReady(f.Spawn([]string{"as", "k8s-auto-labeller", "-label-dir", dir, "-metrics-address", metrics.Address}, accountWith(f, "labeller", allow("", "nodes", "list, watch, update, get"))))
	f.AwaitLabel("a", "accelerators/npu", "true")
	f.Edit("a", func(node *corev1.Node) { delete(node.Labels, "example.com/npu") })
	f.AwaitLabel("a", "accelerators/npu", "")
	if spec := f.Node("a").Spec; spec.ProviderID == "" || !strings.Contains(fmt.Sprint(spec.Taints), "example.com/kept") || f.Metric(metrics, "rest_client_requests_total", `method="PUT"`, `code="403"`) > 0 {
		t.Errorf("the update left %+v, or was refused", spec)
	}
	wantNoLease(f)
}

func TestEstafetteUnderItsOwnRBAC(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), onlyFor(t, "dns")...))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.GCP, simulator.Behaviour{}, 1), "mooring")
	zone, liveness := f.Cloud.AddZone("example.com", false), secondPort(f)
	f.Service("web", `estafette.io/google-cloud-dns: "true", estafette.io/google-cloud-dns-hostnames: www.example.com`, "192.0.2.1")
	args := []string{"as", "estafette-google-cloud-dns", "--project", simulator.Project, "--zone", zone, "--liveness-address", liveness.Address}
	replica := f.AwaitReady(f.Spawn(args, accountWith(f, "estafette", allow("", "services", "list, watch, update"), allow("extensions", "ingresses", "list, watch, update"))))
	_, err := liveness.Get(t.Context(), "/liveness")
	f.Must(err)
	f.AwaitAnswers(zone, answers{"www A": "192.0.2.1"})
	f.Until("the state is written", func() bool {
		service, err := f.Kube.CoreV1().Services("default").Get(t.Context(), "web", metav1.GetOptions{})
		return err == nil && strings.Contains(service.Annotations["estafette.io/google-cloud-dns-state"], "192.0.2.1")
	})
	mustContain(t, replica.Log(), `works without it" resource="ingresses.networking.k8s.io"`)
	wantNoLease(f)

	// With Mooring's own RBAC the cluster has another name, and the record is still its own.
	replica.Kill()
	f.Grant("../../deploy/compat/estafette-google-cloud-dns.yaml")
	f.Balance("web", "192.0.2.2")
	f.Start(args...)
	f.AwaitAnswers(zone, answers{"www A": "192.0.2.2"})
}

func TestIPAssignPrintsTheRulesThatItLacks(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ip := f.Reserve(1)[0]
	f.Join("a")
	args := []string{"as", "ipassign", "-ipTagKey=pool", "-ipTagVal=sip", "-nodeKey=role", "-nodeVal=sip"}
	account := accountWith(f, "ipassign", allow("", "nodes", "get, watch, list, update, patch"))
	refused := f.Spawn(args, account)
	if f.AwaitExit(refused) == 0 || len(f.Cloud.Calls()) > 0 {
		t.Errorf("it has called %+v", f.Cloud.Calls())
	}
	wantNoLease(f)

	logLines := regexp.MustCompile(`(?m)^[IWE]\d{4} .*$`)
	f.Must(f.Apply(t.Context(), []byte(logLines.ReplaceAllString(refused.Log(), ""))))
	f.AwaitReady(f.Spawn(args, account))
	f.AwaitHolders(holding{"a": ip})
}
