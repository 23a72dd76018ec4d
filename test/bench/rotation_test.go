package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func BenchmarkRotation(b *testing.B) {
	const nodes, boot, stop = 5, 5 * time.Second, 3 * time.Second
	f := newFixture(b, simulator.AWS)
	f.Fleet(sandbox.Fleet{BootTime: boot, StopTime: stop})
	f.Group("sip", nodes)
	f.Reserve(nodes)
	f.Pool()
	f.Start("--controllers=address,cycle")
	for node := range f.AwaitHolderCount(nodes) {
		f.Pod(node, node)
	}
	start := time.Now()
	f.Request("all", "sip")
	f.AwaitRequest("all", v1.PhaseSuccessful, fmt.Sprint(nodes))
	atMost(b, (time.Since(start)/nodes - boot - stop).Seconds(), 3, "added-s/node")
}

// groupedNodes adds groups of 50 on one template, each with its NodeGroup, and returns their Nodes unregistered.
func groupedNodes(f *harness.Fixture, count int) (nodes []*corev1.Node) {
	const size = 50
	f.Cloud.SetTemplate("shared", simulator.Template{Latest: 1, Default: 1})
	for i := range count / size {
		name := fmt.Sprint("group-", i)
		f.Cloud.AddGroup(simulator.Group{Name: name, Desired: size, Max: size, Launch: simulator.Launch{Template: "shared", Version: "$Latest"}})
		f.NodeGroup(name, "cycleSettings: {method: Drain, concurrency: 0}")
	}
	for _, group := range f.Cloud.Groups() {
		for _, member := range group.Members {
			nodes = append(nodes, f.NewNode(sandbox.NodeSpec{Name: fmt.Sprintf("node-%05d", len(nodes))}, f.Cloud.Instance(member.ID)))
		}
	}
	return nodes
}

func BenchmarkDriftLook(b *testing.B) {
	f := newFixture(b, simulator.AWS)
	register(b, f, fullSize(groupedNodes(f, 5000)))
	f.Cloud.SetTemplate("shared", simulator.Template{Latest: 2, Default: 1})
	replica := f.Start("--controllers=drift", "--drift-check-interval=3s")
	f.Until("drift has looked three times", func() bool { return f.Metric(replica, "mooring_drift_looks_total") >= 3 })
	if outdated := f.Metric(replica, "mooring_drift_outdated_nodes"); outdated != 5000 {
		b.Errorf("%.0f nodes are outdated", outdated)
	}
	atMost(b, float64(len(f.Cloud.Calls()))/3, 10, "calls/look")
	b.ReportMetric(usageOf(b, replica.Process).peakMiB, "peak-MiB")
}
