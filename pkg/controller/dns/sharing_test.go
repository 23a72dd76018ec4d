package dns_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func (f fixture) createIngress(namespace string, meta metav1.ObjectMeta, target networkingv1.IngressLoadBalancerIngress) {
	f.T.Helper()
	client := f.Kube.NetworkingV1().Ingresses(namespace)
	ingress, err := client.Create(f.T.Context(), &networkingv1.Ingress{ObjectMeta: meta}, metav1.CreateOptions{})
	f.Must(err)
	ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{target}
	_, err = client.UpdateStatus(f.T.Context(), ingress, metav1.UpdateOptions{})
	f.Must(err)
}

func TestTheNextLeaderKeepsADeletedOwnersNameForAnHour(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		leader := f.start()
		f.createService("web", "www.example.com", "192.0.2.1")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.1"})
		f.createIngress("tenant", annotated("thief", "www.example.com"), networkingv1.IngressLoadBalancerIngress{IP: "192.0.2.2"})
		f.deleteService("web")
		f.awaitRecords(time.Minute, records{})
		time.Sleep(10 * time.Second)
		leader.Kill()
		f.start("--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m", "--leader-elect-retry-period=1m")
		time.Sleep(59 * time.Minute)
		f.awaitRecords(time.Second, records{})
		f.awaitRecords(2*time.Minute, records{"www A": "192.0.2.2"})
	})
}

func TestAServiceThatLosesItsLoadBalancerLosesItsRecords(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.start()
		f.createService("web", "www.example.com", "192.0.2.1")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.1"})
		f.setIP("web", "")
		time.Sleep(4*time.Minute + 50*time.Second)
		f.awaitRecords(time.Second, records{"www A": "192.0.2.1"})
		f.awaitRecords(20*time.Second, records{})
		f.setIP("web", "192.0.2.2")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.2"})
	})
}

func TestARebuiltClusterRemovesNothingAtFirst(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		_, err := f.Kube.CoreV1().Services("default").Create(t.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"}}, metav1.CreateOptions{})
		f.Must(err)
		f.setRecord("www", "A", "192.0.2.1")
		f.setRecord("_mooring.www", "TXT", `"mooring/1 cluster=test object=Service/default/web types=A serial=1 uid=earlier"`)
		f.start()
		time.Sleep(time.Minute)
		f.wantChanges(0)
		f.createService("web", "www.example.com", "192.0.2.1")
		f.awaitEvent("web", "ownership recorded")
		f.deleteService("web")
		f.awaitRecords(time.Minute, records{})
	})
}

func TestADualStackLoadBalancerGetsBothAliases(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *virtual.Cluster) {
		f := fixture{Cluster: c, zone: c.Cloud.AddZone("example.com", false)}
		f.start()
		meta := annotated("web", "example.com")
		meta.Annotations["alb.ingress.kubernetes.io/ip-address-type"] = "dualstack"
		f.createIngress("default", meta, networkingv1.IngressLoadBalancerIngress{Hostname: "web-1.us-east-1.elb.amazonaws.com"})
		f.awaitRecords(time.Minute, records{"example.com. A": "", "example.com. AAAA": ""})

		f.createIngress("default", annotated("far", "example.com"), networkingv1.IngressLoadBalancerIngress{Hostname: "web-1.xx-west-9.elb.amazonaws.com"})
		f.awaitEvent("far", "in a region that this release knows")
	})
}

func TestNamesLeaveAnAddressThatIsGivenBack(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		ips := f.Reserve(2)
		f.CreatePool(v1alpha1.AddressPoolSpec{DNS: &v1alpha1.PoolDNS{
			Hostnames: []string{"sip.example.com", "sip.exmaple.com"}, TTLSeconds: 60, PerAddress: &v1alpha1.PerAddressName{Pattern: "{ip}.example.com"},
		}})
		f.JoinPool("a")
		f.start("--controllers=address")
		f.awaitRecords(2*time.Minute, records{"sip A": "203.0.113.1", "203-0-113-1 A": "203.0.113.1", "203-0-113-2 A": "203.0.113.2"})
		f.Cloud.SetState(f.InstanceOf("a").ID, simulator.Terminated)
		f.DeleteNode("a")
		time.Sleep(time.Minute)
		f.awaitRecords(time.Second, records{"sip A": "203.0.113.1", "203-0-113-1 A": "203.0.113.1", "203-0-113-2 A": "203.0.113.2"})
		f.Cloud.Release(ips[0])
		f.awaitRecords(time.Minute, records{"203-0-113-2 A": "203.0.113.2"})
		if !slices.ContainsFunc(f.Records(), func(r *v1alpha1.PublicAddress) bool { return r.Name == "203.0.113.1" }) {
			t.Error("the address's history is gone")
		}
		f.Cloud.Release(ips[1])
		f.awaitRecords(time.Minute, records{})
	})
}

func TestTheSameNameTwiceInAPoolIsReported(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.Reserve(1)
		f.CreatePool(v1alpha1.AddressPoolSpec{DNS: &v1alpha1.PoolDNS{
			Hostnames: []string{"203-0-113-1.example.com"}, TTLSeconds: 60, PerAddress: &v1alpha1.PerAddressName{Pattern: "{ip}.example.com"},
		}})
		f.start("--controllers=address")
		f.awaitEvent("sip", "Warning HostnameTaken: 203-0-113-1.example.com is asked for twice")
	})
}

func TestAPoolsHostnameListsOnlyWhatHasAPod(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.Reserve(2)
		f.CreatePool(v1alpha1.AddressPoolSpec{Pods: virtual.Pods(v1alpha1.AddressFollowsPod), DNS: &v1alpha1.PoolDNS{Hostnames: []string{"sip.example.com"}, TTLSeconds: 60}})
		f.JoinPool("a", "b")
		f.start("--controllers=address")
		w := f.RunWorkload("StatefulSet", 2)
		f.awaitRecords(2*time.Minute, records{"sip A": "203.0.113.1 203.0.113.2"})
		w.Scale(1)
		f.Until(time.Minute, "one pod is left", func() bool { return len(w.Serving()) == 1 })
		for _, node := range f.Nodes() {
			f.EditNode(node.Name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
		}
		time.Sleep(time.Minute)
		for node := range w.Serving() {
			f.awaitRecords(time.Second, records{"sip A": f.InstanceOf(node).PublicIP.String()})
		}
	})
}
