package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/deploy"
	"mooring.dev/mooring/pkg/kube"
)

const workloadControllers = "deployment,replicaset,statefulset,daemonset,garbagecollector,podgc,disruption,nodelifecycle,taint-eviction-controller"

// RunPods starts the real kube-scheduler and kube-controller-manager, and a simulated kubelet for each node that has an instance.
func (c *Cluster) RunPods(ctx context.Context, timing PodTiming) (k *Kubelets, err error) {
	// Mooring runs as processes here.
	_, err = c.Kube.AppsV1().Deployments(Namespace).Patch(ctx, "mooring", types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err := c.startControllers(ctx, "--controllers="+workloadControllers); err != nil {
		return nil, err
	}
	return startKubelets(ctx, c, timing), nil
}

// GrantPods makes a namespace, and gives Mooring the shipped permissions for its pods.
func (c *Cluster) GrantPods(ctx context.Context, namespace string) error {
	role, err := deploy.Files.ReadFile("manifests/pods/rbac-pods.yaml")
	if err != nil {
		return err
	}
	role = bytes.ReplaceAll(role, []byte(`namespace: "default"`), fmt.Appendf(nil, "namespace: %q", namespace))
	return c.Apply(ctx, slices.Concat(fmt.Appendf(nil, "apiVersion: v1\nkind: Namespace\nmetadata: {name: %q}\n", namespace), role))
}

// Drain cordons a node, evicts its pods as their disruption budgets allow, and waits until they have gone.
func (c *Cluster) Drain(ctx context.Context, name string, patience time.Duration) error {
	if err := c.EditNode(ctx, name, func(node *corev1.Node) { node.Spec.Unschedulable = true }); err != nil {
		return err
	}
	return Await(ctx, patience, func() error {
		pods, err := c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if !kube.HoldsUpDrain(&pod) && pod.DeletionTimestamp == nil {
				continue
			}
			if err = errors.Join(err, fmt.Errorf("pod %s is still on node %s", pod.Name, name)); pod.DeletionTimestamp == nil {
				// A refusal may ask for a pause of 10 s, which the client would sit out.
				eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}}
				err = errors.Join(err, c.Kube.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
					SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error())
			}
		}
		return err
	})
}
