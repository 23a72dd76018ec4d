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
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

var podTiming = sandbox.PodTiming{Start: time.Second}

// withoutPool has an example's pods start at once, with no gate.
var withoutPool = []string{"      readinessGates:\n        - conditionType: mooring.dev/address\n", "", "[wait-for-address, ", "[other, "}

// operationTime is short here, because ten drains take thirty operations one after the other.
const operationTime = time.Second

// BenchmarkTenNodesAreDrained cordons them at once. The floor is the same with no pool.
func BenchmarkTenNodesAreDrained(b *testing.B) {
	const nodes = 10
	for _, c := range []struct {
		binding v1alpha1.PodBinding
		example harness.Example
		replace []string
	}{
		{v1alpha1.PodFollowsAddress, harness.SIP, harness.AsDeployment(nodes)},
		{v1alpha1.AddressFollowsPod, harness.Mail, []string{"replicas: 3", fmt.Sprint("replicas: ", nodes)}},
	} {
		darkTime := func(b *testing.B, kind simulator.Kind, pooled bool) float64 {
			f := newFixture(b, kind)
			f.Cloud.Behave(func(b *simulator.Behaviour) { b.OperationTime = operationTime })
			w := f.RunPods(c.example, podTiming)
			if pooled {
				w.AddAddresses(nodes)
				w.Deploy(w.Manifests(c.replace...))
				w.Start()
			} else {
				w.Taints = nil
				w.Deploy(w.Manifests(slices.Concat(c.replace, withoutPool)...)[1:])
			}
			old := w.AddNodes("old", nodes)
			w.AwaitServing(nodes)
			w.AddNodes("new", nodes)
			stop := w.MeasureDarkTime(b.Context(), nodes)
			for _, name := range old {
				w.Cordon(name)
			}
			for _, name := range old {
				w.Must(w.Drain(b.Context(), name, w.Patience))
			}
			w.AwaitServing(nodes, old...)
			return stop().Seconds() / nodes
		}
		var floor float64
		b.Run(fmt.Sprint(c.binding, "/floor"), func(b *testing.B) {
			floor = darkTime(b, simulator.AWS, false)
			b.ReportMetric(floor, "dark-s")
		})
		for _, kind := range harness.Clouds {
			b.Run(fmt.Sprint(c.binding, "/", kind), func(b *testing.B) { b.ReportMetric(darkTime(b, kind, true)-floor, "dark-s-above-floor") })
		}
	}
}

// BenchmarkPodFollowsAMove times five moves, from the request until a pod serves on the new node.
func BenchmarkPodFollowsAMove(b *testing.B) {
	for kind, replace := range map[string][]string{"DaemonSet": nil, "Deployment": harness.AsDeployment(1)} {
		b.Run(kind, func(b *testing.B) {
			w := newFixture(b, simulator.AWS).RunPods(harness.SIP, podTiming)
			w.AddAddresses(1)
			nodes := w.AddNodes("node", 6)
			w.Deploy(w.Manifests(replace...))
			w.Start()
			w.AwaitServing(1)
			var worst time.Duration
			for i, next := range nodes[1:] {
				start := time.Now()
				w.Must(w.AskMove(w.Node(nodes[i]).Labels[v1alpha1.AddressLabel], next))
				w.AwaitServing(1, nodes[i])
				worst = max(worst, time.Since(start))
			}
			b.ReportMetric((worst - podTiming.Start).Seconds(), "worst-s-beyond-start")
		})
	}
}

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

func BenchmarkAHolderFallsSilent(b *testing.B) {
	f := newFixture(b, simulator.AWS)
	w, served := f.RunPods(harness.SIP, podTiming), watchNodes(b, f, hasAddress)
	idlePool(f, 3, "failover: {after: 1m, heartbeatTimeout: 25s}")
	f.Join("a", "b", "c")
	f.Until("all are served", func() bool { return served.count() == 3 })
	f.Join("spare")
	start := time.Now()
	f.Until("each kubelet has renewed", func() bool { return time.Since(start) > 12*time.Second })
	last := w.Silence("a")
	b.ReportMetric(served.await(f.Node("spare")).Sub(last).Seconds(), "s-since-heartbeat")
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
