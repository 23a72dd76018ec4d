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
			b.ReportMetric(milliseconds(slices.Max(samples)), "worst-ms")

			changes, start := f.CallsOf(change), time.Now()
			f.Until("two more listings are done", func() bool { return f.CallsOf(list) >= 4*pages })
			none(b, float64(f.CallsOf(change)-changes), "changes-at-rest")
			b.ReportMetric(2/(time.Since(start).Seconds()/period.Seconds()), "listings/period")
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
			b.ReportMetric(float64(f.CallsOf(change)), "change-calls")

			// Route 53 lets through 1,500 changes and then 100 a second. Cloud DNS states no rate, and takes 1,000 additions a call.
			floor := 2 * roundTrip
			if kind == simulator.AWS {
				floor = (2*names - 1500) * time.Second / 100
			}
			b.ReportMetric(took.Seconds()/floor.Seconds(), "x-floor")
		})
	}
}
