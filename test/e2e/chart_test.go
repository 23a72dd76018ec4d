package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const (
	helmScript = "../../hack/helm.sh"
	chart      = "../../deploy/chart"
)

var (
	installHelm = sync.OnceValue(func() error { return exec.Command(helmScript, "version").Run() })
	crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

func helm(t *testing.T, plane *sandbox.ControlPlane, args ...string) (string, error) {
	t.Helper()
	harness.Must(t, installHelm())
	command := exec.CommandContext(t.Context(), helmScript, append(args, "--kubeconfig", plane.Kubeconfig, "--namespace", sandbox.Namespace)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %v: %w\n%s", args, err, output)
	}
	return string(output), err
}

func installChart(t *testing.T, plane *sandbox.ControlPlane, values string) {
	t.Helper()
	_, err := helm(t, plane, "upgrade", "--install", "mooring", chart, "--create-namespace", "--values", writeFile(t, filepath.Join(t.TempDir(), "values.yaml"), values))
	harness.Must(t, err)
}

func deployment(f *fixture) *appsv1.Deployment {
	f.TB.Helper()
	d, err := f.Kube.AppsV1().Deployments(sandbox.Namespace).Get(f.TB.Context(), "mooring", metav1.GetOptions{})
	f.Must(err)
	return d
}

// startAsDeployed does a kubelet's part: it gives the program the Deployment's arguments, variables and ConfigMap.
func startAsDeployed(t *testing.T, f *fixture) *harness.Replica {
	t.Helper()
	pod, root := deployment(f).Spec.Template.Spec, t.TempDir()
	var env []string
	for _, variable := range pod.Containers[0].Env {
		env = append(env, variable.Name+"="+strings.Replace(variable.Value, "/rules", root, 1))
	}
	for _, volume := range pod.Volumes {
		rules, err := f.Kube.CoreV1().ConfigMaps(sandbox.Namespace).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		f.Must(err)
		for _, item := range volume.ConfigMap.Items {
			writeFile(t, filepath.Join(root, item.Path), rules.Data[item.Key])
		}
	}
	return f.AwaitReady(f.Spawn(pod.Containers[0].Args, env...))
}

const sipPoolValues = "pools: {sip: {nodeSelector: {matchLabels: {role: sip}}, addressSelector: {matchTags: {pool: sip}}, taints: {untilAssigned: example.com/no-ip}, nodeStatus: Ignore}}\n"

// Each of these has its controller do all that it can in the cloud.
var stories = []struct {
	controller string
	clouds     []simulator.Kind
	values     string
	tell       func(f *fixture, zone string)
}{
	{"address", harness.Clouds, sipPoolValues, func(f *fixture, _ string) {
		ip := f.Reserve(1)[0]
		f.Cloud.SetSubnet("subnet-excluded", simulator.Subnet{BlockMode: "block-bidirectional", ExclusionMode: "allow-bidirectional"})
		f.JoinAs(sandbox.NodeSpec{Name: "a", Instance: simulator.Instance{Subnet: "subnet-excluded"}})
		f.AwaitHolders(holding{"a": ip})
		f.DeleteNode("a")
		f.AwaitHolders(holding{})
	}},
	{"podcidr", harness.Clouds[:1], "hostNetwork: true", func(f *fixture, _ string) {
		f.Join("a")
		f.Range("pods", "perNodeHostBits: 8", "ipv4: 10.0.0.0/22")
		f.AwaitRange("pods", "1/4 Ready")
	}},
	{"label", harness.Clouds[:1], "labelRules: {example.com/voice: [dsp, role=sip], plain: [example.com/voice]}", func(f *fixture, _ string) {
		f.Join("a")
		f.AwaitLabel("a", "plain", "true")
	}},
	{"dns", harness.Clouds, "dns: {zones: [ZONE]}", func(f *fixture, zone string) {
		f.Service("web", harness.Named("www.example.com"), "192.0.2.1")
		f.AwaitAnswers(zone, answers{"www A": "192.0.2.1"})
		f.AwaitEvent("web", "Normal", "DNSChanged", "")
	}},
	{"drift", harness.Clouds[:1], "args: [--drift-wait-interval=0s]\ndrift: {namespaces: [default, kube-public]}", func(f *fixture, _ string) {
		f.Fleet(sandbox.Fleet{})
		f.Group("sip", 1)
		f.Cloud.SetTemplate("sip", simulator.Template{Latest: 2})
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.NodegroupStatus = "ACTIVE" })
		f.Join("leftover")
		f.Edit("leftover", func(node *corev1.Node) { node.Annotations = map[string]string{"mooring.dev/outside-group": "sip"} })
		f.NodeGroup("sip")
		f.AwaitNodeGroup("sip", "RequestInProgress")
	}},
	{"cycle", harness.Clouds[:1], "args: [--cycle-boot-timeout=2s]\ncycle: {otherNamespaces: [default]}", func(f *fixture, _ string) {
		f.Fleet(sandbox.Fleet{Boot: harness.NeverReady})
		f.Group("sip", 1)
		f.Pod("call", "sip-1")
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.NodegroupStatus = "ACTIVE" })
		f.Request("good", "sip", "cycleSettings: {method: Drain, labelsToRemove: [app]}")
		f.AwaitRequest("good", v1.PhaseSuccessful, "")
		f.Request("unready", "sip")
		f.AwaitRequest("unready", v1.PhaseFailed, "not Ready")
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.LaunchFails = true })
		f.Request("unlaunched", "sip")
		f.AwaitRequest("unlaunched", v1.PhaseFailed, "launched no replacement")
		f.AwaitTidy(1, "sip-2")
	}},
}

