package bench

import (
	"fmt"
	"path"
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
	b.ReportMetric((time.Since(start)/nodes - boot - stop).Seconds(), "added-s/node")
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
	b.ReportMetric(float64(len(f.Cloud.Calls()))/3, "calls/look")
	b.ReportMetric(usageOf(b, replica.Process).peakMiB, "peak-MiB")
}

// BenchmarkRotationDarkTime replaces five nodes, each with a pod that serves its address. A pod serves while it stops, so the floor is only its start.
func BenchmarkRotationDarkTime(b *testing.B) {
	const nodes = 5
	timing := sandbox.PodTiming{Start: time.Second, Stop: 3 * time.Second}
	for _, c := range []struct {
		name    string
		example harness.Example
		replace []string
	}{
		{"PodFollowsAddress/BeforeDrain", harness.SIP, harness.AsDeployment(nodes)},
		{"PodFollowsAddress/AfterDrain", harness.SIP, harness.AsDeployment(nodes)},
		{"AddressFollowsPod/AfterDrain", harness.Mail, []string{"replicas: 3", fmt.Sprint("replicas: ", nodes)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := newFixture(b, simulator.AWS).RunPods(c.example, timing)
			w.Fleet(sandbox.Fleet{BootTime: 5 * time.Second, Boot: func(node *corev1.Node, _ int) {
				node.Labels["role"] = c.example.Pool
				for _, key := range c.example.Taints {
					node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
				}
			}})
			w.Group("group", nodes)
			w.AddAddresses(nodes)
			w.Deploy(w.Manifests(c.replace...))
			w.Start("--controllers=address,cycle")
			w.AwaitServing(nodes)
			w.NodeGroup("group", "cycleSettings: {method: Drain, concurrency: 1, moveAddress: "+path.Base(c.name)+"}")
			stop := w.MeasureDarkTime(b.Context(), nodes)
			if output, err := w.Run("kubectl-mooring", "cycle", "group"); err != nil {
				b.Fatal(output, err)
			}
			w.AwaitServing(nodes)
			b.ReportMetric((stop()/nodes - timing.Start).Seconds(), "dark-s-above-start")
		})
	}
}
