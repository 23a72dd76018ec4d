package e2e

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

type answers = harness.Answers

func TestDNSFollowsAService(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		zone := f.Zone()
		f.Cloud.Behave(func(b *simulator.Behaviour) { b.PageSize = 3 })
		replica := f.Start()
		f.Service("web", harness.Named(" WWW.Example.com. , *.bücher.example.com,")+", mooring.dev/ttl: '60'", "192.0.2.2", "2001:db8::1", "192.0.2.1")
		addresses := answers{
			"www A": "192.0.2.1 192.0.2.2", "www AAAA": "2001:db8::1", "*.xn--bcher-kva A": "192.0.2.1 192.0.2.2", "*.xn--bcher-kva AAAA": "2001:db8::1",
		}
		f.AwaitAnswers(zone, addresses)
		f.AwaitEvent("web", "Normal", "DNSChanged", "www.example.com: A 192.0.2.1 192.0.2.2")
		f.Until("two names are counted", func() bool { return f.Metric(replica, "mooring_dns_names") == 2 })

		f.Balance("web", "lb.example.net")
		f.AwaitAnswers(zone, answers{"www CNAME": "lb.example.net.", "*.xn--bcher-kva CNAME": "lb.example.net."})
		f.Balance("web", "192.0.2.1", "192.0.2.2", "2001:db8::1")
		f.AwaitAnswers(zone, addresses)
		changes := f.Cloud.RecordChanges()
		if len(changes) != 3 || changes[0].Added[0].TTL != 60 {
			t.Errorf("want one change for each step, got %+v", changes)
		}

		f.Cloud.SetRecord(zone, harness.Record("www", "A", "198.51.100.1"))
		f.Cloud.SetRecord(zone, harness.Record("www", "AAAA"))
		f.AwaitAnswers(zone, addresses)

		replica.Kill()
		f.Service("web", "", "192.0.2.1")
		f.StartAlone()
		f.Until("only SOA and NS are left", func() bool { return len(f.Cloud.Records(zone)) == 2 })
	})
}

func TestDNSNeedsNoCRDAndOnlyItsOwnRBAC(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), onlyFor(t, "dns")...))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	zone := f.Zone()
	// Whether this pool exists cannot be told, so its record stays.
	f.Cloud.SetRecord(zone, harness.Record("sip", "A", "203.0.113.1"))
	f.Cloud.SetRecord(zone, harness.Record("_mooring.sip", "TXT", `"mooring/1 cluster=prod object=AddressPool/sip types=A"`))
	f.Start("--cluster-name=prod")
	f.Service("web", harness.Named("www.example.com"), "192.0.2.1")
	f.AwaitAnswers(zone, answers{"www A": "192.0.2.1", "sip A": "203.0.113.1"})
}

func TestAPoolsNameFollowsItsLiveAddresses(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		zone := f.Zone()
		f.Reserve(2)
		f.Pool("dns: {hostnames: [SIP.example.com.]}")
		f.Join("a", "b")
		f.Start("--controllers=address,dns")
		holders := f.AwaitHolderCount(2)
		f.Service("own", harness.Named("a.example.com"), holders["a"])
		both := answers{"sip A": "203.0.113.1 203.0.113.2", "a A": holders["a"]}
		f.AwaitAnswers(zone, both)

		f.Cordon("a")
		f.AwaitAnswers(zone, answers{"sip A": holders["b"], "a A": holders["a"]})
		f.Ready("b", false)
		f.AwaitAnswers(zone, answers{"sip A": holders["a"], "a A": holders["a"]})
		f.End("a")
		f.Join("c")
		f.AwaitAnswers(zone, answers{"sip A": holders["a"], "a A": holders["a"]})
		f.Ready("b", true)
		f.AwaitAnswers(zone, both)
		f.DeletePool("sip")
		f.AwaitAnswers(zone, answers{"a A": holders["a"]})
	})
}

func TestALoadBalancerAtTheApex(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		const balancer = "web-1.eu-west-1.elb.amazonaws.com"
		zone := f.Zone()
		f.Start()
		f.Service("web", harness.Named("example.com"), balancer)
		if f.Cloud.Kind() == simulator.GCP {
			f.AwaitEvent("web", "Warning", "DNSRecordRefused", "apex")
			return
		}
		f.AwaitAnswers(zone, answers{"example.com. A": balancer + "."})
		if !slices.ContainsFunc(f.Cloud.Records(zone), func(r simulator.Record) bool { return r.AliasZone == "Z32O12XQLNTSW2" }) {
			t.Errorf("the zone has %+v", f.Cloud.Records(zone))
		}
		f.ZoneUnchanged(func() {})
		f.Balance("web", "192.0.2.1")
		f.AwaitAnswers(zone, answers{"example.com. A": "192.0.2.1"})
	})
}

