package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// oneHolder starts Mooring with one address, which node "a" holds.
func oneHolder(f *fixture, spec ...string) (ip string, replica *sandbox.Replica) {
	f.TB.Helper()
	ip = f.Reserve(1)[0]
	f.Pool(spec...)
	f.Join("a")
	replica = f.StartAlone()
	f.AwaitHolders(holding{"a": ip})
	return ip, replica
}

func TestHandoverWhenLeaving(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip, _ := oneHolder(f, "handover: WhenLeaving")
		f.Unchanged(func() {
			f.Edit("a", func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}}
			})
			f.JoinAs(sandbox.NodeSpec{Name: "surge", NotReady: true})
		})
		f.Ready("surge", true)
		f.AwaitHolders(holding{"surge": ip})
		if !f.InstanceOf("a").PublicIP.IsValid() {
			t.Error("the leaving node has no public IP to finish its drain with")
		}
	})
}

func TestHandoverWhenDrained(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		proxy := f.ThroughProxy()
		ip, _ := oneHolder(f, "handover: WhenDrained")
		pods := f.Kube.CoreV1().Pods("default")
		for node, objects := range map[string][]metav1.ObjectMeta{
			"a": {
				{Name: "proxy"},
				{Name: "mirror", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "x"}},
				{Name: "daemon", OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "d", UID: "u", Controller: new(true)}}},
			},
			"surge": {{Name: "elsewhere"}},
		} {
			for _, object := range objects {
				_, err := pods.Create(t.Context(), &corev1.Pod{
					ObjectMeta: object, Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "i"}}},
				}, metav1.CreateOptions{})
				f.Must(err)
			}
		}
		f.Unchanged(func() {
			f.Join("surge")
			f.Cordon("a")
			// With no kubelet to confirm it, the pod stays terminating.
			f.Must(pods.Delete(t.Context(), "proxy", metav1.DeleteOptions{}))
		})
		f.Must(pods.Delete(t.Context(), "proxy", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
		f.AwaitHolders(holding{"surge": ip})
		if reads := proxy.Reads("/api/v1/pods"); len(reads) == 0 || slices.ContainsFunc(reads, func(q url.Values) bool { return q.Get("fieldSelector") != "spec.nodeName=a" }) {
			t.Errorf("pods were read with %v", reads)
		}
	})
}

func TestFailoverMovesOnceAndStays(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip, _ := oneHolder(f, "failover: {after: 2s}")
		f.Join("spare")
		failed := time.Now()
		f.Ready("a", false)
		f.AwaitHolders(holding{"spare": ip})
		if waited := f.Cloud.History()[1].At.Sub(failed); waited < 2*time.Second {
			t.Errorf("the address was taken after %s", waited)
		}
		f.Unchanged(func() { f.Ready("a", true) })
	})
}

func TestFailoverPausesWhileMostHoldersAreDown(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ips := f.Reserve(2)
		f.Pool("failover: {after: 1s}")
		f.Join("a", "b")
		replica := f.StartAlone()
		f.AwaitHolders(holding{"a": ips[0], "b": ips[1]})
		replica.Kill()
		f.Join("spare-1", "spare-2")
		f.Ready("a", false)
		f.Ready("b", false)
		f.Unchanged(func() {
			f.StartAlone()
			f.AwaitCondition("sip", v1alpha1.ConditionFailoverPaused, "MostHoldersNotReady", "")
			f.Resyncs(3)
		})
		f.Cloud.SetState(f.InstanceOf("b").ID, simulator.Stopped)
		f.AwaitLabel("spare-1", v1alpha1.AddressLabel, ips[1])
		f.AwaitHolders(holding{"spare-1": ips[1], "spare-2": ips[0]})
	})
}

func TestFailoverClockRestartsAfterAnAPIOutage(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ip, _ := oneHolder(f, "failover: {after: 3s}")
	f.Join("spare")
	f.Ready("a", false)
	f.Resyncs(1)
	f.KillAPIServer()
	f.ExpectDenials = true
	f.Resyncs(6)
	restarted := time.Now()
	f.Must(f.StartAPIServer(t.Context()))
	f.AwaitHolders(holding{"spare": ip})
	if waited := f.Cloud.History()[1].At.Sub(restarted); waited < 3*time.Second {
		t.Errorf("the address was taken %s after the API server came back", waited)
	}
}

func TestFailoverThatWasDueBeforeAnAPIOutageWaitsAgain(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	proxy := f.ThroughProxy()
	ip, _ := oneHolder(f, "failover: {after: 3s}")
	f.Join("spare")
	// The outage begins with the read that is to confirm the order.
	var outage atomic.Pointer[time.Time]
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/addresspools/sip") && outage.CompareAndSwap(nil, new(time.Now())) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(w, r)
	})
	f.Ready("a", false)
	f.AwaitHolders(holding{"spare": ip})
	if waited := f.Cloud.History()[1].At.Sub(*outage.Load()); waited < 3*time.Second {
		t.Errorf("the address was taken %s after the outage", waited)
	}
}

func TestMoveIsAskedOnceAndRefusedBeforeAnythingIsDetached(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ips := f.Reserve(2)
		f.Pool()
		f.Join("a", "b", "c")
		f.JoinAs(sandbox.NodeSpec{Name: "web", Labels: map[string]string{}})
		f.Start()
		f.AwaitHolders(holding{"a": ips[0], "b": ips[1]})
		answered := func(r *v1alpha1.PublicAddress) bool { return len(r.Annotations) == 0 }
		f.Unchanged(func() {
			for node, why := range map[string]string{"nobody": "no such node", "web": "no such node", "b": "has an address already"} {
				f.Must(f.AskMove(ips[0], node))
				f.AwaitEvent(ips[0], "Warning", "MoveRefused", `"`+node+`": `)
				f.AwaitRecord(ips[0], func(r *v1alpha1.PublicAddress) bool {
					return answered(r) && strings.Contains(fmt.Sprint(r.Status.Conditions), why)
				})
			}
		})
		f.Must(f.AskMove(ips[0], " C\n"))
		f.AwaitHolders(holding{"c": ips[0], "b": ips[1]})
		f.AwaitRecord(ips[0], func(r *v1alpha1.PublicAddress) bool {
			return answered(r) && meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionMoveRefused) == nil
		})
	})
}

func TestFailedMoveGoesBack(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip, _ := oneHolder(f, "handover: WhenLeaving")
		f.Join("broken")
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Instance: f.InstanceOf("broken").ID, Times: 1, Effect: simulator.Refuse})
		f.Cordon("a")
		f.AwaitEvent("broken", "Warning", "AttachFailed", ip)
		f.AwaitRecord(ip, func(r *v1alpha1.PublicAddress) bool { return r.Status.Reason == "PutBack" })
		f.AwaitHolders(holding{"a": ip})
		f.Unchanged(func() {})
		if !f.InstanceOf("broken").PublicIP.IsValid() {
			t.Error("the failed target is left without a public IP")
		}
	})
}

func TestPauseLetsABegunMoveFinish(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ip, _ := oneHolder(f)
		f.Join("b")
		trap := f.TrapBefore(simulator.Fault{Action: f.Actions().Detach})
		f.Must(f.AskMove(ip, "b"))
		trap.Await()
		f.Pool("paused: true")
		f.AwaitCondition("sip", v1alpha1.ConditionReady, "Paused", "")
		trap.Open()
		f.Eventually(settled(f, holding{"b": ip}, "a"))
	})
}