func TestEachControllerAloneUnderTheChartAndItsIAMFile(t *testing.T) {
	t.Parallel()
	for _, story := range stories {
		for _, kind := range story.clouds {
			t.Run(story.controller+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				listed, err := sandbox.ActionsFor(kind, story.controller)
				harness.Must(t, err)
				plane, cloud := harness.NewPlane(t), harness.NewCloud(t, kind, simulator.Behaviour{}, 1)
				cloud.Behave(func(b *simulator.Behaviour) { b.Allowed = append([]string{}, listed...) })
				zone := cloud.AddZone("example.com", false)
				installChart(t, plane, fmt.Sprintf("controllers: [%s]\ncloud: %s\n%s", story.controller, kind, strings.Replace(story.values, "ZONE", zone, 1)))
				f := harness.On(t, plane, cloud, "mooring")
				startAsDeployed(t, f)
				story.tell(f, zone)
				f.Eventually(func() error {
					if output, err := f.Run("kubectl-mooring", "doctor"); err != nil {
						return fmt.Errorf("%w: %s", err, output)
					}
					return nil
				})

				seen := sets.New[string]()
				for _, call := range cloud.Calls() {
					if !call.DryRun {
						seen.Insert(call.Permissions()...)
					}
				}
				if !seen.Equal(sets.New(listed...)) {
					t.Errorf("the simulator saw %v, and deploy/iam lists %v", sets.List(seen), listed)
				}
				roles, err := f.Kube.RbacV1().ClusterRoles().List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=Helm"})
				if f.Must(err); len(roles.Items) != 2 {
					t.Errorf("the chart made %d ClusterRoles, not the controller's and the viewer's", len(roles.Items))
				}
			})
		}
	}
}

func TestTheChartFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	plane, ctx := harness.NewPlane(t), t.Context()
	for _, file := range []string{"testdata/clustercidr-without-status.yaml", "testdata/rotation-without-status.yaml"} {
		content, err := os.ReadFile(file)
		harness.Must(t, err)
		harness.Must(t, plane.Apply(ctx, content))
	}
	const values = "controllers: [address, podcidr, drift]\n"
	installChart(t, plane, values+sipPoolValues)
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	ip := f.Reserve(1)[0]
	f.Range("pods", "perNodeHostBits: 8", "ipv4: 10.0.0.0/22")
	f.Join("a")
	replica := startAsDeployed(t, f)
	f.AwaitHolders(holding{"a": ip})
	f.JoinAs(sandbox.NodeSpec{Name: "b", Taints: []string{"theirs"}})
	f.AwaitTaints("b", "example.com/no-ip", "theirs")

	f.Must(f.Apply(ctx, []byte(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "mooring"}, Spec: deployment(f).Spec.Template.Spec}
	_, err := f.Kube.CoreV1().Pods("strict").Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if f.Must(err); !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "example.com/no-ip" }) {
		t.Errorf("the pod tolerates %v", pod.Spec.Tolerations)
	}

	// An older release had no such field.
	_, err = f.Dynamic.Resource(crdResource).Patch(ctx, "addresspools.mooring.dev", types.JSONPatchType,
		[]byte(`[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/dns"}]`), metav1.PatchOptions{FieldManager: "helm"})
	f.Must(err)
	f.Must(f.Kube.RbacV1().RoleBindings("kube-system").Delete(ctx, "mooring-drift-create", metav1.DeleteOptions{}))
	f.Join("more-than-a-standby")
	f.AwaitCondition("sip", "NodesWaiting", "NoFreeAddress", "")
	mustContain(t, plugin(f, false, "doctor"), "lacks spec.dns To fix it: upgrade the chart", "may not create cyclenoderequests in kube-system",
		"ok CRD nodegroups.atlassian.com: it is another tool's", "ok CRD clustercidrs.networking.x-k8s.io: it is another tool's", "ok Leader", "reserve or approve more addresses")
	_, err = helm(t, plane, "upgrade", "mooring", chart, "--reuse-values", "--force-conflicts", "--set", "pools.sip.deletionPolicy=Detach")
	f.Must(err)
	mustContain(t, plugin(f, false, "doctor"), "ok CRD addresspools.mooring.dev", "ok RBAC for drift")
	mustContain(t, plugin(f, false, "uninstall", "--namespace=default"), "still runs")
	_, err = helm(t, plane, "install", "second", chart, "--set", "crds.install=false")
	mustContain(t, fmt.Sprint(err), "another installation of address")
	_, err = helm(t, plane, "install", "second", chart, "--set", "crds.install=false,rbac.create=false")
	mustContain(t, fmt.Sprint(err), "the Deployment mooring-system/mooring is another installation of address")

	replica.Signal(syscall.SIGTERM)
	f.AwaitExit(replica)
	mustContain(t, plugin(f, false, "doctor"), "no replica holds the lease")
	_, err = helm(t, plane, "uninstall", "mooring")
	f.Must(err)
	mustContain(t, plugin(f, true, "uninstall", "--dry-run"), "Would clear the taint example.com/no-ip of node b")
	f.AwaitTaints("b", "example.com/no-ip", "theirs")
	mustContain(t, plugin(f, true, "uninstall"), "Cleared the finalizer of AddressPool sip", "Cleared the finalizer of ClusterCIDR pods")
	f.AwaitTaints("b", "theirs")
	mustContain(t, plugin(f, true, "uninstall"), "nothing to clear")
	f.AwaitHolders(holding{"a": ip})
	pool, err := f.Mooring.MooringV1alpha1().AddressPools().Get(ctx, "sip", metav1.GetOptions{})
	if f.Must(err); pool.Generation != 2 || pool.DeletionTimestamp != nil {
		t.Errorf("the pool is left as %+v", pool.ObjectMeta)
	}
	installChart(t, plane, values+sipPoolValues)
}

