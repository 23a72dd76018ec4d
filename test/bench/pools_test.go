package bench

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// BenchmarkAdoption starts Mooring on 1,000 nodes that have their addresses already, in one pool and in many.
func BenchmarkAdoption(b *testing.B) {
	const holders, one, many = 1000, 1, 200
	cpu := map[int][]float64{}
	for _, pools := range []int{one, many, many, one} {
		b.Run(fmt.Sprint(pools, "-pools"), func(b *testing.B) {
			f := newFixture(b, simulator.AWS)
			for i := range pools {
				name := fmt.Sprint("pool-", i)
				f.NamedPool(name, "nodeSelector: {matchLabels: {role: sip, tenant: "+name+"}}", "addressSelector: {matchTags: {pool: "+name+"}}")
				nodes := newNodes(f, name, holders/pools, map[string]string{"role": "sip", "tenant": name})
				for _, node := range nodes {
					f.Cloud.Bind(harness.IP(f.ReserveAs(simulator.Address{Tags: map[string]string{"pool": name}})), f.InstanceOf(node.Name).ID, 0)
				}
				register(b, f, nodes)
			}
			attached := kube.NewCache(kube.NewInformer(f.Kube.CoreV1().Events(metav1.NamespaceAll), &corev1.Event{}, "reason=AddressAttached", func(*corev1.Event) {}))
			go attached.Run(b.Context())
			served, replica := watchNodes(b, f, hasAddress), f.Start()
			f.Until("every node is labelled", func() bool { return served.count() == holders })
			awaitPools(f, func(s v1alpha1.AddressPoolStatus) bool { return int(s.Assigned) == holders/pools })
			// Events are sent one by one and trail the rest, so a run that ended sooner would be charged for fewer of them.
			f.Until("every node has its Event", func() bool { return len(attached.List()) == holders })
			used := usageOf(b, replica.Process).cpu.Seconds()
			b.ReportMetric(used, "cpu-s")
			cpu[pools] = append(cpu[pools], used)
		})
	}
	b.Run("ratio", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(cpu[many])/median(cpu[one]), "x-one-pool")
	})
}

// BenchmarkUnselectedNodeJoins counts the writes that a node causes among 200 pools that have no nodes.
func BenchmarkUnselectedNodeJoins(b *testing.B) {
	f := newFixture(b, simulator.AWS)
	for i := range 200 {
		f.NamedPool(fmt.Sprint("pool-", i), "nodeSelector: {matchLabels: {role: sip}}", fmt.Sprintf("addressSelector: {matchTags: {pool: p%d}}", i))
	}
	// Without the lease, every write is one too many.
	replica := f.StartAlone("--resync-period=2s")
	awaitPools(f, func(s v1alpha1.AddressPoolStatus) bool { return s.ObservedGeneration > 0 })
	f.Resyncs(1)
	before := f.Writes(replica)
	register(b, f, newNodes(f, "web", 1, nil))
	f.Resyncs(3)
	none(b, float64(f.Writes(replica)-before), "writes")
}

func awaitPools(f *harness.Fixture, holds func(v1alpha1.AddressPoolStatus) bool) {
	f.Eventually(func() error {
		pools, err := f.Mooring.MooringV1alpha1().AddressPools().List(f.TB.Context(), metav1.ListOptions{})
		f.Must(err)
		for _, pool := range pools.Items {
			if !holds(pool.Status) {
				return fmt.Errorf("pool %s has the status %+v", pool.Name, pool.Status)
			}
		}
		return nil
	})
}
