package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func exitCode(f *fixture, args ...string) int {
	_, err := f.Run("kubectl-mooring", args...)
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return exit.ExitCode()
	}
	return 0
}

func installedPlane(t *testing.T) *sandbox.ControlPlane {
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context()))
	return plane
}

func TestGive(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, blue *fixture) {
		green, ip := harness.On(t, installedPlane(t), blue.Cloud, "green"), blue.Reserve(1)[0]
		blue.Pool()
		blue.Join("a", "b")
		blue.Start()
		blue.AwaitHolderCount(1)
		green.Pool()
		green.Start()
		green.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Foreign == 1 })
		mustContain(t, plugin(green, false, "allowlist"), "every address is foreign")

		text, err := os.ReadFile(green.Kubeconfig)
		blue.Must(err)
		renamed := writeFile(t, filepath.Join(t.TempDir(), "green"), strings.ReplaceAll(string(text), "mooring-sandbox", "green"))
		give := func(context string) (string, error) {
			command := exec.CommandContext(t.Context(), harness.Program("kubectl-mooring"), "give", ip, "--to-context", context)
			command.Env = []string{"KUBECONFIG=" + blue.Kubeconfig + ":" + renamed, "HOME=" + t.TempDir()}
			output, err := command.CombinedOutput()
			return string(output), err
		}
		for context, want := range map[string]string{"green": "no node or pod waits", "mooring-sandbox": "this very cluster", "gren": `"gren" does not exist`} {
			if output, err := give(context); err == nil || !strings.Contains(output, want) {
				t.Errorf("to %s: %v: %s", context, err, output)
			}
		}
		green.Join("z")
		if output, err := give("green"); err != nil || !strings.Contains(output, "is on node z of green") {
			t.Errorf("%v: %s", err, output)
		}
		blue.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Foreign == 1 })
		mustContain(t, plugin(blue, true, "status"), "given to another cluster")
	})
}

func TestWhatAnOperatorAsks(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ips := f.Reserve(3)
	f.Pool("reserve: {count: 1, max: 5}")
	f.Join("a")
	leader := f.Start()
	f.AwaitHolderCount(1)
	kubectl(f, "wait", "addresspool/sip", "publicaddress/"+ips[0], "--for=condition=Serving")
	for selector, want := range map[string]int{"spec.pool=sip": 3, "spec.pool=other": 0, "status.nodeName=a": 1} {
		if list, err := f.Mooring.MooringV1alpha1().PublicAddresses().List(t.Context(), metav1.ListOptions{FieldSelector: selector}); err != nil || len(list.Items) != want {
			t.Errorf("%s gave %v and %v", selector, list, err)
		}
	}
	mustContain(t, plugin(f, true, "why", ips[0]), "is serving. Node a holds")
	mustContain(t, plugin(f, true, "why", ips[1]), "is on no node here")
	mustContain(t, plugin(f, true, "why", "192.0.2.200"), "is in no pool")
	mustContain(t, plugin(f, true, "status", "sip"), "surplus: 2 of its 3")
	mustContain(t, plugin(f, false, "status", "spi"), `no pool "spi"`)
	other := "apiVersion: mooring.dev/v1alpha1\nkind: AddressPool\nmetadata: {name: spare}\nspec: {nodeSelector: {matchLabels: {role: other}}, addressSelector: {matchTags: {pool: sip}}}"
	mustContain(t, plugin(f, true, "plan", "--offline", "-f", writeFile(t, filepath.Join(t.TempDir(), "pool.yaml"), other)), "share 3 of their addresses")
	if err := f.Apply(t.Context(), []byte(strings.Replace(other, "spec: {", "spec: {approved: {matchTags: {a: b}}, reserve: {count: 1, max: 2}, ", 1))); err == nil {
		t.Error("reserve.max went with approved")
	}
	f.Must(f.Apply(t.Context(), []byte(other)))
	output, _ := f.Run("kubectl-mooring", "doctor")
	mustContain(t, output, "WARN  Overlap", "surplus")

	watch, err := sandbox.StartProcess(harness.Program("kubectl-mooring"), []string{"status", "sip", "--watch", "--kubeconfig", f.Kubeconfig}, nil, filepath.Join(t.TempDir(), "log"))
	f.Must(err)
	defer watch.Kill()
	f.Until("the status is shown", func() bool { return strings.Contains(watch.Log(), "Attached") })
	f.Cloud.Unbind(harness.IP(ips[0]))
	f.Until("history says what happened", func() bool {
		return strings.Contains(plugin(f, true, "history", ips[0]), "Something other than Mooring took it off node a")
	})
	f.AwaitHolderCount(1)
	f.Cloud.Bind(harness.IP(ips[0]), f.Launch(sandbox.NodeSpec{Name: "thief"}).ID, 0)
	f.Until("the pool is degraded", func() bool { return exitCode(f, "status") == 3 && strings.Contains(watch.Log(), "Degraded") })
	if code := exitCode(f, "status", "spare"); code != 0 {
		t.Errorf("the other pool's status exits with %d", code)
	}

	leader.Kill()
	lease, err := f.Kube.CoordinationV1().Leases(sandbox.Namespace).Get(t.Context(), "mooring", metav1.GetOptions{})
	f.Must(err)
	lease.Spec.RenewTime.Time = time.Now().Add(-time.Hour)
	_, err = f.Kube.CoordinationV1().Leases(sandbox.Namespace).Update(t.Context(), lease, metav1.UpdateOptions{})
	f.Must(err)
	for _, output := range []string{plugin(f, false, "status", "spare"), plugin(f, true, "why", "a")} {
		if !strings.HasPrefix(output, "No replica of Mooring leads") {
			t.Errorf("with no leader: %s", output)
		}
	}
}

