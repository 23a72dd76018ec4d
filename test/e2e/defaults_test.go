package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestTheSmallestPoolSurvivesATypoADrainAndAStop(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		ip, _ := f.OneHolder()
		f.Join("b")
		f.Unchanged(func() { f.Label("a", "role", "spi") })
		f.Label("a", "role", "sip")

		pods := f.Kube.CoreV1().Pods(metav1.NamespaceDefault)
		pod, err := pods.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "proxy-"}, Spec: corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "proxy", Image: "proxy"}}},
		}, metav1.CreateOptions{})
		f.Must(err)
		f.Unchanged(func() { f.Cordon("a") })
		f.Unchanged(func() {
			f.Must(pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}}))
		})
		kubectl(f, "wait", "publicaddress/"+ip, "--for=condition=Evicted")
		f.Must(pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
		f.AwaitHolders(holding{"b": ip})

		f.Join("c")
		f.Cloud.SetState(f.InstanceOf("b").ID, simulator.Stopped)
		f.Ready("b", false)
		f.AwaitHolders(holding{"c": ip})
	})
}

func TestKubectlCannotWidenAPoolByABlankValue(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ips := f.Reserve(2)
	apply := func(spec ...string) string {
		file := writeFile(t, filepath.Join(t.TempDir(), "pool.yaml"), string(harness.PoolYAML("sip", append(spec, "addressSelector: {matchTags: {pool: sip}}")...)))
		return shell(t, f.ControlPlane, "kubectl apply -f "+file+" || true")
	}
	const nodes, blank = "nodeSelector: {matchLabels: {role: sip}}", "nodeSelector:\n    matchLabels:"
	approve := func(ips ...string) string { return "approved: {addresses: [" + strings.Join(ips, ", ") + "]}" }
	mustContain(t, apply(blank), "write nodeSelector: {all: true}")
	mustContain(t, apply(nodes, "pods:\n    namespace: mail\n    binding: AddressFollowsPod\n    selector:\n      matchLabels:"), "write selector: {all: true}")
	mustContain(t, apply(nodes, approve(ips[0])), "created")
	mustContain(t, apply(blank, approve(ips[0])), "write nodeSelector: {all: true}")

	f.Start()
	f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Staged == 1 })
	mustContain(t, apply(nodes, "approved:"), "approved cannot be removed")
	mustContain(t, apply(nodes, approve(ips...)), "configured")
	f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Staged == 0 })
	mustContain(t, apply("nodeSelector: {all: true}"), "configured")
	f.JoinAs(sandbox.NodeSpec{Name: "any", Labels: map[string]string{}})
	f.AwaitHolders(holding{"any": ips[0]})
}

func TestDoctorAndUninstallWithTheDefaultControllers(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	installChart(t, plane, sipPoolValues)
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	f.Cloud.SetSubnet("subnet-inspected", simulator.Subnet{Routes: []simulator.Route{{To: "0.0.0.0/0", Via: "vpce-1"}}})
	ip := f.Reserve(1)[0]
	f.JoinAs(sandbox.NodeSpec{Name: "a", Instance: simulator.Instance{Subnet: "subnet-inspected"}})
	replica := startAsDeployed(t, f)
	f.AwaitHolders(holding{"a": ip})

	f.Join("spare")
	f.AwaitCondition("sip", v1alpha1.ConditionNodesWaiting, "Standby", "")
	mustContain(t, plugin(f, true, "doctor"), "ok Pool sip", "? Cloud access, the route to the internet on subnet-inspected", "vpce-1")
	if waiting := f.Metric(replica, "mooring_waiting_nodes"); waiting != 0 {
		t.Errorf("the alert counts %v waiting nodes", waiting)
	}
	f.JoinAs(sandbox.NodeSpec{Name: "private", Instance: simulator.Instance{Subnet: simulator.PrivateSubnet}})
	f.AwaitCondition("sip", v1alpha1.ConditionNodesWaiting, "NoInternetRoute", "")
	mustContain(t, plugin(f, false, "doctor"), "use nodes in a subnet that has a route")
	mustContain(t, plugin(f, true, "why", "private"), "has no route to an internet gateway")

	replica.Signal(syscall.SIGTERM)
	f.AwaitExit(replica)
	_, err := helm(t, plane, "uninstall", "mooring")
	f.Must(err)
	owe := func(owed string) {
		kubectl(f, "patch", "publicaddress", ip, "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status":{"owedEphemeral":%s}}`, owed))
	}
	owe(`[{"nodeName":"spare","providerID":"i-1"}]`)
	mustContain(t, plugin(f, false, "uninstall", "--dry-run"), "node spare, which is still owed a public IP")
	owe("null")
	mustContain(t, plugin(f, true, "uninstall"), "Cleared the finalizer of AddressPool sip")
}
