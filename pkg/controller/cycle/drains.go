package cycle

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/kube"
)

// drains watches the pods of each node whose address moves after its drain. That address is dark
// from the end of the last pod until the move, so the next poll would come too late.
type drains struct{ watches *kube.Watches[*corev1.Pod] }

func newDrains(client corev1client.PodsGetter, podEnded func()) *drains {
	trim := func(pod *corev1.Pod) {
		*pod = corev1.Pod{ObjectMeta: kube.Identity(&pod.ObjectMeta), Status: corev1.PodStatus{Phase: pod.Status.Phase}}
	}
	changed := func(before, after *corev1.Pod) {
		if before != nil && (after == nil || before.Status.Phase != after.Status.Phase) {
			podEnded()
		}
	}
	return &drains{watches: kube.NewWatches(kube.PodSource(client), &corev1.Pod{}, trim, changed, podEnded)}
}

func (d *drains) watch(ctx context.Context, requests []*v1.CycleNodeRequest) {
	selections := sets.New[kube.Selection]()
	for _, request := range requests {
		for _, r := range request.Status.Replacements {
			if r.Step == plan.Draining && r.Address != "" && request.Spec.CycleSettings.MoveAddress != v1.MoveBeforeDrain {
				selections.Insert(kube.PodsOn(r.Name))
			}
		}
	}
	d.watches.Keep(ctx, selections)
}
