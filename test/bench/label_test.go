package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/simulator"
)

func BenchmarkLabels(b *testing.B) {
	f, dir := newFixture(b, simulator.AWS), b.TempDir()
	rule := func(name, text string) { f.Must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	// Each node matches one of these, and the rule that builds on them all.
	var all string
	for i := range 198 {
		rule(fmt.Sprint("rule-", i), fmt.Sprintf("example.com/feature-%d\nexample.com/property-9 in (a,b),!example.com/off\ngroup=g%d\n", i, i))
		all += fmt.Sprintln(fmt.Sprint("rule-", i))
	}
	rule("derived", all)
	rule("edited", "batch=none")
	nodes := fullSize(newNodes(f, "node", 5000, nil))
	for i, node := range nodes {
		node.Labels["group"], node.Labels["batch"] = fmt.Sprint("g", i%198), fmt.Sprint(i/10)
	}
	register(b, f, nodes)
	labelled := watchNodes(b, f, func(node *corev1.Node) bool { return node.Labels["derived"] == "true" })
	edited := watchNodes(b, f, func(node *corev1.Node) bool { return node.Labels["edited"] == "true" })
	replica := f.StartAlone("--controllers=label", "--label-dir", dir)
	labelled.await(nodes...)
	b.ReportMetric(float64(f.Writes(replica))/5000, "writes/node")

	var joins, edits []time.Duration
	for _, node := range fullSize(newNodes(f, "new", 21, map[string]string{"group": "g7"})) {
		start := time.Now()
		f.Must(f.Register(b.Context(), node))
		joins = append(joins, labelled.await(node).Sub(start))
	}
	b.ReportMetric(milliseconds(median(joins)), "median-join-ms")
	b.ReportMetric(milliseconds(slices.Max(joins)), "worst-join-ms")

	evaluations := func() float64 { return f.Metric(replica, "mooring_label_evaluations_total") }
	idle := func() {
		last := -1.0
		f.Until("the queue is empty", func() bool {
			now := evaluations()
			defer func() { last = now }()
			return now == last && f.Metric(replica, "workqueue_depth", "label_nodes") == 0
		})
	}
	writes, text := f.Writes(replica), ""
	for round := range 5 {
		text += fmt.Sprintf("batch=%d\n", round)
		start := time.Now()
		rule("edited", text)
		edits = append(edits, edited.await(nodes[10*round:10*round+10]...).Sub(start))
		idle()
	}
	b.ReportMetric(milliseconds(slices.Max(edits)), "worst-edit-ms")
	b.ReportMetric(float64(f.Writes(replica)-writes)/5, "writes/edit")

	before := evaluations()
	heartbeats(b.Context(), b, f, nodes[:1000], 0)
	idle()
	none(b, evaluations()-before, "evaluations/1000-heartbeats")
}
