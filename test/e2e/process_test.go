package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestCommandLineMistakesAreNamed(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	for arg, want := range map[string]string{"--colour": "colour", "--controllers=anchor": `unknown controller "anchor"`, "--kubeconfig=/no/such/file": "/no/such/file"} {
		output, err := f.Run("mooring", arg)
		if mustContain(t, output, want); err == nil {
			t.Errorf("%s was accepted", arg)
		}
	}
	output, err := f.Run("mooring", "--version")
	f.Must(err)
	mustContain(t, output, "mooring v")

	f.AwaitLog(f.Spawn(nil, "AWS_REGION="), "no AWS region")
	f.Pool()
	f.AwaitReady(f.Spawn(nil, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="))
	f.AwaitCondition("sip", v1alpha1.ConditionReady, "CloudError", "no AWS credentials")
}

func TestStandbyIsReadyWritesNothingAndTakesOver(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	// Only a lease that is given up lets the standby in before the test times out.
	f.Env = append(f.Env, "MOORING_LEADER_ELECT_LEASE_DURATION=10m", "MOORING_LEADER_ELECT_RENEW_DEADLINE=9m", "MOORING_LEADER_ELECT_RETRY_PERIOD=2m")
	ips := f.Reserve(2)
	f.Pool()
	f.Join("a")
	leader := f.Start("--logging-format=json")
	f.AwaitHolders(holding{"a": ips[0]})
	standby := f.Start()
	f.Resyncs(2)
	if writes, calls := f.Writes(standby), f.Metric(standby, "mooring_cloud_calls_total"); writes != 0 || calls != 0 {
		t.Errorf("the standby made %d writes and %v cloud calls", writes, calls)
	}
	metrics, err := leader.Get(t.Context(), "/metrics")
	f.Must(err)
	mustContain(t, metrics, `leader_election_master_status{name="mooring"} 1`, `workqueue_depth{name="address_routine"}`, "rest_client_requests_total",
		`mooring_addresses{phase="Free",pool="sip"} 1`, `mooring_assignment_duration_seconds_count{pool="sip"} 1`,
		`mooring_cloud_calls_total{action="ec2:AssociateAddress",result="success"} 1`)

	leader.Signal(syscall.SIGTERM)
	if code := f.AwaitExit(leader); code != 0 {
		t.Errorf("the exit code is %d", code)
	}
	f.Join("b")
	f.AwaitHolders(holding{"a": ips[0], "b": ips[1]})
	for line := range strings.Lines(leader.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	mustContain(t, leader.Log(), `"address":"`+ips[0]+`"`)
}

func TestLeaderPausedPastItsLeaseChangesNothingAndExits(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ip := f.Reserve(1)[0]
	f.Pool()
	paused := f.AwaitReady(f.Spawn(nil, "AWS_ACCESS_KEY_ID=paused"))
	f.AwaitPhase(ip, v1alpha1.PhaseFree)
	f.Start()
	trap := f.TrapAfter(simulator.Fault{Action: f.Actions().Look})
	f.Join("a")
	trap.Await()
	paused.Signal(syscall.SIGSTOP)
	trap.Open()
	f.AwaitHolders(holding{"a": ip})

	paused.Signal(syscall.SIGCONT)
	f.Eventually(func() error {
		if body, _ := paused.Get(t.Context(), "/healthz"); !strings.Contains(body, "[-]leader-election failed") {
			return fmt.Errorf("/healthz says %q", body)
		}
		return nil
	})
	if code := f.AwaitExit(paused); code != 1 {
		t.Errorf("the exit code is %d", code)
	}
	mustContain(t, paused.Log(), "lost the lease")
	for _, call := range f.Cloud.Calls() {
		if call.Actor == "paused" && call.Mutates {
			t.Errorf("the former leader called %s", call.Action)
		}
	}
}

func TestAtRestNothingIsWritten(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		f.Reserve(2)
		f.ReserveAs(simulator.Address{Service: "nat"})
		f.Pool()
		f.Join("a", "b", "c")
		replica := f.StartAlone()
		f.AwaitHolderCount(2)
		f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Assigned == 2 })
		f.AwaitEvent("c", "Warning", "NoFreeAddress", "")
		f.Resyncs(3)

		work := func() [3]int {
			return [3]int{
				f.Writes(replica), int(f.Metric(replica, "workqueue_adds_total", `name="address_nodes"`)),
				f.Calls(func(c simulator.Call) bool { return c.Mutates }),
			}
		}
		before := work()
		for _, name := range []string{"a", "b", "c"} {
			f.Ready(name, true)
			f.Resyncs(1)
		}
		if after := work(); after != before {
			t.Errorf("writes, node syncs and changes to the cloud went from %v to %v", before, after)
		}
	})
}

