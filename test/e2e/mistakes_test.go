package e2e

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// onOwnPlane is harness.New for a test that leaves its control plane unfit for another.
func onOwnPlane(t *testing.T) *fixture {
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context()))
	return harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
}

func TestReleaseHoldAndItsCommand(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ips := f.Reserve(2)
		f.Pool("releaseHold: 24h")
		f.Join("a", "b")
		f.Start()
		f.AwaitHolders(holding{"a": ips[0], "b": ips[1]})
		f.Unchanged(func() {
			f.NamedPool("sip", "releaseHold: 24h", "nodeSelector: {matchLabels: {role: ture}}", "addressSelector: {matchTags: {pool: sip}}")
			f.AwaitCondition("sip", v1alpha1.ConditionReleaseHeld, "HoldersDeselected", "nodes a, b")
			mustContain(t, plugin(f, true, "why", "a"), "the first address is released at", "kubectl mooring release sip a")
			mustContain(t, plugin(f, false, "release", "sip", "a", "nobody"), "nothing was released")
			mustContain(t, plugin(f, true, "release", "sip", "--dry-run"), "Would take "+ips[1]+" off node b")
		})
		mustContain(t, plugin(f, true, "release", "SIP", "node/A"), ips[0]+" is off node a.")
		f.AwaitHolders(holding{"b": ips[1]})
		kubectl(f, "annotate", "addresspool", "sip", v1alpha1.ConfirmReleaseAnnotation+"=true")
		f.AwaitHolders(holding{})
		mustContain(t, plugin(f, true, "release", "sip"), "No release is held.")
		f.AwaitRecord(ips[0], func(r *v1alpha1.PublicAddress) bool { return len(r.Annotations) == 0 })
	})
}

func TestUnreadableObjectSpoilsOnlyItself(t *testing.T) {
	t.Parallel()
	// CRDs without upper bounds let them in, as those of format 1 did, and those of cyclops do.
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context()))
	shell(t, plane, "sed '/ maximum: /d' deploy/crds/*_*.yaml deploy/crds/atlassian/*_*.yaml | kubectl replace -f -")
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	f.Until("the CRD takes it", func() bool {
		return f.Apply(t.Context(), harness.PoolYAML("bad", "priority: 9999999999", "nodeSelector: {all: true}", "addressSelector: {matchTags: {pool: sip}}")) == nil
	})
	f.Env = append(f.Env, "MOORING_CONTROLLERS=address,drift,cycle", "MOORING_DRIFT_CHECK_INTERVAL=300ms")
	ip := f.Reserve(1)[0]
	f.Pool()
	f.NodeGroup("bad", "priority: 9999999999")
	f.Request("bad", "sip", "healthChecks: [{endpoint: 'http://{{ .NodeIP }}', validStatusCodes: [9999999999]}]")
	f.Join("a")
	f.Start()
	f.AwaitHolders(holding{"a": ip})
	mustContain(t, plugin(f, true, "status"), "sip Attached a")

	for resource, want := range map[string]string{"addresspool/bad": "spec.priority: 9999999999", "nodegroup/bad": "spec.priority: 9999999999", "cnr/bad": "spec.healthChecks"} {
		f.Until(resource+" names its fault", func() bool {
			return strings.Contains(kubectl(f, "-n", "kube-system", "get", resource, "-o", "jsonpath={.status}"), want)
		})
	}
	mustContain(t, kubectl(f, "-n", "kube-system", "get", "cnr/bad"), string(v1.PhaseFailed))
	mustContain(t, kubectl(f, "get", "addresspool/bad", "-o", "jsonpath={.spec.priority} {.metadata.annotations}|"), "9999999999 |")

	f.Must(f.Install(t.Context()))
	f.Until("today's CRD refuses it", func() bool {
		return apierrors.IsInvalid(f.Apply(t.Context(), harness.PoolYAML("worse", "priority: 9999999999", "nodeSelector: {all: true}", "addressSelector: {matchTags: {pool: x}}")))
	})
	kubectl(f, "delete", "addresspool", "bad", "worse", "--ignore-not-found", "--timeout=30s")
}

