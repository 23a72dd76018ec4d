package e2e

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestTheChartChoosesADNSPolicy(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	for values, want := range map[string]string{
		"{}":                "",
		"hostNetwork: true": "Default",
		sipPoolValues:       "Default",
		sipPoolValues + "apiserver: https://abc.gr7.eu-west-1.eks.amazonaws.com": "Default",
		sipPoolValues + "apiserver: https://kubernetes.default.svc":              "",
		sipPoolValues + "args: [--prometheus-address, 'http://prometheus:9090']": "",
		sipPoolValues + "env: [{name: HTTPS_PROXY, value: 'squid.proxy:3128'}]":  "",
		sipPoolValues + "controllers: [address, cycle]":                          "",
		sipPoolValues + "env: [{name: AWS_USE_FIPS_ENDPOINT, value: 'true'}]":    "Default",
		sipPoolValues + "dnsPolicy: ClusterFirst":                                "ClusterFirst",
	} {
		output, err := helm(t, f.ControlPlane, "template", "mooring", chart, "--values", writeFile(t, filepath.Join(t.TempDir(), "values.yaml"), values))
		f.Must(err)
		_, rest, _ := strings.Cut(output, "dnsPolicy: ")
		if got, _, _ := strings.Cut(rest, "\n"); got != want {
			t.Errorf("got the policy %q and want %q for %s", got, want, values)
		}
	}
}

// This is how Kubernetes's documentation limits a priority class to the namespaces that have a quota for it, as GKE does.
const limitedPriority = `{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": [{"name": "ResourceQuota", "configuration": {
	"apiVersion": "apiserver.config.k8s.io/v1", "kind": "ResourceQuotaConfiguration", "limitedResources": [{"resource": "pods",
	"matchScopes": [{"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]}]}]}}]}`

func TestThePlainManifestsAreAdmittedAsOnGKE(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	plane, err := sandbox.StartControlPlaneWith(ctx, t.TempDir(), "--admission-control-config-file="+writeFile(t, filepath.Join(t.TempDir(), "admission.json"), limitedPriority))
	harness.Must(t, err)
	t.Cleanup(plane.Stop)
	harness.Must(t, plane.Install(ctx))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.GCP, simulator.Behaviour{}, 1), "mooring")
	admit := func() error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "mooring"}, Spec: deployment(f).Spec.Template.Spec}
		_, err := f.Kube.CoreV1().Pods(sandbox.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	}
	mustContain(t, fmt.Sprint(admit()), "insufficient quota")

	kubectl(f, "apply", "--server-side", "--force-conflicts", "--kustomize", "../../deploy/manifests")
	// The quota controller does not run here.
	quotas := f.Kube.CoreV1().ResourceQuotas(sandbox.Namespace)
	quota, err := quotas.Get(ctx, "mooring", metav1.GetOptions{})
	f.Must(err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}}
	_, err = quotas.UpdateStatus(ctx, quota, metav1.UpdateOptions{})
	f.Must(err)
	f.Eventually(admit)
}

func TestZonesInAProjectOfTheirOwn(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.GCP)
	granted, err := sandbox.ActionsFor(simulator.GCP, "dns")
	f.Must(err)
	f.Cloud.Behave(func(b *simulator.Behaviour) { b.OtherProjects = map[string][]string{"names": granted} })
	zone := f.Cloud.AddZone("example.com", false)
	f.Cloud.MoveZone(zone, "names")
	ip := f.Reserve(1)[0]
	f.Pool()
	f.Join("a")
	f.Service("web", harness.Named("www.example.com"), "192.0.2.1")
	f.Start("--controllers=address,dns", "--dns-zone", zone, "--dns-gcp-project", " Names")
	f.AwaitAnswers(zone, answers{"www A": "192.0.2.1"})
	f.AwaitHolders(holding{"a": ip})
}

func TestTheLeaderOnAHolderWithNoOtherWayOut(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ip := f.Reserve(1)[0]
	f.Pool()
	instance := f.JoinAs(sandbox.NodeSpec{Name: "a", Instance: simulator.Instance{Interfaces: 2}})
	network := httptest.NewServer(f.Cloud.From(instance.ID))
	t.Cleanup(func() { f.KillReplicas(); network.Close() })
	leader := f.AwaitReady(f.Spawn(nil, "NODE_NAME=a", "AWS_ENDPOINT_URL="+network.URL))
	f.AwaitHolders(holding{"a": ip})
	f.AwaitReady(f.Spawn(nil, "NODE_NAME=elsewhere"))
	f.Join("b")
	f.AwaitCondition("sip", "NodesWaiting", "NoFreeAddress", "")
	f.Must(f.AskMove(ip, "b"))
	if f.AwaitHolders(holding{"b": ip}); f.AwaitExit(leader) != 0 || f.Cloud.Instance(instance.ID).HasWayOut() {
		t.Errorf("the first leader has %v, on %+v", leader.Exited(), f.Cloud.Instance(instance.ID))
	}
}

func TestDoctorTestsTheLeadersOwnCredentials(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool()
		f.Join("a")
		f.Start()
		f.AwaitHolders(holding{"a": ip})
		f.AwaitCondition("sip", "NodesWaiting", "NoneWaiting", "")
		calls := len(f.Cloud.Calls())

		if f.Cloud.Kind() == simulator.AWS {
			mustContain(t, plugin(f, true, "doctor"), "ok Cloud access, ec2:AssociateAddress on "+ip, "ok Cloud access, ec2:DisassociateAddress")
			f.Cloud.Inject(simulator.Fault{Action: "ec2:DisassociateAddress", Effect: simulator.Deny})
			mustContain(t, plugin(f, false, "doctor"), "ok Cloud access, ec2:AssociateAddress", "FAIL Cloud access, ec2:DisassociateAddress")
		} else {
			const use = "Cloud access, compute.subnetworks.useExternalIp"
			mustContain(t, plugin(f, true, "doctor"), "ok Cloud access, compute.instances.addAccessConfig", "ok "+use)
			f.Cloud.Behave(func(b *simulator.Behaviour) {
				b.HostProject, b.OtherProjects = "host", map[string][]string{"host": nil}
			})
			mustContain(t, plugin(f, true, "doctor"), "? "+use+" on subnetwork nodes of project host")
			f.Cloud.Behave(func(b *simulator.Behaviour) { b.OtherProjects["host"] = []string{"compute.subnetworks.list"} })
			mustContain(t, plugin(f, false, "doctor"), "FAIL "+use, "Shared VPC")
			f.Cloud.Behave(func(b *simulator.Behaviour) { b.SubnetworkGrants = []string{"compute.subnetworks.useExternalIp"} })
			mustContain(t, plugin(f, true, "doctor"), "ok "+use)
		}
		lease, err := f.Kube.CoordinationV1().Leases(sandbox.Namespace).Get(t.Context(), "mooring", metav1.GetOptions{})
		if f.Must(err); lease.Annotations[cloud.AccessQuestion]+lease.Annotations[cloud.AccessAnswer] != "" {
			t.Errorf("the Lease is left with %v", lease.Annotations)
		}
		if slices.ContainsFunc(f.Cloud.Calls()[calls:], func(call simulator.Call) bool { return call.Mutates }) {
			t.Error("the cloud was changed")
		}
	})
}
