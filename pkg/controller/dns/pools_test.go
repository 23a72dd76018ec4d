package dns_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
)

func TestEachAddressGetsAName(t *testing.T) {
	eachCloud(t, func(t *testing.T, f fixture) {
		for _, name := range []string{"MX1", "", "a,b", "nat"} {
			address := simulator.Address{Tags: map[string]string{"pool": "sip", "name": name}}
			if name == "nat" {
				address.Service = name
			}
			f.Cloud.Reserve(address)
		}
		naming := &v1alpha1.PerAddressName{Pattern: "mail-{ip}.example.com"}
		f.CreatePool(v1alpha1.AddressPoolSpec{DNS: &v1alpha1.PoolDNS{TTLSeconds: 60, PerAddress: naming}})
		replica := f.start("--controllers=address")
		byPattern := records{"mail-203-0-113-1 A": "203.0.113.1", "mail-203-0-113-2 A": "203.0.113.2", "mail-203-0-113-3 A": "203.0.113.3"}
		f.awaitRecords(time.Minute, byPattern)
		time.Sleep(time.Minute)

		// The names outlast a holder, and the loss of the records.
		changes := len(f.Cloud.RecordChanges())
		f.JoinPool("a")
		time.Sleep(time.Minute)
		f.Must(replica.Stop())
		for _, record := range f.Records() {
			f.Must(f.Mooring.MooringV1alpha1().PublicAddresses().Delete(t.Context(), record.Name, metav1.DeleteOptions{}))
		}
		f.Cloud.Behave(func(b *simulator.Behaviour) { b.Latency = time.Second })
		f.start("--controllers=address")
		if time.Sleep(time.Minute); len(f.Cloud.RecordChanges()) != changes {
			t.Errorf("got %+v", f.Cloud.RecordChanges()[changes:])
		}

		rename := func(naming v1alpha1.PerAddressName) {
			f.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.DNS.PerAddress = &naming })
			time.Sleep(time.Minute)
		}
		for _, typo := range []v1alpha1.PerAddressName{{Tag: "Name"}, {Pattern: "{ip}-{IP}.example.com"}, {Pattern: "{ip}.exmaple.com"}} {
			rename(typo)
			f.awaitRecords(time.Second, byPattern)
		}
		rename(v1alpha1.PerAddressName{Tag: "name", Pattern: "{tag}.example.com"})
		byPattern["mx1 A"] = "203.0.113.1"
		f.awaitRecords(time.Second, byPattern)
		f.awaitEvent("sip", `address 203.0.113.2 has no tag "name"`)
		f.awaitEvent("sip", `must be one name, and is "a,b"`)
		rename(v1alpha1.PerAddressName{Pattern: "{ip}.example.com"})
		f.awaitRecords(time.Second, records{"203-0-113-1 A": "203.0.113.1", "203-0-113-2 A": "203.0.113.2", "203-0-113-3 A": "203.0.113.3"})
	})
}
