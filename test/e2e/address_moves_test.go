package e2e

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestHandoverWhenLeaving(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip, _ := f.OneHolder("handover: WhenLeaving")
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
		ip, _ := f.OneHolder("handover: WhenDrained")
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
		ip, _ := f.OneHolder("failover: {after: 2s}")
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

func TestFailoverClockRestartsAfterAnAPIOutage(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ip, _ := f.OneHolder("failover: {after: 3s}")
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
	ip, _ := f.OneHolder("failover: {after: 3s}")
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
