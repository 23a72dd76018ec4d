package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const reportOnly = "cycleSettings: {method: Drain, concurrency: 0}"

func drifting(f *fixture) *fixture {
	f.Env = append(f.Env, "MOORING_CONTROLLERS=drift", "MOORING_DRIFT_CHECK_INTERVAL=200ms", "MOORING_DRIFT_WAIT_INTERVAL=300ms")
	f.Fleet(sandbox.Fleet{})
	return f
}

func awaitLooks(f *fixture, replica *harness.Replica) {
	f.TB.Helper()
	want := f.Metric(replica, "mooring_drift_looks_total") + 4
	f.Until("drift has looked again", func() bool { return f.Metric(replica, "mooring_drift_looks_total") >= want })
}

func awaitRequests(f *fixture, count int) []v1.CycleNodeRequest {
	f.TB.Helper()
	f.Until(fmt.Sprint("there are ", count, " requests"), func() bool { return len(f.Requests()) == count })
	return f.Requests()
}

func TestDriftNamesTheFieldAndBothValues(t *testing.T) {
	t.Parallel()
	f := drifting(harness.New(t, simulator.AWS))
	f.Cloud.Behave(func(b *simulator.Behaviour) { b.PageSize = 2 })
	type launch = simulator.Launch
	f.Cloud.SetTemplate("base", simulator.Template{Latest: 2, Default: 1})
	f.Cloud.SetTemplate("arm", simulator.Template{Latest: 7, Default: 7})
	for _, group := range []simulator.Group{
		{Name: "latest", Launch: launch{Template: "base", Version: "$Latest"}},
		{Name: "default", Launch: launch{Template: "base"}},
		{Name: "pinned", Launch: launch{Template: "base", Version: "2"}},
		{Name: "classic", Launch: launch{Configuration: "old"}},
		{Name: "mixed", Launch: launch{Template: "base", Version: "2"}, Overrides: []launch{{InstanceType: "m7i"}, {InstanceType: "m7g", Template: "arm", Version: "$Latest"}}},
	} {
		group.Desired, group.Max = 2, 2
		f.GroupAs(group)
		f.NodeGroup(group.Name, reportOnly)
	}
	f.NodeGroup("absent", reportOnly)
	replica := f.StartAlone()
	f.AwaitNodeGroup("absent", "InvalidSpec")
	for _, name := range []string{"latest", "default", "pinned", "classic", "mixed"} {
		f.AwaitNodeGroup(name, "UpToDate")
	}
	replica.Kill()
	replica = f.StartAlone()
	if awaitLooks(f, replica); f.Writes(replica) != 0 {
		t.Errorf("a restart made %d writes", f.Writes(replica))
	}

	f.Cloud.SetTemplate("base", simulator.Template{Latest: 4, Default: 3})
	f.Cloud.SetTemplate("arm", simulator.Template{Latest: 8, Default: 7})
	f.Cloud.EditGroup("classic", func(g *simulator.Group) { g.Launch.Configuration = "new" })
	for name, want := range map[string]string{
		"latest":  "2 [{latest-1 it has launch template base version 2, and its group version 4}",
		"default": "2 [{default-1 it has launch template base version 1, and its group version 3}",
		"classic": "2 [{classic-1 it has launch configuration old, and its group launch configuration new}",
		"mixed":   "1 [{mixed-2 it has launch template arm version 7, and its group version 8}",
	} {
		status := f.AwaitNodeGroup(name, "ConcurrencyZero")
		mustContain(t, fmt.Sprint(status.Outdated, status.OutdatedNodes), want)
	}
	f.AwaitNodeGroup("pinned", "UpToDate")
	mustContain(t, plugin(f, true, "status"), "mixed 2 1 ConcurrencyZero", "mixed-2 it has launch template arm version 7")
	f.Cloud.Inject(simulator.Fault{Action: "ec2:DescribeLaunchTemplateVersions", Effect: simulator.Deny})
	if status := f.AwaitNodeGroup("latest", "CloudError"); status.Outdated != 2 || len(f.Requests()) > 0 {
		t.Errorf("status %+v; requests %v", status, f.Requests())
	}
	f.AwaitNodeGroup("classic", "ConcurrencyZero")
}

