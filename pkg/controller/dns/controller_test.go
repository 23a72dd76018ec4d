package dns_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestMain(m *testing.M) { virtual.Main(m) }

// resyncPeriod is the default of --dns-resync-period.
const resyncPeriod = 5 * time.Minute

// records maps a name and a type, such as "www A", to the values.
type records = map[string]string

// fixture is a cluster with the zone example.com.
type fixture struct {
	*virtual.Cluster
	zone string
	// list and change are the cloud's names for those calls.
	list, change string
}

func eachCloud(t *testing.T, test func(*testing.T, fixture)) {
	for kind, f := range map[simulator.Kind]fixture{
		simulator.AWS: {list: "route53:ListResourceRecordSets", change: "route53:ChangeResourceRecordSets"},
		simulator.GCP: {list: "dns.resourceRecordSets.list", change: "dns.changes.create"},
	} {
		t.Run(string(kind), func(t *testing.T) {
			virtual.Run(t, kind, func(t *testing.T, c *virtual.Cluster) {
				f.Cluster, f.zone = c, c.Cloud.AddZone("example.com", false)
				test(t, f)
			})
		})
	}
}

func (f fixture) start(args ...string) *virtual.Replica {
	f.T.Helper()
	return f.Start(append([]string{"--controllers=dns", "--cluster-name=test", "--dns-zone=" + f.zone}, args...)...)
}

func annotated(name, hostnames string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.HostnamesAnnotation: hostnames}}
}

func (f fixture) createService(name, hostnames, ip string) {
	f.T.Helper()
	service := &corev1.Service{ObjectMeta: annotated(name, hostnames), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
	_, err := f.Kube.CoreV1().Services("default").Create(f.T.Context(), service, metav1.CreateOptions{})
	f.Must(err)
	f.setIP(name, ip)
}

func (f fixture) setIP(name, ip string) {
	f.T.Helper()
	client := f.Kube.CoreV1().Services("default")
	service, err := client.Get(f.T.Context(), name, metav1.GetOptions{})
	f.Must(err)
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip}}
	_, err = client.UpdateStatus(f.T.Context(), service, metav1.UpdateOptions{})
	f.Must(err)
}

func (f fixture) deleteService(name string) {
	f.T.Helper()
	f.Must(f.Kube.CoreV1().Services("default").Delete(f.T.Context(), name, metav1.DeleteOptions{}))
}

// setRecord changes the zone behind the controller's back.
func (f fixture) setRecord(name, kind string, values ...string) {
	f.Cloud.SetRecord(f.zone, simulator.Record{Name: name + ".example.com.", Type: kind, TTL: 300, Values: values})
}

// awaitRecords waits until the zone's A, AAAA and CNAME records are exactly these.
func (f fixture) awaitRecords(limit time.Duration, want records) {
	f.T.Helper()
	f.Eventually(limit, func() error {
		got := records{}
		for _, r := range f.Cloud.Records(f.zone) {
			if slices.Contains([]string{"A", "AAAA", "CNAME"}, r.Type) {
				got[strings.TrimSuffix(r.Name, ".example.com.")+" "+r.Type] = strings.Join(r.Values, " ")
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the zone has %v, want %v", got, want)
		}
		return nil
	})
}

func (f fixture) awaitEvent(object, text string) {
	f.T.Helper()
	f.Eventually(time.Minute, func() error {
		if events := strings.Join(f.Events(object), "\n"); !strings.Contains(events, text) {
			return fmt.Errorf("no Event has %q:\n%s", text, events)
		}
		return nil
	})
}

func (f fixture) wantChanges(want int) {
	f.T.Helper()
	if changes := f.Cloud.RecordChanges(); len(changes) != want {
		f.T.Errorf("want %d changes to the zone, got %+v", want, changes)
	}
}

func TestServiceIsPublishedChangedAndRemoved(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		f.start()
		f.createService("web", "www.example.com", "192.0.2.1")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.1"})
		f.awaitEvent("web", "Normal DNSChanged: www.example.com: A 192.0.2.1")
		f.setIP("web", "2001:db8::1")
		f.awaitRecords(time.Minute, records{"www AAAA": "2001:db8::1"})
		f.deleteService("web")
		f.awaitRecords(time.Minute, records{})
		f.wantChanges(3)
		if left := f.Cloud.Records(f.zone); len(left) != 2 {
			t.Errorf("want only the NS and SOA records, got %+v", left)
		}
	})
}

