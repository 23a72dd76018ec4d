package bench

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const waitingNodes = 5000

// allocation is how one contender did.
type allocation struct {
	seconds float64
	usage
}

// contender starts an allocator, and returns its process; nil if it runs in this one.
type contender func(b *testing.B, f *harness.Fixture, nodes []*corev1.Node) *sandbox.Process

func mooring(env string, args ...string) contender {
	return func(_ *testing.B, f *harness.Fixture, _ []*corev1.Node) *sandbox.Process {
		// With the same credentials as the others, which RBAC and API fairness let straight through.
		return f.Spawn(append(args, "--controllers=podcidr", "--kubeconfig="+f.Kubeconfig), env).Process
	}
}

func controllerManager(env string, args ...string) contender {
	return func(b *testing.B, f *harness.Fixture, _ []*corev1.Node) *sandbox.Process {
		program, err := sandbox.Program(b.Context(), "kube-controller-manager")
		f.Must(err)
		process, err := sandbox.StartProcess(program, append(args, "--kubeconfig="+f.Kubeconfig, "--controllers=nodeipam", "--allocate-node-cidrs",
			"--cluster-cidr=10.0.0.0/10", "--node-cidr-mask-size=24", "--secure-port=0", "--leader-elect=false"), []string{env}, filepath.Join(b.TempDir(), "log"))
		f.Must(err)
		b.Cleanup(process.Kill)
		return process
	}
}

// patchLoop is the floor: it reads nothing, decides nothing, and asks for the smallest reply.
func patchLoop(b *testing.B, f *harness.Fixture, nodes []*corev1.Node) *sandbox.Process {
	client := metadata.NewForConfigOrDie(f.Config).Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	inParallel(b, len(nodes), func(i int) error {
		patch := fmt.Appendf(nil, `{"spec":{"podCIDR":%[1]q,"podCIDRs":[%[1]q]}}`, fmt.Sprintf("10.%d.%d.0/24", i/256, i%256))
		_, err := client.Patch(b.Context(), nodes[i].Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationIgnore})
		return err
	})
	return nil
}

// readingLoop adds what no allocator can do without: it is sent every Node, and then every change. It decodes none of that.
func readingLoop(b *testing.B, f *harness.Fixture, nodes []*corev1.Node) *sandbox.Process {
	config := rest.CopyConfig(f.Config)
	config.DisableCompression, config.AcceptContentTypes = true, runtime.ContentTypeProtobuf
	client := kubernetes.NewForConfigOrDie(config).CoreV1()
	first, err := client.Nodes().List(b.Context(), metav1.ListOptions{Limit: 1})
	f.Must(err)
	f.Must(client.RESTClient().Get().Resource("nodes").Do(b.Context()).Error())
	changes, err := client.RESTClient().Get().Resource("nodes").Param("watch", "true").Param("resourceVersion", first.ResourceVersion).Stream(b.Context())
	f.Must(err)
	go func() {
		defer changes.Close()
		_, _ = io.Copy(io.Discard, changes)
	}()
	return patchLoop(b, f, nodes)
}

// allocate times a contender from its start until every Node has its block, on a control plane of its own.
func allocate(b *testing.B, name string, run contender) (a allocation) {
	b.Run(name, func(b *testing.B) {
		f := newFixture(b, simulator.AWS)
		f.Range("pods", "perNodeHostBits: 8", "ipv4: 10.0.0.0/10")
		nodes := fullSize(newNodes(f, "node", waitingNodes, nil))
		register(b, f, nodes)
		// Counting in etcd spares the two cores a second watch.
		writes := f.CountWrites(b.Context(), "/registry/minions/")
		start, server := time.Now(), usageOf(b, f.APIServer()).cpu
		process := run(b, f, nodes)
		f.Until("every node is written", func() bool { return writes() >= waitingNodes })
		a.seconds = time.Since(start).Seconds()
		b.ReportMetric(a.seconds, "s")
		b.ReportMetric((usageOf(b, f.APIServer()).cpu - server).Seconds(), "apiserver-cpu-s")
		if process != nil {
			a.usage = usageOf(b, process)
			b.ReportMetric(a.cpu.Seconds(), "cpu-s")
			b.ReportMetric(a.peakMiB, "peak-MiB")
		}
		f.AwaitAllPodCIDRs()
		atMost(b, float64(writes())/waitingNodes, 1, "writes/node")
	})
	return a
}

// BenchmarkPodCIDRs goes by the medians of rounds in which the contenders take turns, since single runs differ by a fifth.
func BenchmarkPodCIDRs(b *testing.B) {
	const rounds = 3
	kinds := map[string]string{"streamed": "WatchListClient=true", "listed": "WatchListClient=false"}
	contenders := map[string]contender{"patch-loop": patchLoop, "reading-loop": readingLoop}
	for kind, gate := range kinds {
		contenders[kind+"-kcm"] = controllerManager("KUBE_FEATURE_"+gate, "--feature-gates="+gate, "--kube-api-qps=100000", "--kube-api-burst=100000")
		contenders[kind+"-mooring"] = mooring("KUBE_FEATURE_"+gate, "--kube-api-qps=-1")
	}
	seconds, memory := map[string][]float64{}, map[string][]float64{}
	for range rounds {
		for _, name := range slices.Sorted(maps.Keys(contenders)) {
			a := allocate(b, name, contenders[name])
			seconds[name], memory[name] = append(seconds[name], a.seconds), append(memory[name], a.peakMiB)
		}
	}
	for kind := range kinds {
		ours, peer := median(seconds[kind+"-mooring"]), median(seconds[kind+"-kcm"])
		b.Run(kind+"-ratios", func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(seconds["patch-loop"])/peer, "patch-loop-x-kcm")
			b.ReportMetric(median(seconds["reading-loop"])/peer, "reading-loop-x-kcm")
			b.ReportMetric(ours/median(seconds["reading-loop"]), "x-reading-loop")
			atMost(b, median(memory[kind+"-mooring"])/median(memory[kind+"-kcm"]), 0.5, "x-kcm-memory")
		})
		b.Run(kind+"-time", func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			atMost(b, ours/peer, 0.8, "x-kcm-time")
		})
	}
}

func BenchmarkPodCIDRsAtDefaultLimits(b *testing.B) {
	allocate(b, "kcm", controllerManager("DEFAULTS=true"))
	allocate(b, "mooring", mooring("DEFAULTS=true"))
}