func TestDriftOfOnDeleteDaemonSets(t *testing.T) {
	t.Parallel()
	f := drifting(harness.New(t, simulator.AWS))
	f.Group("sip", 3)
	for name, strategy := range map[string]string{"cni": "OnDelete", "logs": "RollingUpdate"} {
		f.Must(f.Apply(t.Context(), fmt.Appendf(nil, `{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": %q, "namespace": "kube-system"},
			"spec": {"updateStrategy": {"type": %q}, "selector": {"matchLabels": {"a": "b"}},
			"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}}}`, name, strategy)))
		set, err := f.Kube.AppsV1().DaemonSets("kube-system").Get(t.Context(), name, metav1.GetOptions{})
		f.Must(err)
		for revision, hash := range []string{"old", "new"} {
			f.Must(f.Apply(t.Context(), fmt.Appendf(nil, `{"apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": %d, "data": {},
				"metadata": {"name": "%s-%s", "namespace": "kube-system", "labels": {"controller-revision-hash": %[3]q},
				"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": %[2]q, "uid": %[4]q, "controller": true}]}}`, revision+1, name, hash, set.UID)))
			f.Pod(name+"-"+hash, fmt.Sprint("sip-", revision+len(name)-2), func(p *corev1.Pod) {
				p.Namespace, p.Labels["controller-revision-hash"] = "kube-system", hash
				p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name, UID: set.UID, Controller: new(true)}}
			})
		}
	}
	f.NodeGroup("sip", "cycleSettings: {method: Wait, concurrency: 2}")
	proxy := f.ThroughProxy()
	f.Start()
	request := awaitRequests(f, 1)[0]
	mustContain(t, fmt.Sprint(request.GenerateName, request.Labels, request.Annotations, request.Spec.NodeNames, request.Spec.CycleSettings),
		"observer-sip-", "name:observer", "reason:sip-1: its pod of DaemonSet kube-system/cni has revision old, and the newest is new]", "[sip-1]", "Wait 2")
	if len(proxy.Reads("/api/v1/pods")) > 0 {
		t.Error("pods outside --drift-namespaces were read")
	}
}

