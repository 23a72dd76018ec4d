package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// BenchmarkTwentyOfFiftyHoldersDie compares with one holder that dies alone.
func BenchmarkTwentyOfFiftyHoldersDie(b *testing.B) {
	const after = 2 * time.Second
	for _, kind := range harness.Clouds {
		b.Run(string(kind), func(b *testing.B) {
			f := newFixture(b, kind)
			idlePool(f, 50, "failover: {maxConcurrent: 20, after: "+after.String()+"}")
			holders, spares, served := newNodes(f, "holder", 50, sip), newNodes(f, "spare", 21, sip), watchNodes(b, f, hasAddress)
			register(b, f, holders)
			filled := served.await(holders...)
			register(b, f, spares)
			f.Until("the rate limit has recovered", func() bool { return time.Since(filled) > 10*time.Second })
			timeFor := func(dead []*corev1.Node) float64 {
				due, count := time.Now().Add(after), served.count()+len(dead)
				inParallel(b, len(dead), func(i int) error { return f.SetReady(b.Context(), dead[i].Name, false) })
				f.Until("all have moved", func() bool { return served.count() == count })
				return time.Since(due).Seconds()
			}
			one := timeFor(holders[:1])
			f.End(holders[0].Name)
			b.ReportMetric(one, "one-s")
			if twenty := timeFor(holders[1:21]); kind == simulator.AWS {
				b.ReportMetric(twenty, "twenty-s")
			} else {
				b.ReportMetric(twenty/one, "x-one")
			}
		})
	}
}

// BenchmarkPodsAtRest starts Mooring twice on one cluster: with a pool that names no pods, and with one that does.
func BenchmarkPodsAtRest(b *testing.B) {
	const pooled, others = 500, 50000
	f := newFixture(b, simulator.AWS)
	holders := fullSize(newNodes(f, "holder", pooled, sip))
	register(b, f, slices.Concat(holders, fullSize(newNodes(f, "node", 5000-pooled, nil))))
	for i, ip := range f.Reserve(pooled) {
		f.Cloud.Bind(harness.IP(ip), f.InstanceOf(holders[i].Name).ID, 0)
	}
	inParallel(b, pooled+others, func(i int) error {
		app, node := "other", fmt.Sprintf("node-%05d", i%(5000-pooled))
		if i < pooled {
			app, node = "sip", holders[i].Name
		}
		_, err := f.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(b.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, "-", i), Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: app, Image: "registry.example.com/" + app, Args: []string{strings.Repeat("x", 500)}}}},
		}, metav1.CreateOptions{})
		return err
	})
	peak := func(settled func() bool, spec ...string) float64 {
		f.Pool(spec...)
		replica := f.StartAlone()
		defer replica.Kill()
		f.Until("all is in place", settled)
		f.Resyncs(1)
		writes := f.Writes(replica)
		f.Resyncs(1)
		none(b, float64(f.Writes(replica)-writes), "writes")
		return usageOf(b, replica.Process).peakMiB
	}
	every := func(holds func(v1alpha1.PublicAddressStatus) bool) func() bool {
		return func() bool {
			list, err := f.Mooring.MooringV1alpha1().PublicAddresses().List(b.Context(), metav1.ListOptions{})
			return err == nil && len(list.Items) == pooled && !slices.ContainsFunc(list.Items, func(r v1alpha1.PublicAddress) bool { return !holds(r.Status) })
		}
	}
	without := peak(every(func(s v1alpha1.PublicAddressStatus) bool { return s.NodeName != "" }))
	with := peak(every(func(s v1alpha1.PublicAddressStatus) bool { return s.Pod != nil }), "pods: {namespace: default, selector: {matchLabels: {app: sip}}, binding: AddressFollowsPod}")
	b.ReportMetric(without, "without-MiB")
	b.ReportMetric(with-without, "more-MiB")
}