func TestIngressWithAHostnameGetsACNAME(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		f.start()
		client := f.Kube.NetworkingV1().Ingresses("default")
		ingress, err := client.Create(t.Context(), &networkingv1.Ingress{ObjectMeta: annotated("web", "www.example.com")}, metav1.CreateOptions{})
		f.Must(err)
		ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{Hostname: "lb.example.net"}}
		ingress, err = client.UpdateStatus(t.Context(), ingress, metav1.UpdateOptions{})
		f.Must(err)
		f.awaitRecords(time.Minute, records{"www CNAME": "lb.example.net."})

		ingress.Annotations = nil
		_, err = client.Update(t.Context(), ingress, metav1.UpdateOptions{})
		f.Must(err)
		f.awaitRecords(time.Minute, records{})
	})
}

func TestPoolPublishesTheAddressesOfReadyNodes(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		ips := f.Reserve(2)
		f.CreatePool(v1alpha1.AddressPoolSpec{DNS: &v1alpha1.PoolDNS{Hostnames: []string{"sip.example.com"}, TTLSeconds: 60}})
		f.JoinPool("a", "b")
		f.start("--controllers=address")
		f.awaitRecords(2*time.Minute, records{"sip A": ips[0].String() + " " + ips[1].String()})
		f.SetReady("a", false)
		f.awaitRecords(time.Minute, records{"sip A": f.InstanceOf("b").PublicIP.String()})
	})
}

func TestNamesOfOthersAreLeftAlone(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.setRecord("manual", "A", "198.51.100.1")
		f.setRecord("theirs", "A", "198.51.100.2")
		f.setRecord("_mooring.theirs", "TXT", `"mooring/1 cluster=other object=Service/x/y types=A"`)
		f.start()
		f.createService("web", "manual.example.com,theirs.example.com,www.example.com", "192.0.2.1")
		f.awaitEvent("web", "manual.example.com has other A records, which are not Mooring's")
		f.awaitEvent("web", `theirs.example.com belongs to Service/x/y in the cluster "other"`)
		f.awaitRecords(time.Minute, records{"manual A": "198.51.100.1", "theirs A": "198.51.100.2", "www A": "192.0.2.1"})
		f.deleteService("web")
		f.awaitRecords(time.Minute, records{"manual A": "198.51.100.1", "theirs A": "198.51.100.2"})
	})
}

func TestNamePassesToTheNextServiceThatWantsIt(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.start()
		f.createService("old", "www.example.com", "192.0.2.1")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.1"})
		f.createService("new", "www.example.com", "192.0.2.2")
		f.awaitEvent("new", "Warning HostnameTaken: www.example.com belongs to Service/default/old")
		f.deleteService("old")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.2"})
		f.wantChanges(2)
	})
}

func TestResyncRepairsManualChanges(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.start()
		f.createService("web", "a.example.com,b.example.com", "192.0.2.1")
		want := records{"a A": "192.0.2.1", "b A": "192.0.2.1"}
		f.awaitRecords(time.Minute, want)
		f.setRecord("a", "A", "198.51.100.1")
		f.setRecord("b", "A")
		f.awaitRecords(resyncPeriod+time.Minute, want)
		time.Sleep(resyncPeriod + time.Minute)
		f.wantChanges(2)
	})
}

func TestChangeWithALostReplyIsNotSentAgain(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		f.Cloud.Inject(simulator.Fault{Action: f.change, Times: 1, Effect: simulator.LoseReply})
		f.start()
		f.createService("web", "www.example.com", "192.0.2.1")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.1"})
		time.Sleep(10 * time.Second)
		f.setIP("web", "192.0.2.2")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.2"})
		if sent := slices.DeleteFunc(f.Cloud.Calls(), func(call simulator.Call) bool { return call.Action != f.change }); len(sent) != 2 {
			t.Errorf("want 2 calls that change the zone, got %+v", sent)
		}
	})
}

