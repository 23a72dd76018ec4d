package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// allSix turns on every controller, with a zone, a range and a rule that labels every node.
func allSix(f *harness.Fixture) {
	f.Zone()
	f.Range("pods", "perNodeHostBits: 8", "ipv4: 10.0.0.0/10")
	dir := f.TB.TempDir()
	f.Must(os.WriteFile(filepath.Join(dir, "derived"), []byte(corev1.LabelHostname), 0o600))
	f.Env = append(f.Env, "MOORING_CONTROLLERS=*", "MOORING_LABEL_DIR="+dir, "MOORING_DNS_RESYNC_PERIOD=5m")
}

// BenchmarkAllControllers starts Mooring on a cluster in which everything is yet to be done. For each hundred nodes there
// are an address, ten hostnames, two groups and a hundred DaemonSet pods. One node is replaced, and all send a heartbeat.
func BenchmarkAllControllers(b *testing.B) {
	runs := map[int]allocation{}
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			f := newFixture(b, simulator.AWS)
			allSix(f)
			nodes := fullSize(groupedNodes(f, count))
			f.Fleet(sandbox.Fleet{Groups: []string{"sip"}})
			f.Group("sip", count/100)
			f.Reserve(count / 100)
			f.Pool("dns: {hostnames: [sip.example.com]}")
			register(b, f, nodes)
			inParallel(b, count, func(i int) error {
				if f.Pod(nodes[i].Name, nodes[i].Name, daemonPod); i%10 == 0 {
					f.Service(nodes[i].Name, "mooring.dev/hostnames: "+nodes[i].Name+".example.com", "192.0.2.1")
				}
				return nil
			})
			f.Cloud.SetTemplate("shared", simulator.Template{Latest: 2, Default: 1})
			f.Request("one", "sip", "nodeNames: [sip-1]")
			served := watchNodes(b, f, func(n *corev1.Node) bool { return n.Labels["derived"] != "" && n.Spec.PodCIDR != "" })

			// With a limit, its burst would be most of the small run and little of the large.
			start, replica := time.Now(), f.Start("--kube-api-qps=-1")
			served.await(nodes...)
			f.AwaitRequest("one", v1.PhaseSuccessful, "")
			f.Until("the addresses, the names and the drift are known", func() bool {
				return int(f.Metric(replica, "mooring_addresses", `phase="Attached"`)) == count/100 &&
					int(f.Metric(replica, "mooring_dns_names")) == count/10+1 && int(f.Metric(replica, "mooring_drift_outdated_nodes")) == count
			})
			run := allocation{seconds: time.Since(start).Seconds()}
			heartbeats(b.Context(), b, f, nodes, 0)
			run.usage = usageOf(b, replica.Process)
			b.ReportMetric(run.seconds, "s")
			b.ReportMetric(run.cpu.Seconds(), "cpu-s")
			b.ReportMetric(run.peakMiB, "peak-MiB")
			runs[count] = run
		})
	}
	b.Run("growth", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(runs[5000].seconds/runs[500].seconds, "x-time")
		b.ReportMetric(runs[5000].peakMiB/runs[500].peakMiB, "x-memory")
	})
}

func daemonPod(pod *corev1.Pod) {
	pod.Namespace, pod.Labels["controller-revision-hash"] = metav1.NamespaceSystem, "5d8b7c6f9"
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "cni", UID: "cni", Controller: new(true)}}
}
