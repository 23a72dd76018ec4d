package address

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
)

// drains watches the pods of single nodes, for as long as a plan asks about
// them, so that no installation caches all pods.
type drains struct {
	watches *kube.Watches[*corev1.Pod]

	mu sync.Mutex
	// lastEviction outlasts the pods that were evicted.
	lastEviction map[string]time.Time
}

func newDrains(client corev1client.PodsGetter, changed func()) *drains {
	d := &drains{lastEviction: map[string]time.Time{}}
	d.watches = kube.NewWatches(kube.PodSource(client), &corev1.Pod{}, trimPod, func(before, after *corev1.Pod) {
		d.note(kube.Latest(before, after))
		changed()
	}, changed)
	return d
}

func (d *drains) note(pod *corev1.Pod) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if at := pool.EvictedAt(pod); at.After(d.lastEviction[pod.Spec.NodeName]) {
		d.lastEviction[pod.Spec.NodeName] = at
	}
}

func (d *drains) watch(ctx context.Context, nodes []string) {
	selections := sets.New[kube.Selection]()
	for _, name := range nodes {
		selections.Insert(kube.PodsOn(name))
	}
	d.watches.Keep(ctx, selections)
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.lastEviction, func(name string, _ time.Time) bool { return !selections.Has(kube.PodsOn(name)) })
}

// of leaves out the nodes whose pods are not listed yet.
func (d *drains) of(nodes []string) map[string]plan.Drain {
	d.mu.Lock()
	defer d.mu.Unlock()
	drains := map[string]plan.Drain{}
	for _, name := range nodes {
		if pods := d.watches.Get(kube.PodsOn(name)); pods != nil && pods.Synced() {
			all := pods.List()
			drains[name] = plan.Drain{Finished: !slices.ContainsFunc(all, kube.HoldsUpDrain), Resident: kube.FirstResident(all), LastEviction: d.lastEviction[name]}
		}
	}
	return drains
}