func TestTakingOverFromEstafette(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.GCP)
	f.Grant("../../deploy/compat/estafette-google-cloud-dns.yaml")
	zone := f.Cloud.AddZone("example.com", false)
	const annotations = `estafette.io/google-cloud-dns: "true", estafette.io/google-cloud-dns-hostnames: `
	old := harness.Record("old", "A", "192.0.2.1")
	old.TTL = 120
	f.Cloud.SetRecord(zone, old)
	f.Cloud.SetRecord(zone, harness.Record("manual", "A", "198.51.100.1"))
	f.Service("old", annotations+`old.example.com, estafette.io/google-cloud-dns-state: '{"enabled":"true","hostnames":"old.example.com","ipAddress":"192.0.2.1"}'`, "192.0.2.1", "192.0.2.7")
	f.Service("clash", annotations+"manual.example.com", "192.0.2.3")
	replica := f.AwaitReady(f.Spawn([]string{"as", "estafette-google-cloud-dns", "--project", simulator.Project, "--liveness-address="}, "GOOGLE_CLOUD_DNS_ZONE="+zone, "MOORING_DNS_RESYNC_PERIOD=400ms"))
	f.Until("the name is adopted", func() bool { return f.Metric(replica, "mooring_dns_names") == 1 })
	if changes := f.Cloud.RecordChanges(); len(changes) != 1 || len(changes[0].Removed) > 0 || len(changes[0].Added) != 1 || changes[0].Added[0].Type != "TXT" {
		t.Fatalf("the takeover made %+v", changes)
	}

	f.Ingress("new", annotations+"new.example.com", "192.0.2.2")
	f.Until("the state is written", func() bool {
		ingress, err := f.Kube.NetworkingV1().Ingresses("default").Get(t.Context(), "new", metav1.GetOptions{})
		return err == nil && ingress.Annotations["estafette.io/google-cloud-dns-state"] == `{"enabled":"true","hostnames":"new.example.com","ipAddress":"192.0.2.2"}`
	})
	f.AwaitAnswers(zone, answers{"old A": "192.0.2.1", "manual A": "198.51.100.1", "new A": "192.0.2.2"})
	for _, labels := range [][]string{{`status="succeeded"`, `type="ingress"`, `initiator="watcher"`, `namespace="default"`}, {`status="failed"`}, {`status="skipped"`}} {
		f.Until(fmt.Sprint(labels, " is counted"), func() bool { return f.Metric(replica, "estafette_google_cloud_dns_record_totals", labels...) > 0 })
	}

	replica.Kill()
	f.ZoneUnchanged(func() { f.StartAlone("--controllers=dns", "--dns-zone="+zone, "--dns-resync-period=400ms") })
}

func TestAnAliasIsAdoptedAndFollowsItsLoadBalancer(t *testing.T) {
	t.Parallel()
	const old, next = "old-1.elb.eu-west-1.amazonaws.com", "next-2.elb.eu-west-1.amazonaws.com"
	f := harness.New(t, simulator.AWS)
	zone := f.Zone()
	f.Cloud.SetRecord(zone, simulator.Record{Name: "www.example.com.", Type: "A", Alias: old + ".", AliasZone: "Z2IFOLAFXWLO4F"})
	// As external-dns leaves it.
	f.Cloud.SetRecord(zone, harness.Record("www", "TXT", `"heritage=external-dns,external-dns/owner=default"`))
	f.Service("web", "mooring.dev/hostnames: www.example.com", old)
	replica := f.Start("--dns-adopt")
	f.Until("the name is adopted", func() bool { return f.Metric(replica, "mooring_dns_names") == 1 })
	if changes := f.Cloud.RecordChanges(); len(changes) != 1 || len(changes[0].Removed) > 0 {
		t.Fatalf("the takeover made %+v", changes)
	}
	f.Balance("web", next)
	f.AwaitAnswers(zone, answers{"www A": next + "."})
}

const gatewayCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gateways.gateway.networking.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: Gateway, plural: gateways}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

func TestGatewaysGetTheirNames(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), onlyFor(t, "dns")...))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	zone := f.Zone()
	replica := f.StartAlone()
	f.Must(f.Apply(t.Context(), []byte(gatewayCRD)))
	gateway := func(name, hostnames, addresses string) {
		object := &unstructured.Unstructured{}
		f.Must(yaml.Unmarshal(fmt.Appendf(nil, `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: %s, namespace: default, annotations: {mooring.dev/hostnames: %q}}
status: {addresses: [%s]}`, name, hostnames, addresses), &object.Object))
		_, err := f.Dynamic.Resource(object.GroupVersionKind().GroupVersion().WithResource("gateways")).Namespace("default").Apply(t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test"})
		f.Must(err)
	}
	gateway("ips", "a.example.com", `{value: 192.0.2.1}, {type: IPAddress, value: "2001:db8::1"}, {type: example.com/own, value: 192.0.2.9}`)
	gateway("name", "b.example.com", "{type: Hostname, value: lb.example.net}")
	f.AwaitAnswers(zone, answers{"a A": "192.0.2.1", "a AAAA": "2001:db8::1", "b CNAME": "lb.example.net."})
	gateway("ips", "", "{value: 192.0.2.1}")
	f.AwaitAnswers(zone, answers{"b CNAME": "lb.example.net."})

	// Without the permission, the records stay.
	replica.Kill()
	account := accountWith(f, "no-gateways", allow("", "services, nodes, namespaces", "get, list, watch"), allow("networking.k8s.io", "ingresses", "list, watch"), allow("mooring.dev", "'*'", "list, watch"))
	f.ExpectDenials = true
	f.AwaitLog(f.Spawn([]string{"--enable-leader-election=false"}, account), "RBAC must allow list and watch on gateways")
	f.AwaitAnswers(zone, answers{"b CNAME": "lb.example.net."})
}
