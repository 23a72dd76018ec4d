package virtual

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StartPod starts a pod in the namespace default that no pool names. owner is the kind of its controller.
func (c *Cluster) StartPod(name, node, owner string) {
	c.T.Helper()
	_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(c.T.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: owner, Name: name, Controller: new(true)}}},
		Spec:       corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64(30))},
	}, metav1.CreateOptions{})
	c.Must(err)
}

// EvictPod evicts such a pod. It is terminating until EndPod.
func (c *Cluster) EvictPod(name string) {
	c.T.Helper()
	c.Must(c.evict(c.T.Context(), metav1.NamespaceDefault, name, "EvictionByEvictionAPI"))
}

// EndPod removes such a pod.
func (c *Cluster) EndPod(name string) {
	c.T.Helper()
	c.Must(c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Delete(c.T.Context(), name, *metav1.NewDeleteOptions(0)))
}

// evict makes the two writes that the eviction API and the taint manager both make.
func (c *Cluster) evict(ctx context.Context, namespace, name, reason string) error {
	client := c.Kube.CoreV1().Pods(namespace)
	pod, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.Now()})
	if _, err := client.UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return client.Delete(ctx, name, metav1.DeleteOptions{})
}
