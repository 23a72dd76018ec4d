package bench

import (
	"cmp"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
)

// BenchmarkChurn runs for CHURN. Twice a second a node and a Service are replaced by ones with new
// names, and a group is rotated without pause. It compares the last quarter of the run with the second.
func BenchmarkChurn(b *testing.B) {
	onRequest(b)
	const live = 50
	length, err := time.ParseDuration(cmp.Or(os.Getenv("CHURN"), "30m"))
	f := newFixture(b, simulator.AWS)
	f.Must(err)
	allSix(f)
	f.Fleet(sandbox.Fleet{Boot: func(node *corev1.Node, _ int) { node.Labels["role"] = "mail" }})
	f.Group("mail", 3)
	f.NodeGroup("mail")
	for range 3 {
		f.ReserveAs(simulator.Address{Tags: map[string]string{"pool": "mail"}})
	}
	f.NamedPool("mail", "nodeSelector: {matchLabels: {role: mail}}", "addressSelector: {matchTags: {pool: mail}}")
	f.Reserve(live - 5)
	f.Pool("dns: {hostnames: [sip.example.com]}", "taints: {untilAssigned: example.com/no-ip}", "nodeStatus: Update")
	replica := f.Start("--profiling", "--drift-check-interval=5s", "--drift-wait-interval=1s")

	var heap, resident, goroutines []float64
	ticks, joined := time.NewTicker(500*time.Millisecond), 0
	defer ticks.Stop()
	for start := time.Now(); time.Since(start) < length; joined++ {
		<-ticks.C
		name := fmt.Sprint("n", joined)
		f.Join(name)
		f.Service(name, "mooring.dev/hostnames: "+name+".example.com", "192.0.2.1")
		if old := fmt.Sprint("n", joined-live); joined >= live {
			f.End(old)
			f.Must(f.Kube.CoreV1().Services("default").Delete(b.Context(), old, metav1.DeleteOptions{}))
		}
		if joined%10 > 0 {
			continue
		}
		f.Cloud.SetTemplate("mail", simulator.Template{Latest: joined + 1})
		for _, request := range f.Requests() {
			if request.Status.Phase.Finished() {
				f.DeleteRequest(request.Name)
			}
		}
		_, err := replica.Get(b.Context(), "/debug/pprof/heap?gc=1")
		f.Must(err)
		heap, resident = append(heap, f.Metric(replica, "go_gc_heap_live_bytes")/(1<<20)), append(resident, usageOf(b, replica.Process).residentMiB)
		goroutines = append(goroutines, f.Metric(replica, "go_goroutines"))
	}

	b.ReportMetric(float64(joined), "nodes-joined")
	b.ReportMetric(f.Metric(replica, "mooring_cycle_nodes_total"), "nodes-cycled")
	b.ReportMetric(f.Metric(replica, "mooring_dns_changes_total"), "names-changed")
	for unit, samples := range map[string][]float64{"heap-MiB": heap, "resident-MiB": resident, "goroutines": goroutines} {
		quarter := len(samples) / 4
		second, last := median(samples[quarter:2*quarter]), median(samples[3*quarter:])
		b.Logf("%s by quarter: %.1f %.1f %.1f %.1f", unit, median(samples[:quarter]), second, median(samples[2*quarter:3*quarter]), last)
		b.ReportMetric(last/second, "x-"+unit)
	}
}
