package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
)

// BenchmarkMoves times five moves each way, from the cause to the new holder's label.
func BenchmarkMoves(b *testing.B) {
	const rounds, after = 5, 2 * time.Second
	for _, queued := range []int{0, 500} {
		b.Run(fmt.Sprint(queued, "-queued"), func(b *testing.B) {
			f := newFixture(b, simulator.AWS)
			for range queued {
				f.ReserveAs(simulator.Address{Tags: map[string]string{"pool": "bulk"}})
			}
			f.NamedPool("bulk", "nodeSelector: {matchLabels: {role: bulk}}", "addressSelector: {matchTags: {pool: bulk}}")
			idlePool(f, 1, "handover: WhenLeaving", "failover: {after: "+after.String()+"}")
			nodes, served := newNodes(f, "node", 2*rounds+1, sip), watchNodes(b, f, hasAddress)
			f.Must(f.Register(b.Context(), nodes[0]))
			served.await(nodes[0])
			if queued > 0 {
				register(b, f, newNodes(f, "bulk", queued, map[string]string{"role": "bulk"}))
				f.Until("the bucket is empty", func() bool { return f.CallsOf(f.Actions().Attach) > 60 })
			}

			var samples [2][]time.Duration
			for i, next := range nodes[1:] {
				f.Must(f.Register(b.Context(), next))
				f.AwaitCondition("sip", v1alpha1.ConditionNodesWaiting, "NoFreeAddress", next.Name)
				since := f.AwaitPhase(f.Node(nodes[i].Name).Labels[v1alpha1.AddressLabel], v1alpha1.PhaseAttached).Status.Since
				f.Until("the attachment's second is over", func() bool { return time.Since(since.Time) > time.Second })
				due := time.Now()
				if i%2 == 0 {
					f.Cordon(nodes[i].Name)
				} else {
					due = due.Add(after)
					f.Ready(nodes[i].Name, false)
				}
				samples[i%2] = append(samples[i%2], served.await(next).Sub(due))
				f.End(nodes[i].Name)
			}
			if queued > 0 && f.CallsOf(f.Actions().Attach) > queued-100 {
				b.Error("the queue had nearly run out")
			}
			b.ReportMetric(milliseconds(slices.Max(samples[0])), "worst-handover-ms")
			b.ReportMetric(milliseconds(slices.Max(samples[1])), "worst-failover-ms")
		})
	}
}

// BenchmarkGCPSwapsRunSideBySide has 50 nodes join a new pool, where one swap goes first, and then 50 more.
func BenchmarkGCPSwapsRunSideBySide(b *testing.B) {
	f := newFixture(b, simulator.GCP)
	idlePool(f, 101)
	served := watchNodes(b, f, hasAddress)
	timeFor := func(prefix string, count int) float64 {
		nodes, start := newNodes(f, prefix, count, sip), time.Now()
		register(b, f, nodes)
		return served.await(nodes...).Sub(start).Seconds()
	}
	first, one, later := timeFor("first", 50), timeFor("one", 1), timeFor("later", 50)
	b.ReportMetric(one, "one-s")
	b.ReportMetric(first/one, "x-one-new-pool")
	b.ReportMetric(later/one, "x-one")
}
