package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestAnOldCopyOfTheZoneDecidesNothing(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		zone := f.Zone()
		f.Cloud.SetRecord(zone, harness.Record("freed", "A", "198.51.100.1"))
		f.Cloud.SetRecord(zone, harness.Record("moved", "A", "192.0.2.1"))
		replica := f.Start("--dns-resync-period=1h", "--dns-adopt")
		f.Until("the zone is listed", func() bool { return f.Metric(replica, "mooring_dns_last_listing_timestamp_seconds") > 0 })
		f.Cloud.SetRecord(zone, harness.Record("freed", "A"))
		f.Cloud.SetRecord(zone, harness.Record("moved", "A", "198.51.100.2"))
		want, hostnames := answers{"freed A": "192.0.2.1", "moved A": "198.51.100.2"}, "freed.example.com,moved.example.com"
		for i := range 12 {
			f.Cloud.SetRecord(zone, harness.Record(fmt.Sprint("n", i), "A", "198.51.100.3"))
			want[fmt.Sprint("n", i, " A")], hostnames = "198.51.100.3", fmt.Sprintf("%s,n%d.example.com", hostnames, i)
		}
		f.Service("web", harness.Named(hostnames), "192.0.2.1")
		f.AwaitEvent("web", "Warning", "HostnameTaken", "moved.example.com")
		f.AwaitAnswers(zone, want)
	})
}

func TestANameIsReadAgainBeforeItIsClaimedOrAdopted(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		zone := f.Zone()
		f.Cloud.SetRecord(zone, harness.Record("www", "A", "192.0.2.9"))
		f.Service("web", harness.Named("www.example.com"), "192.0.2.1")
		replica := f.Start("--dns-resync-period=1h", "--dns-adopt")
		f.AwaitEvent("web", "Warning", "HostnameTaken", "www.example.com")
		f.Cloud.SetRecord(zone, harness.Record("www", "A", "198.51.100.1"))
		f.Cloud.SetRecord(zone, harness.Record("v6", "AAAA", "2001:db8::1"))
		f.Balance("web", "192.0.2.9")
		f.Service("later", harness.Named("v6.example.com,own.example.com"), "192.0.2.2")
		f.AwaitEvent("later", "Warning", "HostnameTaken", "v6.example.com")
		f.Until("one name is owned", func() bool { return f.Metric(replica, "mooring_dns_names") == 1 })
		if records := f.Cloud.Records(zone); len(records) != 6 {
			t.Errorf("the zone has %v", records)
		}
	})
}

func TestDNSAtRestThenThrottled(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		zone := f.Zone()
		list, change := f.DNSActions()
		f.Service("web", harness.Named("www.example.com"), "192.0.2.1")
		replica := f.StartAlone("--dns-resync-period=150ms")
		f.AwaitEvent("web", "Normal", "DNSChanged", "www")
		f.Until("the Event is counted", func() bool { return f.Writes(replica) == 1 })
		f.Until("ten resyncs have passed", func() bool { return f.CallsOf(list) > 11 })
		if f.CallsOf(change) != 1 || f.Writes(replica) != 1 {
			t.Errorf("%d changes and %d writes", f.CallsOf(change), f.Writes(replica))
		}

		f.Cloud.Inject(simulator.Fault{Action: change, Effect: simulator.Throttle, Times: 5})
		f.Cloud.Inject(simulator.Fault{Action: change, Effect: simulator.LoseReply, Times: 1})
		f.Cloud.Inject(simulator.Fault{Action: list, Effect: simulator.Throttle, Chance: 0.3})
		f.Balance("web", "192.0.2.2")
		f.AwaitAnswers(zone, answers{"www A": "192.0.2.2"})
		f.ZoneUnchanged(func() {})
		if got := f.CallsOf(change); got != 7 || strings.Contains(fmt.Sprint(f.Events("web")), "Warning") {
			t.Errorf("%d change calls; events: %v", got, f.Events("web"))
		}
	})
}

func TestARotatedGoogleKeyIsPickedUp(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.GCP)
	zone, keyFile := f.Zone(), filepath.Join(t.TempDir(), "key.json")
	rotate := func(actor string) {
		key, err := simulator.GoogleCredentials(f.Cloud.URL(), actor)
		f.Must(err)
		f.Must(os.WriteFile(keyFile, key, 0o600))
	}
	rotate("old")
	f.AwaitReady(f.Spawn(nil, "GOOGLE_APPLICATION_CREDENTIALS="+keyFile))
	writeFile(t, keyFile, `{"type": "serv`)
	f.Service("web", harness.Named("www.example.com"), "192.0.2.1")
	f.AwaitAnswers(zone, answers{"www A": "192.0.2.1"})

	f.Cloud.Inject(simulator.Fault{Actor: "old", Effect: simulator.Deny})
	rotate("new")
	f.Balance("web", "192.0.2.2")
	f.AwaitAnswers(zone, answers{"www A": "192.0.2.2"})
}
