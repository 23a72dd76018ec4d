package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func awaitChanges(f *harness.Fixture, done func([]simulator.RecordChange) bool) time.Time {
	f.Until("the records are changed", func() bool { return done(f.Cloud.RecordChanges()) })
	changes := f.Cloud.RecordChanges()
	return changes[len(changes)-1].At
}

func BenchmarkDNSOneChange(b *testing.B) {
	for _, kind := range harness.Clouds {
		b.Run(string(kind), func(b *testing.B) {
			const period = 10 * time.Second
			f := newFixture(b, kind)
			zone := f.Zone()
			// With the SOA, the NS and the Service's two, there are 10,000.
			for i := range 9996 {
				f.Cloud.SetRecord(zone, simulator.Record{Name: fmt.Sprintf("n%d.example.com.", i), Type: "A", TTL: 300, Values: []string{"198.51.100.1"}})
			}
			list, change := f.DNSActions()
			f.Service("web", "mooring.dev/hostnames: www.example.com", "192.0.2.1")
			f.Start("--dns-resync-period=" + period.String())
			awaitChanges(f, func(changes []simulator.RecordChange) bool { return len(changes) == 1 })
			pages := f.CallsOf(list)

			// These go on until a resync has come and gone, so that some meet its listing.
			var samples []time.Duration
			for i := 2; f.CallsOf(list) < 2*pages; i++ {
				start := time.Now()
				f.Balance("web", fmt.Sprint("192.0.2.", i))
				samples = append(samples, awaitChanges(f, func(changes []simulator.RecordChange) bool { return len(changes) == i }).Sub(start))
			}
			b.ReportMetric(milliseconds(median(samples)), "median-ms")
			atMost(b, milliseconds(slices.Max(samples)), 1000, "worst-ms")

			changes, start := f.CallsOf(change), time.Now()
			f.Until("two more listings are done", func() bool { return f.CallsOf(list) >= 4*pages })
			atMost(b, float64(f.CallsOf(change)-changes), 0, "changes-at-rest")
			atMost(b, 2/(time.Since(start).Seconds()/period.Seconds()), 1, "listings/period")
		})
	}
}

func BenchmarkDNSThousandNames(b *testing.B) {
	for _, kind := range harness.Clouds {
		b.Run(string(kind), func(b *testing.B) {
			const names = 1000
			f := newFixture(b, kind)
			f.Zone()
			inParallel(b, names, func(i int) error {
				f.Service(fmt.Sprint("web-", i), fmt.Sprintf("mooring.dev/hostnames: web-%d.example.com", i), "192.0.2.1")
				return nil
			})
			f.Start("--dns-resync-period=5m")
			end := awaitChanges(f, func(changes []simulator.RecordChange) bool {
				sets := 0
				for _, change := range changes {
					sets += len(change.Added)
				}
				return sets == 2*names
			})
			_, change := f.DNSActions()
			calls := f.Cloud.Calls()
			took := end.Sub(calls[slices.IndexFunc(calls, func(call simulator.Call) bool { return call.Action == change })].At)
			b.ReportMetric(took.Seconds(), "s")
			atMost(b, float64(f.CallsOf(change)), 10, "change-calls")

			// Route 53 lets through 1,500 changes and then 100 a second. Cloud DNS states no rate, and takes 1,000 additions a call.
			floor := 2 * roundTrip
			if kind == simulator.AWS {
				floor = (2*names - 1500) * time.Second / 100
			}
			atMost(b, took.Seconds()/floor.Seconds(), 1.2, "x-floor")
		})
	}
}
