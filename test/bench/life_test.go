package bench

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
)

// BenchmarkReserve runs from the pool's creation until the cloud has answered the last call.
func BenchmarkReserve(b *testing.B) {
	const count = 100
	f := newFixture(b, simulator.AWS)
	// An account with no address at all would first wait for the settle time.
	f.ReserveAs(simulator.Address{Tags: map[string]string{}})
	f.Start("--controllers=address,reserve")
	f.AwaitLeader()
	start := time.Now()
	f.Pool(fmt.Sprintf("reserve: {count: %d}", count))
	f.AwaitCondition("sip", v1alpha1.ConditionReserved, "Reserved", "100 of 100")
	var last time.Time
	for _, call := range f.Cloud.Calls() {
		if call.Mutates {
			last = call.At.Add(roundTrip)
		}
	}
	floor := (count-50)*time.Second/5 + roundTrip
	b.ReportMetric(last.Sub(start).Seconds(), "s")
	b.ReportMetric(float64(last.Sub(start))/float64(floor), "x-floor")
}

// BenchmarkHistories starts Mooring on 2,000 records, with and without full histories.
func BenchmarkHistories(b *testing.B) {
	f := newFixture(b, simulator.AWS)
	ips := f.Reserve(2000)
	f.Pool()
	peak := func() float64 {
		replica := f.StartAlone("--resync-period=5s")
		defer replica.Kill()
		f.Until("every address has a record", func() bool { return f.Metric(replica, "mooring_addresses") == 2000 && len(f.Records()) == 2000 })
		f.Resyncs(3)
		return usageOf(b, replica.Process).peakMiB
	}
	peak()
	without := median([]float64{peak(), peak(), peak()})
	client := f.Mooring.MooringV1alpha1().PublicAddresses()
	inParallel(b, len(ips), func(i int) error {
		record, err := client.Get(b.Context(), ips[i], metav1.GetOptions{})
		if err != nil {
			return err
		}
		for j := range 20 {
			record.Status.History = append(record.Status.History, v1alpha1.Holding{
				NodeName: fmt.Sprintf("ip-10-%d-%d-%d.eu-west-1.compute.internal", j, i/256, i%256), ProviderID: fmt.Sprintf("aws:///eu-west-1a/i-%017x", 20*i+j),
				From: metav1.Now(), Until: metav1.Now(), Reason: "Handover",
			})
		}
		_, err = client.UpdateStatus(b.Context(), record, metav1.UpdateOptions{})
		return err
	})
	b.ReportMetric(without, "MiB-without")
	b.ReportMetric(median([]float64{peak(), peak(), peak()})-without, "MiB-more")
}

// BenchmarkWritesOfAnAssignment counts those to the record, the Node, its Events and the pool.
func BenchmarkWritesOfAnAssignment(b *testing.B) {
	f := newFixture(b, simulator.AWS)
	ip := f.Reserve(1)[0]
	f.Pool()
	replica := f.StartAlone("--resync-period=1s")
	f.AwaitPhase(ip, v1alpha1.PhaseFree)
	f.Resyncs(3)
	before := f.Writes(replica)
	f.Join("a")
	f.AwaitHolderCount(1)
	f.Resyncs(3)
	b.ReportMetric(float64(f.Writes(replica)-before), "writes")
}