func TestRetiringAStatefulSetsAddress(t *testing.T) {
	t.Parallel()
	w := harness.On(t, installedPlane(t), harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring").RunPods(harness.Mail, sandbox.PodTiming{})
	w.AddAddresses(1)
	w.AddNodes("node", 1)
	budget := func(unavailable string) {
		w.Deploy(w.Manifests("replicas: 3", "replicas: 1", "maxUnavailable: 1", "maxUnavailable: "+unavailable))
	}
	budget("0")
	w.Start()
	old := w.AwaitServing(1)["sender-0"]
	next := w.ReserveAs(simulator.Address{Tags: map[string]string{"pool": "senders"}})
	w.Until("the new address has a record", func() bool { return len(w.Records()) == 2 })
	mustContain(t, plugin(w.Fixture, false, "move", next, "node-0", "--replace", "--timeout=3s"), "disruption budget", "when it is next replaced")
	if w.AwaitServing(1)["sender-0"] != old {
		t.Error("the budget was not respected")
	}
	budget("1")
	plugin(w.Fixture, true, "move", next, "node-0", "--replace")
	if got := w.AwaitServing(1)["sender-0"]; got != next {
		t.Errorf("the successor has %s", got)
	}

	// The viewer role is enough to see that a pod on a dead node does not serve.
	rendered, err := helm(t, w.ControlPlane, "template", "mooring", chart, "--show-only", "templates/viewer.yaml")
	w.Must(err)
	w.Must(w.Apply(t.Context(), []byte(rendered)))
	kubectl(w.Fixture, "create", "clusterrolebinding", "team", "--clusterrole=mooring-viewer", "--user=team")
	w.Must(w.SetReady(t.Context(), "node-0", false))
	w.Must(w.Kube.CoreV1().Pods("mail").Delete(t.Context(), "sender-0", metav1.DeleteOptions{}))
	mustContain(t, plugin(w.Fixture, true, "why", "pod/sender-0", "--as=team"), "its node holds its address, and is not Ready")
	w.Until("why says what the failover waits for", func() bool {
		return strings.Contains(plugin(w.Fixture, true, "why", "node-0", "--as=team"), "its node is not Ready since")
	})
	mustContain(t, plugin(w.Fixture, true, "status", "--as=team"), next+" NodeNotReady")
}