func TestDryRunWritesNothing(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool("taints: {untilAssigned: example.com/no-ip}")
		f.Join("a", "b")
		f.Unchanged(func() {
			replica := f.Start("--dry-run")
			f.AwaitLog(replica, `"Dry run: would attach an address" logger="address" address="`+ip+`" pool="sip" from="" to="a"`)
			f.AwaitLog(replica, "Dry run: would patch a node")
			f.Resyncs(2)
			if writes := f.Writes(replica); writes != 0 {
				t.Errorf("%d writes were tried", writes)
			}
		})
		leases, err := f.Kube.CoordinationV1().Leases(sandbox.Namespace).List(t.Context(), metav1.ListOptions{})
		if err != nil || len(leases.Items) != 0 {
			t.Errorf("leases: %v, %v", leases, err)
		}
	})
}

func TestMissingCRDAndPermissionAreNamed(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), "mooring.dev_publicaddresses.yaml", "rbac-address.yaml", "rbac-podcidr.yaml", "rbac-label.yaml", "rbac-dns.yaml", "rbac-drift.yaml", "rbac-cycle.yaml"))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	f.ExpectDenials = true
	ip := f.Reserve(1)[0]
	f.Pool()
	f.Join("a")
	replica := f.Spawn(nil)
	awaitNotReady := func(want string) {
		f.AwaitLog(replica, want)
		body, err := replica.Get(t.Context(), "/readyz")
		if mustContain(t, body, want); err == nil {
			t.Error("/readyz passed")
		}
	}
	awaitNotReady("RBAC must allow list and watch on nodes")
	f.Must(plane.Install(t.Context(), "mooring.dev_publicaddresses.yaml"))
	awaitNotReady("the CRD publicaddresses.mooring.dev is not installed")
	_, err := replica.Get(t.Context(), "/healthz")
	f.Must(err)
	f.Must(plane.Install(t.Context()))
	f.AwaitHolders(holding{"a": ip})
}

func kubectl(f *fixture, args ...string) string {
	f.TB.Helper()
	program, err := sandbox.Program(f.TB.Context(), "kubectl")
	f.Must(err)
	args = append(args, "--cache-dir", f.TB.TempDir(), "--kubeconfig", f.Kubeconfig)
	output, err := exec.CommandContext(f.TB.Context(), program, args...).CombinedOutput()
	if err != nil {
		f.TB.Errorf("kubectl %v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestShippedFilesApply(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	kubectl(f, "apply", "--dry-run=server", "--validate=strict", "-k", "../../deploy/manifests")
	for _, folder := range []string{"manifests/podcidr", "manifests/label", "manifests/dns", "manifests/drift", "manifests/cycle", "crds/atlassian"} {
		kubectl(f, "apply", "--dry-run=server", "--validate=strict", "-k", "../../deploy/"+folder)
	}
	kubectl(f, "kustomize", "../../deploy/monitoring")
	f.Must(errors.Join(f.GrantPods(t.Context(), "voice"), f.GrantPods(t.Context(), "mail")))
	kubectl(f, "apply", "--dry-run=server", "--validate=strict", "-f", "../../deploy/examples", "-f", "../../deploy/compat")
}
