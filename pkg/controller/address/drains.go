package address

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/nodeutil"
)

// drains watches the pods of single nodes, for as long as a handover waits for
// them, so that no installation caches all pods.
type drains struct{ watches *kube.Watches[*corev1.Pod] }

func newDrains(client corev1client.PodsGetter, changed func()) drains {
	return drains{kube.NewWatches(kube.PodSource(client), &corev1.Pod{}, trimPod, func(_, _ *corev1.Pod) { changed() }, changed)}
}

func (d drains) watch(ctx context.Context, nodes []string) {
	selections := sets.New[kube.Selection]()
	for _, name := range nodes {
		selections.Insert(kube.PodsOn(name))
	}
	d.watches.Keep(ctx, selections)
}

// drained returns those of the nodes on which only DaemonSet and mirror pods still run.
func (d drains) drained(nodes []string) map[string]bool {
	drained := map[string]bool{}
	for _, name := range nodes {
		pods := d.watches.Get(kube.PodsOn(name))
		drained[name] = pods != nil && pods.Synced() && !slices.ContainsFunc(pods.List(), nodeutil.HoldsUpDrain)
	}
	return drained
}
