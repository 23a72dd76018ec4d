package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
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

// BenchmarkSwitch moves every address of a pool to a new group of nodes, and reports what one move costs.
func BenchmarkSwitch(b *testing.B) {
	const small, large = 100, 1000
	cost := map[int]float64{}
	for _, size := range []int{small, large} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFixture(b, simulator.AWS)
			old := newNodes(f, "old", size, sip)
			next := newNodes(f, "new", size, map[string]string{"role": "next"})
			for i, ip := range f.Reserve(size) {
				f.Cloud.Bind(harness.IP(ip), f.InstanceOf(old[i].Name).ID, 0)
			}
			register(b, f, slices.Concat(old, next))
			f.Pool()
			served := watchNodes(b, f, hasAddress)
			replica := f.Start()
			served.await(old...)
			f.NamedPool("sip", "nodeSelector: {matchLabels: {role: next}}", "addressSelector: {matchTags: {pool: sip}}")
			f.AwaitCondition("sip", v1alpha1.ConditionReleaseHeld, "HoldersDeselected", "")
			output, err := f.Run("kubectl-mooring", "release", "sip", "--dry-run")
			if f.Must(err); strings.Count(output, "Would take") != size {
				b.Fatal(output)
			}

			before := usageOf(b, replica.Process)
			confirm := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "true"}}}`, v1alpha1.ConfirmReleaseAnnotation)
			_, err = f.Mooring.MooringV1alpha1().AddressPools().Patch(b.Context(), "sip", types.MergePatchType, confirm, metav1.PatchOptions{})
			f.Must(err)
			f.Patience = time.Hour
			served.await(next...)
			cost[size] = milliseconds(usageOf(b, replica.Process).cpu-before.cpu) / float64(size)
			b.ReportMetric(cost[size], "cpu-ms/move")
		})
	}
	b.Run("growth", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(cost[large]/cost[small], "x-cpu/move")
	})
}
