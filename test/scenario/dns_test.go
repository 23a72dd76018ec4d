package scenario

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/test/internal/harness"
)

type answers = harness.Answers

func deleteService(f *fixture, name string) {
	f.TB.Helper()
	f.Must(f.Kube.CoreV1().Services("default").Delete(f.TB.Context(), name, metav1.DeleteOptions{}))
}

func TestOneBadNameBlocksNoOther(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		zone := f.Zone()
		f.Cloud.SetRecord(zone, harness.Record("shop", "CNAME", "shop.example.net."))
		f.Cloud.ProtectNames(zone, "locked.example.com.")
		f.Service("web", harness.Named("a b.example.com,shop.example.com,locked.example.com,example.org,good.example.com,more.example.com"), "192.0.2.1")
		f.Start()
		want := answers{"shop CNAME": "shop.example.net.", "good A": "192.0.2.1", "more A": "192.0.2.1"}
		f.AwaitAnswers(zone, want)
		f.AwaitEvent("web", "Warning", "InvalidHostname", `"a b.example.com"`)
		f.AwaitEvent("web", "Warning", "HostnameTaken", "shop.example.com has other CNAME records")
		f.AwaitEvent("web", "Warning", "NoDNSZone", "example.org is outside the zones")
		f.AwaitEvent("web", "Warning", "DNSRecordRefused", "locked.example.com")

		f.Cloud.ProtectNames(zone)
		want["locked A"] = "192.0.2.1"
		f.AwaitAnswers(zone, want)
	})
}

func TestASourceWithoutAnAddressKeepsItsRecord(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		zone := f.Zone()
		f.Start()
		f.Ingress("first", harness.Named("www.example.com"), "192.0.2.1")
		f.AwaitAnswers(zone, answers{"www A": "192.0.2.1"})
		f.ZoneUnchanged(func() {
			f.Ingress("first", harness.Named("www.example.com"))
			f.Service("second", harness.Named("www.example.com"), "192.0.2.2")
			f.AwaitEvent("second", "Warning", "HostnameTaken", "belongs to Ingress/default/first")
		})
		f.Must(f.Kube.NetworkingV1().Ingresses("default").Delete(t.Context(), "first", metav1.DeleteOptions{}))
		f.AwaitAnswers(zone, answers{"www A": "192.0.2.2"})
		deleteService(f, "second")
		f.AwaitAnswers(zone, answers{})
	})
}

func TestSeveralZones(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		public, private, child := f.Zone(), f.Cloud.AddZone("example.com", true), f.Cloud.AddZone("eu.example.com", false)
		f.Start("--dns-zone", public, "--dns-zone", private+","+child)
		f.Service("inner", harness.Named("db.example.com")+", mooring.dev/dns-zone: "+private, "10.0.0.1")
		f.Service("unsure", harness.Named("www.example.com,www.eu.example.com"), "192.0.2.1")
		f.AwaitEvent("unsure", "Warning", "NoDNSZone", "choose with the annotation mooring.dev/dns-zone")
		f.AwaitAnswers(private, answers{"db A": "10.0.0.1"})
		f.AwaitAnswers(child, answers{"www.eu A": "192.0.2.1"})
		f.AwaitAnswers(public, answers{})

		f.Service("inner", harness.Named("db.example.com")+", mooring.dev/dns-zone: Public", "10.0.0.1")
		f.AwaitAnswers(public, answers{"db A": "10.0.0.1"})
		f.AwaitAnswers(private, answers{})
	})
}

func TestTwoClustersInOneZone(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, one *fixture) {
		zone := one.Zone()
		two := harness.In(t, one.Cloud, "two")
		two.Env = one.Env
		one.Start()
		two.Start()
		one.Service("web", harness.Named("one.example.com,shared.example.com"), "192.0.2.1")
		one.AwaitAnswers(zone, answers{"one A": "192.0.2.1", "shared A": "192.0.2.1"})
		two.Service("web", harness.Named("two.example.com,shared.example.com"), "192.0.2.2")
		two.AwaitEvent("web", "Warning", "HostnameTaken", "in the cluster")
		one.AwaitAnswers(zone, answers{"one A": "192.0.2.1", "shared A": "192.0.2.1", "two A": "192.0.2.2"})
		one.ZoneUnchanged(func() { two.ZoneUnchanged(func() {}) })
		deleteService(one, "web")
		one.AwaitAnswers(zone, answers{"shared A": "192.0.2.2", "two A": "192.0.2.2"})
	})
}
