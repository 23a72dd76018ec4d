package bench

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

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

func controllerManager(b *testing.B, env string, args ...string) contender {
	program, err := sandbox.Program(b.Context(), "kube-controller-manager")
	harness.Must(b, err)
	return func(b *testing.B, f *harness.Fixture, _ []*corev1.Node) *sandbox.Process {
		process, err := sandbox.StartProcess(program, append(args, "--kubeconfig="+f.Kubeconfig, "--controllers=nodeipam", "--allocate-node-cidrs",
			"--cluster-cidr=10.0.0.0/10", "--node-cidr-mask-size=24", "--secure-port=0", "--leader-elect=false"), []string{env}, filepath.Join(b.TempDir(), "log"))
		f.Must(err)
		b.Cleanup(process.Kill)
		return process
	}
}

// patchLoop is the floor: it reads nothing, decides nothing, and sends Mooring's patch without its precondition.
func patchLoop(b *testing.B, f *harness.Fixture, nodes []*corev1.Node) *sandbox.Process {
	client := metadata.NewForConfigOrDie(f.Config).Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	const format = `{"spec":{"podCIDR":%[1]q,"podCIDRs":[%[1]q]},"status":{"images":null}}`
	inParallel(b, len(nodes), func(i int) error {
		patch := fmt.Appendf(nil, format, fmt.Sprintf("10.%d.%d.0/24", i/256, i%256))
		_, err := client.Patch(b.Context(), nodes[i].Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationIgnore})
		return err
	})
	return nil
}

// allocate times a contender from its start until every Node has its block, on a control plane of its own.
func allocate(b *testing.B, name string, run contender) (a allocation) {
	b.Run(name, func(b *testing.B) {
		f := newFixture(b, simulator.AWS)
		f.Range("pods", "perNodeHostBits: 8", "ipv4: 10.0.0.0/10")
		nodes := fullSize(newNodes(f, "node", waitingNodes, nil))
		register(b, f, nodes)
		// Every run starts at the same point of the API server's garbage collection.
		f.Must(f.Kube.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(b.Context()).Error())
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
		b.ReportMetric(float64(writes())/waitingNodes, "writes/node")
	})
	return a
}

// BenchmarkPodCIDRs goes by the median of the ratios within a round. A machine's speed drifts by a
// fifth, so Mooring and its peer run one right after the other, and every other round is in reverse.
func BenchmarkPodCIDRs(b *testing.B) {
	kinds := map[string]string{"streamed": "WatchListClient=true", "listed": "WatchListClient=false"}
	contenders := map[string]contender{"patch-loop": patchLoop}
	for kind, gate := range kinds {
		contenders[kind+"-kcm"] = controllerManager(b, "KUBE_FEATURE_"+gate, "--feature-gates="+gate, "--kube-api-qps=100000", "--kube-api-burst=100000")
		contenders[kind+"-mooring"] = mooring("KUBE_FEATURE_"+gate, "--kube-api-qps=-1")
	}
	order := []string{"listed-mooring", "listed-kcm", "patch-loop", "streamed-kcm", "streamed-mooring"}
	seconds, memory := map[string][]float64{}, map[string][]float64{}
	rounds := 1
	if long {
		rounds = 15
	}
	for range rounds {
		for _, name := range order {
			a := allocate(b, name, contenders[name])
			seconds[name], memory[name] = append(seconds[name], a.seconds), append(memory[name], a.peakMiB)
		}
		slices.Reverse(order)
	}
	for kind := range kinds {
		ours, peer := kind+"-mooring", kind+"-kcm"
		b.Run(kind+"-ratios", func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianRatio(seconds["patch-loop"], seconds[peer]), "patch-loop-x-kcm")
			b.ReportMetric(medianRatio(seconds[ours], seconds["patch-loop"]), "x-patch-loop")
			b.ReportMetric(medianRatio(memory[ours], memory[peer]), "x-kcm-memory")
		})
		b.Run(kind+"-time", func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianRatio(seconds[ours], seconds[peer]), "x-kcm-time")
		})
	}
}

func medianRatio(these, those []float64) float64 {
	ratios := make([]float64, len(these))
	for i := range these {
		ratios[i] = these[i] / those[i]
	}
	return median(ratios)
}

func BenchmarkPodCIDRsAtDefaultLimits(b *testing.B) {
	onRequest(b)
	allocate(b, "kcm", controllerManager(b, "DEFAULTS=true"))
	allocate(b, "mooring", mooring("DEFAULTS=true"))
}
