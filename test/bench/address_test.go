package bench

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

var sip = map[string]string{"role": "sip"}

func hasAddress(node *corev1.Node) bool { return node.Labels[v1alpha1.AddressLabel] != "" }

// idlePool starts Mooring on a pool of free addresses, and waits until it has recorded them.
func idlePool(f *harness.Fixture, addresses int, spec ...string) *harness.Replica {
	ips := f.Reserve(addresses)
	f.Pool(spec...)
	replica := f.Start()
	f.AwaitPhase(ips[addresses-1], v1alpha1.PhaseFree)
	f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return int(s.Free) == addresses })
	return replica
}

// BenchmarkNodesJoinAtOnce repeats the small case around the large one, since its CPU time is short enough to vary by a fifth.
func BenchmarkNodesJoinAtOnce(b *testing.B) {
	const small, large = 100, 1000
	cpu, memory := map[int][]float64{}, map[int][]float64{}
	for _, size := range []int{small, small, large, small} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFixture(b, simulator.AWS)
			replica := idlePool(f, size)
			nodes, served := newNodes(f, "node", size, sip), watchNodes(b, f, hasAddress)
			calls, start := len(f.Cloud.Calls()), time.Now()
			register(b, f, nodes)
			// The first 50 go in one burst, which costs far less than a node for which the process must wake up.
			f.Until("the burst is over", func() bool { return served.count() >= 55 })
			paced, beforePaced := size-served.count(), usageOf(b, replica.Process)
			took := served.await(nodes...).Sub(start)

			// AssociateAddress allows a burst of 50, then 5 a second.
			floor := time.Duration(size-50)*time.Second/5 + roundTrip
			b.ReportMetric(took.Seconds(), "s")
			b.ReportMetric(took.Seconds()/floor.Seconds(), "x-floor")
			b.ReportMetric(float64(len(f.Cloud.Calls())-calls)/float64(size), "calls/node")
			u := usageOf(b, replica.Process)
			b.ReportMetric(u.cpu.Seconds(), "cpu-s")
			b.ReportMetric(u.peakMiB, "peak-MiB")
			pace := (u.cpu - beforePaced.cpu) / time.Duration(paced)
			b.ReportMetric(milliseconds(pace), "cpu-ms/paced-node")
			cpu[size], memory[size] = append(cpu[size], u.cpu.Seconds()), append(memory[size], u.peakMiB)
		})
	}
	b.Run("growth", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(cpu[large])/median(cpu[small]), "x-cpu")
		b.ReportMetric(median(memory[large])/median(memory[small]), "x-memory")
	})
}

func BenchmarkOneNodeJoins(b *testing.B) {
	f := newFixture(b, simulator.AWS)
	idlePool(f, 21)
	served := watchNodes(b, f, hasAddress)
	var samples []time.Duration
	for _, node := range newNodes(f, "node", 21, sip) {
		start := time.Now()
		f.Must(f.Register(b.Context(), node))
		samples = append(samples, served.await(node).Sub(start))
	}
	b.ReportMetric(milliseconds(median(samples)), "median-ms")
	b.ReportMetric(milliseconds(slices.Max(samples)), "worst-ms")
}

func BenchmarkAtRest(b *testing.B) {
	f := newFixture(b, simulator.AWS)
	nodes := fullSize(newNodes(f, "node", 5000, sip))
	register(b, f, nodes)
	f.Reserve(50)
	f.Pool()
	// Without the lease, every write is one too many.
	replica := f.StartAlone()
	f.AwaitCondition("sip", v1alpha1.ConditionNodesWaiting, "NoFreeAddress", "4950 NoFreeAddress")
	f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Assigned == 50 })
	f.Resyncs(1)

	writes, calls, before := f.Writes(replica), len(f.Cloud.Calls()), usageOf(b, replica.Process)
	sent := heartbeats(b.Context(), b, f, nodes, 61*time.Second)
	after := usageOf(b, replica.Process)
	b.ReportMetric(float64(sent), "heartbeats")
	b.ReportMetric(milliseconds(after.cpu-before.cpu)/float64(sent), "cpu-ms/heartbeat")
	none(b, float64(f.Writes(replica)-writes), "writes")
	b.ReportMetric(float64(len(f.Cloud.Calls())-calls), "cloud-calls")
	b.ReportMetric(after.residentMiB, "resident-MiB")
	b.ReportMetric(after.peakMiB, "peak-MiB")
}

func BenchmarkLeaderStops(b *testing.B) {
	for _, c := range []struct {
		name   string
		signal syscall.Signal
	}{{"SIGTERM", syscall.SIGTERM}, {"SIGKILL", syscall.SIGKILL}} {
		b.Run(c.name, func(b *testing.B) {
			f := newFixture(b, simulator.AWS)
			idlePool(f, 3)
			served := watchNodes(b, f, hasAddress)
			var samples []time.Duration
			for _, node := range newNodes(f, "node", 3, sip) {
				f.Start()
				leader, start := f.AwaitLeader(), time.Now()
				leader.Signal(c.signal)
				f.AwaitExit(leader)
				f.Must(f.Register(b.Context(), node))
				samples = append(samples, served.await(node).Sub(start))
			}
			b.ReportMetric(slices.Max(samples).Seconds(), "worst-s")
		})
	}
}