// A second control plane, whose revision is lower, stands for the restored etcd.
func TestStandbyExitsWhenEtcdGoesBack(t *testing.T) {
	t.Parallel()
	restored, f := onOwnPlane(t), onOwnPlane(t)
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{f.EtcdURL()}, Logger: zap.NewNop()})
	f.Must(err)
	defer etcd.Close()
	for range 3000 {
		_, err := etcd.Put(t.Context(), "/filler", "")
		f.Must(err)
	}
	proxy := f.ThroughProxy()
	// A watch that ends cleanly is resumed from its last revision. A broken one would lead to a new list.
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		defer func() { _ = recover() }()
		forward.ServeHTTP(w, r)
	})
	ip := f.Reserve(1)[0]
	f.Pool()
	leader := f.Start()
	f.AwaitLeader()
	standby := f.Start()
	f.Join("a")
	f.AwaitHolders(holding{"a": ip})
	leader.Kill()

	target, err := url.Parse(restored.Config.Host)
	f.Must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(restored.Config)
	f.Must(err)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		r.Header.Del("Authorization")
		forward.ServeHTTP(w, r)
	})
	f.KillAPIServer()
	if f.Patience = 30 * time.Second; f.AwaitExit(standby) != 1 {
		t.Errorf("the standby exited with %s", standby.Exited())
	}
	mustContain(t, standby.Log(), "etcd has gone back")
}

const refuseNodePatches = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nodes}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]}
  validations: [{expression: "false", message: nodes are frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodes}
spec: {policyName: nodes, validationActions: [Deny]}
`

func TestRefusedNodePatchIsReported(t *testing.T) {
	t.Parallel()
	f := onOwnPlane(t)
	f.ExpectDenials = true
	f.Must(f.Apply(t.Context(), []byte(refuseNodePatches)))
	f.JoinAs(sandbox.NodeSpec{Name: "a", Taints: []string{"example.com/no-ip"}})
	f.Until("the policy is in force", func() bool {
		_, err := f.Kube.CoreV1().Nodes().Update(t.Context(), f.Node("a"), metav1.UpdateOptions{})
		return err != nil
	})
	f.Reserve(1)
	f.Pool("taints: {untilAssigned: example.com/no-ip}", "nodeStatus: Ignore")
	f.Start()
	f.AwaitCondition("sip", v1alpha1.ConditionDegraded, "NodePatchRefused", "nodes are frozen")
	f.AwaitEvent("a", "Warning", "NodePatchRefused", "nodes are frozen")
	mustContain(t, plugin(f, true, "why", "a"), "nodes are frozen", "What to do: exempt")
	mustContain(t, plugin(f, false, "status"), "Degraded NodePatchRefused")
	mustContain(t, plugin(f, false, "doctor"), "FAIL Pool sip: NodePatchRefused")

	kubectl(f, "delete", "validatingadmissionpolicybinding", "nodes")
	f.AwaitTaints("a")
	f.AwaitCondition("sip", v1alpha1.ConditionDegraded, "AsExpected", "")
}

func TestCRDsGoInEitherOrder(t *testing.T) {
	t.Parallel()
	f := onOwnPlane(t)
	// Nothing may be created under a CRD that is being deleted.
	f.ExpectDenials = true
	crds := f.Dynamic.Resource(crdResource)
	remove := func(name string) {
		f.Must(crds.Delete(t.Context(), name, metav1.DeleteOptions{}))
		f.Until(name+" is gone", func() bool {
			_, err := crds.Get(t.Context(), name, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	}
	ip := f.Reserve(1)[0]
	f.Join("a")
	for _, restart := range []bool{false, true} {
		f.Must(f.Install(t.Context()))
		f.Pool("deletionPolicy: Detach")
		replica := f.StartAlone()
		f.AwaitHolders(holding{"a": ip})
		remove("publicaddresses.mooring.dev")
		if restart {
			replica.Kill()
			replica = f.Spawn(nil, "MOORING_ENABLE_LEADER_ELECTION=false")
		}
		remove("addresspools.mooring.dev")
		replica.Kill()
	}
	if history := f.Cloud.History(); len(history) != 1 {
		t.Errorf("the address was disturbed: %+v", history)
	}
}

func TestTwoInstallationsStopFightingOverLabels(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	f.Join("a", "b", "c", "d", "e")
	var replicas []*harness.Replica
	for _, key := range []string{"first", "second"} {
		rule := writeFile(t, filepath.Join(t.TempDir(), key), "role=sip")
		replicas = append(replicas, f.StartAlone("--controllers=label", "--label-dir="+filepath.Dir(rule)))
	}
	for _, node := range f.Nodes() {
		f.AwaitEvent(node.Name, "Warning", "LabelContested", "The label first came back")
		f.AwaitEvent(node.Name, "Warning", "LabelContested", "The label second came back")
		f.AwaitLabel(node.Name, "first", "true")
		f.AwaitLabel(node.Name, "second", "true")
	}
	if patches := f.Metric(replicas[0], "rest_client_requests_total", `method="PATCH"`, `code="200"`); patches > 5*4 {
		t.Errorf("%v patches were made", patches)
	}
}
