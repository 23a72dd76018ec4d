package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRangeThatHoldsTheServiceIPWaitsForTheServiceRange(t *testing.T) {
	f := podCIDRFixture(t)
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/servicecidrs") {
			forward = http.NotFoundHandler()
		}
		forward.ServeHTTP(w, r)
	})
	var service *corev1.Service
	f.Eventually(func() (err error) {
		service, err = f.Kube.CoreV1().Services("default").Get(t.Context(), "kubernetes", metav1.GetOptions{})
		return err
	})
	network := strings.TrimSuffix(service.Spec.ClusterIP, ".0.1")
	f.Range("pods", slash24s, "ipv4: "+network+".0.0/16")
	f.Join("a")
	replica := f.Start()
	f.AwaitEvent("a", "Warning", "ServiceRangeUnknown", "set --service-cluster-ip-range")
	replica.Signal(syscall.SIGTERM)
	f.AwaitExit(replica)
	f.Start("--service-cluster-ip-range=" + network + ".0.0/24")
	f.AwaitPodCIDRs("a", network+".1.0/24")
}

func TestPodCIDRWaitsForNodeIPAMController(t *testing.T) {
	f := podCIDRFixture(t)
	leases := f.Kube.CoordinationV1().Leases("kube-system")
	lease, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "node-ipam-controller"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("rival"), LeaseDurationSeconds: new(int32(3)), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})
	f.Must(err)
	f.Range("pods", slash24s, "ipv4: 10.1.0.0/16")
	f.Join("a")
	f.Start()
	f.Eventually(func() error {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		lease, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
		f.Must(err)
		if got := plugin(f, true, "why", "a"); !strings.Contains(got, "holds the Lease kube-system/node-ipam-controller") {
			return fmt.Errorf("why says %s", got)
		}
		return nil
	})
	f.AwaitPodCIDRs("a", "10.1.0.0/24")
}

func TestUninitializedNodeWaitsForItsZone(t *testing.T) {
	f := podCIDRFixture(t)
	f.Range("default", slash24s, "ipv4: 10.1.0.0/16")
	f.Range("zone", slash24s, "ipv4: 10.2.0.0/16", "nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}")
	f.Start()
	f.Must(f.Register(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "early"},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: corev1.TaintEffectNoSchedule}}},
	}))
	f.Must(f.Register(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "later"}}))
	f.AwaitPodCIDRs("later", "10.1.0.0/24")
	f.Edit("early", func(node *corev1.Node) {
		node.Labels, node.Spec.Taints = map[string]string{corev1.LabelTopologyZone: "a"}, nil
	})
	f.AwaitPodCIDRs("early", "10.2.0.0/24")
}
