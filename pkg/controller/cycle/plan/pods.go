package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

const doNotDisrupt = "cyclops.atlassian.com/do-not-disrupt"

// Pods sorts a node's pods by what a drain does about them.
type Pods struct {
	// Undisruptable pods have the do-not-disrupt annotation. The method Wait waits for them to end.
	Undisruptable []*corev1.Pod
	// Evictable pods are evicted.
	Evictable []*corev1.Pod
	// Leaving pods are being deleted, and their grace period is not over.
	Leaving []*corev1.Pod
	// Staying pods are not evicted, and run until the instance is terminated.
	Staying []*corev1.Pod
}

// SortPods classifies a node's pods. It treats a pod as gone once its grace period is over,
// because a kubelet that has lost its address may never confirm the deletion.
func SortPods(all []corev1.Pod, settings v1.CycleSettings, now time.Time) (pods Pods) {
	waits := settings.Method == v1.MethodWait
	for i := range all {
		switch pod := &all[i]; {
		case !kube.HoldsUpDrain(pod), waits && ignored(pod, settings):
			pods.Staying = append(pods.Staying, pod)
		case pod.DeletionTimestamp != nil:
			// The timestamp is the end of the grace period, cut to whole seconds.
			if now.Before(pod.DeletionTimestamp.Add(time.Second)) {
				pods.Leaving = append(pods.Leaving, pod)
			}
		case waits && strings.EqualFold(strings.TrimSpace(pod.Annotations[doNotDisrupt]), "true"):
			pods.Undisruptable = append(pods.Undisruptable, pod)
		default:
			pods.Evictable = append(pods.Evictable, pod)
		}
	}
	return pods
}

// Outside returns the pods that a drain waits for, and that the pool's pods does not select. pool may be nil.
func (p Pods) Outside(pool *v1alpha1.AddressPool) Pods {
	if pool == nil || pool.Spec.Pods == nil {
		return Pods{}
	}
	selector, err := pool.Spec.Pods.Selector.AsSelector()
	outside := func(pods []*corev1.Pod) []*corev1.Pod {
		return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			return err != nil || (pod.Namespace == pool.Spec.Pods.Namespace && selector.Matches(labels.Set(pod.Labels)))
		})
	}
	return Pods{Undisruptable: outside(p.Undisruptable), Evictable: outside(p.Evictable), Leaving: outside(p.Leaving)}
}

func ignored(pod *corev1.Pod, settings v1.CycleSettings) bool {
	for key, values := range settings.IgnorePodsLabels {
		if value, ok := pod.Labels[key]; ok && slices.Contains(values, value) {
			return true
		}
	}
	return slices.Contains(settings.IgnoreNamespaces, pod.Namespace)
}

// UnreadyFor returns how long a pod has not been Ready. It is zero for one that is.
func UnreadyFor(pod *corev1.Pod, now time.Time) time.Duration {
	since := pod.CreationTimestamp
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return 0
		} else if c.Type == corev1.PodReady && !c.LastTransitionTime.IsZero() {
			since = c.LastTransitionTime
		}
	}
	return now.Sub(since.Time)
}
