package dns_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestReverseDNS(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		f.Cloud.Behave(func(b *simulator.Behaviour) { b.VerifiedDomains = []string{"example.com"} })
		ip := f.Reserve(1)[0]
		// At each moment of the way, the PTR is a name that points back.
		awaitPTR := func(want string) {
			t.Helper()
			f.Eventually(3*time.Minute, func() error {
				got := f.Cloud.PTR(ip)
				if got != "" && !slices.ContainsFunc(f.Cloud.Records(f.zone), func(r simulator.Record) bool { return r.Name == got && r.Type == "A" }) {
					t.Errorf("the PTR %s has no A record", got)
				}
				if got != want {
					return fmt.Errorf("the PTR is %q; the pool has %q", got, f.Events("sip"))
				}
				return nil
			})
		}
		f.CreatePool(v1alpha1.AddressPoolSpec{
			Pods: virtual.Pods(v1alpha1.AddressFollowsPod), DNS: &v1alpha1.PoolDNS{TTLSeconds: 60, PerAddress: &v1alpha1.PerAddressName{Pattern: "mail-{ip}.example.com", Reverse: true}},
		})
		f.JoinPool("a", "b")
		lift := f.Cloud.Inject(simulator.Fault{Action: f.change, Effect: simulator.Throttle})
		f.start("--controllers=address,dns")
		workload := f.RunWorkload("StatefulSet", 1)
		time.Sleep(time.Minute)
		awaitPTR("")
		if name := workload.Pods()[0].Annotations[v1alpha1.PodHostnameAnnotation]; name != "mail-203-0-113-1.example.com" {
			t.Errorf("the pod was told the name %q", name)
		}
		lift()
		awaitPTR("mail-203-0-113-1.example.com.")

		workload.Fit(func(_, node string) bool { return node == "b" })
		workload.Evict("sip-0")
		f.AwaitHolders(2*time.Minute, virtual.Holding{"b": ip})
		awaitPTR("mail-203-0-113-1.example.com.")

		f.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.DNS.PerAddress.Pattern = "mx-{ip}.example.com" })
		awaitPTR("mx-203-0-113-1.example.com.")
		f.awaitRecords(time.Minute, records{"mx-203-0-113-1 A": ip.String()})

		f.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.DNS = nil })
		awaitPTR("")
		f.awaitRecords(time.Minute, records{})
		if time.Sleep(15 * time.Minute); len(f.Records()[0].Annotations) > 0 {
			t.Errorf("the record has %v", f.Records()[0].Annotations)
		}
	})
}

func TestARefusedPTRIsReported(t *testing.T) {
	eachCloud(t, func(_ *testing.T, f fixture) {
		f.Cloud.Inject(simulator.Fault{Action: "ec2:ModifyAddressAttribute", Effect: simulator.Deny})
		f.Reserve(1)
		f.JoinPool("a")
		f.CreatePool(v1alpha1.AddressPoolSpec{})
		f.start("--controllers=address,dns")
		time.Sleep(time.Minute)
		f.EditPool(func(pool *v1alpha1.AddressPool) {
			pool.Spec.DNS = &v1alpha1.PoolDNS{TTLSeconds: 60, PerAddress: &v1alpha1.PerAddressName{Pattern: "mail-{ip}.example.com", Reverse: true}}
		})
		f.AwaitEvent("sip", "PTRNotSet")
	})
}

var withReverse = &v1alpha1.PoolDNS{TTLSeconds: 60, PerAddress: &v1alpha1.PerAddressName{Pattern: "mail-{ip}.example.com", Reverse: true}}

func TestOneTakenNameCostsTheOtherPTRsNoCalls(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		f := fixture{Cluster: c, zone: c.Cloud.AddZone("example.com", false)}
		f.Reserve(20)
		f.setRecord("mail-203-0-113-7", "A", "192.0.2.1")
		f.CreatePool(v1alpha1.AddressPoolSpec{DNS: withReverse})
		f.start("--controllers=address,dns")
		time.Sleep(30 * time.Minute)
		before := len(f.Cloud.Calls())
		time.Sleep(time.Hour)
		reads := slices.DeleteFunc(f.Cloud.Calls()[before:], func(call simulator.Call) bool { return call.Action != "ec2:DescribeAddressesAttribute" })
		if len(reads) == 0 || len(reads) > 20*6 {
			t.Errorf("20 PTRs were read %d times in an hour", len(reads))
		}
	})
}

func TestADeletedPoolsPTRsGoWithItsNames(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		f.Cloud.Behave(func(b *simulator.Behaviour) { b.VerifiedDomains = []string{"example.com"} })
		ip := f.Reserve(1)[0]
		f.JoinPool("a")
		f.CreatePool(v1alpha1.AddressPoolSpec{DNS: withReverse})
		f.start("--controllers=address,dns")
		f.Until(10*time.Minute, "the PTR is set", func() bool { return f.Cloud.PTR(ip) != "" })
		time.Sleep(time.Minute)
		f.Must(f.Mooring.MooringV1alpha1().AddressPools().Delete(t.Context(), "sip", metav1.DeleteOptions{}))
		f.Until(10*time.Minute, "the pool has gone", func() bool { return len(f.Pools()) == 0 })
		f.awaitRecords(time.Minute, records{})
		if ptr := f.Cloud.PTR(ip); ptr != "" {
			t.Errorf("the PTR is %s", ptr)
		}
	})
}