func TestTheChartNamesBadValues(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	const pool = "pools.sip.nodeSelector.matchLabels.role=sip,pools.sip.addressSelector.matchTags.pool=sip,pools.sip."
	for value, want := range map[string]string{
		"controllers={nope}": "controllers", "replica=3": "replica", "controllers={dns}": "needs dns.zones", "controllers={cycle},cloud=gcp": "need cloud: aws",
		"labelRules.a={b}": "need label", "pools.sip.paused=true": "nodeSelector", "dnsPolicy=default": "dnsPolicy",
		"controllers={notify}": "notify.secret", "controllers={reserve}": "needs address", "notify.secret=https://example.com/x": "notify",
		"cloud=gcp,hostNetwork=true,gcp.serviceAccount=a@example.com": "bypasses Workload Identity",
		pool + "releaseHoldd=1h": `pools.sip has no field "releaseHoldd"`, pool + "failover.afterr=1m": `pools.sip.failover has no field "afterr"`,
		pool + "nodeSelector.matchExpressions[0].value=a": `matchExpressions[0] has no field "value"`, pool + "handover=whenGone": "must be one of: WhenEvicted, WhenGone",
		pool + "nodeSelector.matchExpressions=null": "matchExpressions is blank",
		pool + "dns.hostnames={a.example.com}":      "needs dns among the controllers", "image.pullPolicy=always": "pullPolicy",
		"serviceAccount.create=false,aws.roleARN=arn:aws:iam::1:role/a": "annotate your own ServiceAccount", "podDisruptionBudget.minAvailable=1,podDisruptionBudget.maxUnavailable=1": "not both",
	} {
		_, err := helm(t, f.ControlPlane, "template", "mooring", chart, "--set", value)
		mustContain(t, fmt.Sprint(err), want)
	}
}

func TestFromTheManifestsToTheChart(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context()))
	_, err := helm(t, plane, "install", "mooring", chart, "--take-ownership", "--force-conflicts", "--set", "controllers={podcidr,cycle},tolerations=null")
	harness.Must(t, err)
	_, err = helm(t, plane, "upgrade", "mooring", chart, "--take-ownership", "--force-conflicts", "--set", "controllers={address}")
	harness.Must(t, err)
	crds, err := plane.Dynamic.Resource(crdResource).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=Helm"})
	if harness.Must(t, err); len(crds.Items) != 5 {
		t.Errorf("the chart has taken over and kept %d CRDs", len(crds.Items))
	}
	if _, err := plane.Kube.RbacV1().ClusterRoles().Get(t.Context(), "mooring-cycle", metav1.GetOptions{}); err == nil {
		t.Error("a controller that is off keeps its RBAC")
	}
}