func TestChangeThatLosesARaceOverwritesNothing(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.start()
		f.createService("web", "a.example.com,b.example.com", "192.0.2.1")
		f.awaitRecords(time.Minute, records{"a A": "192.0.2.1", "b A": "192.0.2.1"})
		f.Cloud.Inject(simulator.Fault{Action: f.change, Times: 1, Before: func() {
			f.setRecord("_mooring.a", "TXT", `"mooring/1 cluster=other object=Service/x/y types=A"`)
		}})
		f.setIP("web", "192.0.2.2")
		f.awaitEvent("web", `in the cluster "other"`)
		f.awaitRecords(time.Minute, records{"a A": "192.0.2.1", "b A": "192.0.2.2"})
	})
}

func TestRefusedNameHoldsUpNoOther(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.Cloud.ProtectNames(f.zone, "b.example.com.")
		f.start()
		f.createService("web", "a.example.com,b.example.com,c.example.com", "192.0.2.1")
		f.awaitEvent("web", "Warning DNSRecordRefused: b.example.com")
		f.awaitRecords(time.Minute, records{"a A": "192.0.2.1", "c A": "192.0.2.1"})
		f.Cloud.ProtectNames(f.zone)
		f.awaitRecords(time.Minute, records{"a A": "192.0.2.1", "b A": "192.0.2.1", "c A": "192.0.2.1"})
	})
}

func TestNextLeaderRemovesTheNameOfADeletedService(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		leader := f.start()
		f.createService("web", "www.example.com", "192.0.2.1")
		f.awaitRecords(time.Minute, records{"www A": "192.0.2.1"})
		leader.Kill()
		f.deleteService("web")
		// If it trusted an empty listing, it would not find the records until the resync.
		f.Cloud.Inject(simulator.Fault{Action: f.list, Times: 1, Effect: simulator.Empty})
		f.start()
		f.awaitRecords(2*time.Minute, records{})
	})
}

func TestUnapprovedAddressLeavesTheNameUnlessNoOtherServes(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		ips := f.Reserve(2)
		f.CreatePool(v1alpha1.AddressPoolSpec{DNS: &v1alpha1.PoolDNS{Hostnames: []string{"sip.example.com"}, TTLSeconds: 60}})
		f.JoinPool("a", "b")
		f.start("--controllers=address")
		f.AwaitHolders(time.Minute, virtual.Holding{"a": ips[0], "b": ips[1]})
		published := func(want string) {
			f.Until(time.Minute, "the name has only "+want, func() bool {
				return slices.ContainsFunc(f.Cloud.Records(f.zone), func(r simulator.Record) bool { return slices.Equal(r.Values, []string{want}) })
			})
		}
		f.Approve(ips[1])
		published(ips[1].String())
		f.SetReady("b", false)
		published(ips[0].String())
	})
}

func TestAWildcardDoesNotBecomeACNAMEThatResolvesThroughItself(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		f.createService("web", "*.apps.example.com", "192.0.2.1")
		f.start()
		time.Sleep(time.Minute)
		client := f.Kube.CoreV1().Services("default")
		service, err := client.Get(t.Context(), "web", metav1.GetOptions{})
		f.Must(err)
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.apps.example.com"}}
		_, err = client.UpdateStatus(t.Context(), service, metav1.UpdateOptions{})
		f.Must(err)
		f.awaitEvent("web", "would resolve through that name")
		time.Sleep(time.Hour)
		hasType := func(kind string) bool {
			return slices.ContainsFunc(f.Cloud.Records(f.zone), func(r simulator.Record) bool { return r.Type == kind })
		}
		if !hasType("A") || hasType("CNAME") {
			t.Errorf("the zone has %+v", f.Cloud.Records(f.zone))
		}
		f.setRecord("lb.apps", "A", "192.0.2.2")
		f.Until(2*resyncPeriod, "the wildcard is a CNAME", func() bool { return hasType("CNAME") })
	})
}