func TestWhatHoldsAGroupBack(t *testing.T) {
	t.Parallel()
	f := drifting(harness.New(t, simulator.AWS))
	for priority, name := range []string{"first", "second"} {
		f.Group(name, 1)
		f.NodeGroup(name, fmt.Sprint("priority: ", priority))
		f.Cloud.SetTemplate(name, simulator.Template{Latest: 2})
	}
	var lastPass atomic.Int64
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("query") != `cluster_autoscaler_last_activity{activity="scaleDown"}` {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1, "1"]}, {"metric": {}, "value": [1, "%d"]}]}}`, lastPass.Load())
	}))
	defer prometheus.Close()
	replica := f.Start("--prometheus-address="+prometheus.URL, "--node-startup-time=1s")
	f.AwaitNodeGroup("first", "AutoscalerScalingUp")
	f.AwaitNodeGroup("second", "LowerPriorityFirst")
	quiet := time.Now()
	lastPass.Store(quiet.Add(time.Hour).Unix())
	request := awaitRequests(f, 1)[0]
	if time.Since(quiet) < time.Second {
		t.Error("the new nodes got no time to start")
	}
	f.AwaitNodeGroup("first", "RequestInProgress")
	prometheus.Close()
	f.AwaitLog(replica, "Cannot tell from Prometheus")

	request.Status.Phase = v1.PhaseFailed
	_, err := f.Mooring.AtlassianV1().CycleNodeRequests("kube-system").UpdateStatus(t.Context(), &request, metav1.UpdateOptions{})
	f.Must(err)
	f.AwaitNodeGroup("first", "TooManyFailures")
	awaitLooks(f, replica)
	awaitRequests(f, 1)
	f.NodeGroup("first", "maxFailedCycleNodeRequests: 1")
	awaitRequests(f, 2)
	f.Cloud.SetTemplate("first", simulator.Template{Latest: 1})
	for _, request := range f.Requests() {
		f.DeleteRequest(request.Name)
	}
	f.Until("the second group has its turn", func() bool {
		return slices.ContainsFunc(f.Requests(), func(r v1.CycleNodeRequest) bool { return r.Spec.NodeGroupName == "second" })
	})
}

func TestRotationWaitsForItsWindow(t *testing.T) {
	t.Parallel()
	f := drifting(harness.New(t, simulator.AWS))
	f.Group("sip", 1)
	closed := fmt.Sprintf("windows: [{schedule: '0 %d * * *', duration: 1h, timeZone: UTC}]", (time.Now().UTC().Hour()+12)%24)
	f.NodeGroup("sip", closed)
	f.Cloud.SetTemplate("sip", simulator.Template{Latest: 2})
	replica := f.Start("--controllers=drift,cycle")
	if status := f.AwaitNodeGroup("sip", "OutsideWindow"); status.Outdated != 1 {
		t.Errorf("status %+v", status)
	}
	awaitLooks(f, replica)
	f.Request("by-hand", "sip")
	f.AwaitRequest("by-hand", v1.PhaseInitialised, "the next window of NodeGroup sip opens at")
	f.DeleteRequest("by-hand")
	if awaitRequests(f, 0); f.Changes() > 0 {
		t.Errorf("calls: %+v", f.Cloud.Calls())
	}
	f.NodeGroup("sip", "windows: [{schedule: '* * * * *', duration: 2m}]")
	f.AwaitTidy(1, "sip-2")
	if f.AwaitNodeGroup("sip", "UpToDate"); len(f.Requests()) != 1 {
		t.Errorf("requests: %+v", f.Requests())
	}
}

func TestCyclopsObserverUnderCyclopsCRDs(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), onlyFor(t, "drift")...))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	f.Grant("testdata/rotation-without-status.yaml")
	f.Fleet(sandbox.Fleet{})
	f.Group("sip", 1)
	f.NodeGroup("sip")
	f.NodeGroup("bad", "cycleSettings: {method: Drain, cyclingTimeout: soon}")
	f.Cloud.SetTemplate("sip", simulator.Template{Latest: 2})
	args := []string{"as", "cyclops-observer", "--cloud-provider", "aws", "--namespaces=kube-system", "--namespace=kube-system", "--logtostderr", "--stderrthreshold=0"}
	dry := f.Spawn(append(args, "--dry", "--now", "--wait-interval=0s"))
	f.AwaitLog(dry, "would request the replacement")
	awaitRequests(f, 0)
	if code := f.AwaitExit(f.Spawn(append(args, "--now", "--once"))); code != 0 || len(f.Requests()) != 1 {
		t.Errorf("exit code %d, with the requests %v", code, f.Requests())
	}

	// Such a CRD cannot hold the steps, and its own operator may be at work.
	f.Grant("../../deploy/manifests/cycle/rbac-cycle.yaml")
	f.Start("--controllers=cycle")
	if f.AwaitEvent(f.Requests()[0].Name, "Warning", "Ignored", "Mooring's CRD"); f.Changes() > 0 || len(f.Requests()[0].Finalizers) > 0 {
		t.Errorf("the request was worked on: %+v", f.Requests())
	}
}

func TestPluginCycle(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 2, sandbox.Fleet{})
	f.NodeGroup("sip", reportOnly)
	f.Start()
	before := f.AwaitHolderCount(2)
	mustContain(t, plugin(f, true, "cycle", "sip", "--dry-run"), "sip-2 "+before["sip-2"], "1 at a time")
	mustContain(t, plugin(f, false, "cycle", "sip", "web-1"), `selects no node "web-1"`)
	mustContain(t, plugin(f, false, "cycle", "web"), `no NodeGroup "web"`)
	awaitRequests(f, 0)
	mustContain(t, plugin(f, true, "cycle", "SIP", "node/sip-2"), "WaitingTermination", "Nodes replaced: 1")
	f.AwaitHolders(holding{"sip-1": before["sip-1"], "sip-3": before["sip-2"]})
}
