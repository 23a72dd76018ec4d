package drift

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/drift/plan"
	"mooring.dev/mooring/pkg/kube"
)

// daemons are the caches of DaemonSets, their revisions and their pods.
type daemons struct {
	sets      kube.Namespaced[*appsv1.DaemonSet]
	revisions kube.Namespaced[*appsv1.ControllerRevision]
	pods      kube.Namespaced[*corev1.Pod]
}

func shareDaemons(env *controller.Env, namespaces []string) daemons {
	return daemons{
		kube.ShareIn(env.Caches, "daemonsets.apps", namespaces, func(namespace string) cache.TypedSharedIndexInformer[*appsv1.DaemonSet] {
			return kube.NewInformer(env.Kube.AppsV1().DaemonSets(namespace), &appsv1.DaemonSet{}, "", func(set *appsv1.DaemonSet) {
				*set = appsv1.DaemonSet{ObjectMeta: kube.Identity(&set.ObjectMeta), Spec: appsv1.DaemonSetSpec{UpdateStrategy: set.Spec.UpdateStrategy}}
			})
		}),
		kube.ShareIn(env.Caches, "controllerrevisions.apps", namespaces, func(namespace string) cache.TypedSharedIndexInformer[*appsv1.ControllerRevision] {
			return kube.NewInformer(env.Kube.AppsV1().ControllerRevisions(namespace), &appsv1.ControllerRevision{}, "", func(revision *appsv1.ControllerRevision) {
				*revision = appsv1.ControllerRevision{ObjectMeta: trimOwned(&revision.ObjectMeta), Revision: revision.Revision}
			})
		}),
		kube.ShareIn(env.Caches, "pods", namespaces, func(namespace string) cache.TypedSharedIndexInformer[*corev1.Pod] {
			return kube.NewInformer(env.Kube.CoreV1().Pods(namespace), &corev1.Pod{}, "status.phase=Running", func(pod *corev1.Pod) {
				*pod = corev1.Pod{ObjectMeta: trimOwned(&pod.ObjectMeta), Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName}, Status: corev1.PodStatus{Phase: pod.Status.Phase}}
			})
		}),
	}
}

func trimOwned(full *metav1.ObjectMeta) metav1.ObjectMeta {
	trimmed := kube.Identity(full)
	if owner := metav1.GetControllerOfNoCopy(full); owner != nil && owner.Kind == "DaemonSet" {
		trimmed.OwnerReferences = []metav1.OwnerReference{*owner}
		trimmed.Labels = map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: full.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]}
	}
	return trimmed
}

func (d daemons) synced() bool { return d.sets.Synced() && d.revisions.Synced() && d.pods.Synced() }

func (d daemons) drift() map[string][]string {
	return plan.DaemonDrift(d.sets.List(), d.revisions.List(), d.pods.List())
}
