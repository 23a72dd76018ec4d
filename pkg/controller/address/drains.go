package address

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/nodeutil"
)

// drains watches the pods of single nodes, for as long as a handover waits for
// them, so that no installation caches all pods.
type drains struct {
	client  corev1client.PodInterface
	changed func()

	mu      sync.Mutex
	watches map[string]podWatch
}

type podWatch struct {
	pods *kube.Cache[*corev1.Pod]
	stop context.CancelFunc
}

func newDrains(client corev1client.PodInterface, changed func()) *drains {
	return &drains{client: client, changed: changed, watches: map[string]podWatch{}}
}

// watch starts and stops watches, so that there is one for each of the nodes.
func (d *drains) watch(ctx context.Context, nodes []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, w := range d.watches {
		if !slices.Contains(nodes, name) {
			w.stop()
			delete(d.watches, name)
		}
	}
	for _, name := range nodes {
		if _, ok := d.watches[name]; ok {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		pods := kube.NewCache(kube.NewInformer(d.client, &corev1.Pod{}, fields.OneTermEqualSelector("spec.nodeName", name).String(), trimPod))
		synced := pods.OnChange(func(_, _ *corev1.Pod) { d.changed() })
		d.watches[name] = podWatch{pods, stop}
		go pods.Run(ctx)
		go func() {
			select {
			case <-synced.Done():
				d.changed()
			case <-ctx.Done():
			}
		}()
	}
}

// drained returns the watched nodes on which only DaemonSet and mirror pods still run.
func (d *drains) drained() map[string]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	drained := map[string]bool{}
	for name, w := range d.watches {
		drained[name] = w.pods.Synced() && !slices.ContainsFunc(w.pods.List(), nodeutil.HoldsUpDrain)
	}
	return drained
}

func trimPod(pod *corev1.Pod) {
	trimmed := corev1.Pod{ObjectMeta: kube.Identity(&pod.ObjectMeta), Status: corev1.PodStatus{Phase: pod.Status.Phase}}
	trimmed.OwnerReferences = pod.OwnerReferences
	if value, ok := pod.Annotations[corev1.MirrorPodAnnotationKey]; ok {
		trimmed.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: value}
	}
	*pod = trimmed
}
