package bench

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/test/internal/harness"
	"mooring.dev/mooring/test/internal/planted"
)

// BenchmarkSlimNodeCodec has Mooring hand out pod CIDRs with its own Node decoder, and with client-go's
// followed by the same trimming. The decoder is worth its code only while it saves a tenth of the CPU or the memory.
func BenchmarkSlimNodeCodec(b *testing.B) {
	stock := filepath.Join(b.TempDir(), "mooring")
	overlay := planted.Overlay(b, "pkg/kube/slimclient.go", "slimCodecs{scheme.Codecs.WithoutConversion()}", "scheme.Codecs.WithoutConversion()")
	if output, err := exec.Command("go", append(harness.BuildArgs(stock), "-overlay", overlay, "mooring.dev/mooring/cmd/mooring")...).CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	programs := map[string]string{"slim": harness.Program("mooring"), "stock": stock}
	order, cpu, memory := []string{"slim", "stock"}, map[string][]float64{}, map[string][]float64{}
	for range 3 {
		for _, name := range order {
			a := allocate(b, name, func(b *testing.B, f *harness.Fixture, nodes []*corev1.Node) *sandbox.Process {
				f.Program = programs[name]
				return mooring("KUBE_FEATURE_WatchListClient=true", "--kube-api-qps=-1")(b, f, nodes)
			})
			cpu[name], memory[name] = append(cpu[name], a.cpu.Seconds()), append(memory[name], a.peakMiB)
		}
		slices.Reverse(order)
	}
	b.Run("ratios", func(b *testing.B) {
		ofCPU, ofMemory := medianRatio(cpu["slim"], cpu["stock"]), medianRatio(memory["slim"], memory["stock"])
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(ofCPU, "x-stock-cpu")
		b.ReportMetric(ofMemory, "x-stock-memory")
		atMost(b, min(ofCPU, ofMemory), 0.9, "x-stock")
	})
}
