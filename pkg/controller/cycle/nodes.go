package cycle

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/kube"
)

// These annotations hold the UID of the request that cordoned a Node or disabled its scale-down. Each is written in
// the same patch as that change, so Mooring never reverts a change that someone else made.
const (
	cordonedBy  = kube.CordonedBy
	protectedBy = "mooring.dev/protected-by"
)

func changedByRequest(node *corev1.Node) bool {
	return node.Annotations[cordonedBy] != "" || node.Annotations[protectedBy] != ""
}

func (s *requestSync) owns(uid string) bool { return uid == string(s.request.UID) }

// patchNode applies change to the latest cached copy of a Node. It does nothing if node is nil.
func (c *cycleController) patchNode(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) error {
	if node == nil {
		return nil
	}
	node = cmp.Or(c.nodes.Get(node.Name), node)
	next := node.DeepCopy()
	change(next)
	return kube.IgnoreNotFound(c.nodes.Patch(ctx, node, next))
}

// disableScaleDown keeps the cluster autoscaler from removing a node that looks idle.
func (s *requestSync) disableScaleDown(ctx context.Context, node *corev1.Node) error {
	return s.patchNode(ctx, node, func(node *corev1.Node) {
		if _, set := node.Annotations[kube.ScaleDownDisabled]; !set {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.ScaleDownDisabled, "true")
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, protectedBy, string(s.request.UID))
		}
	})
}

func (s *requestSync) cordon(ctx context.Context, node *corev1.Node) error {
	return s.patchNode(ctx, node, func(node *corev1.Node) {
		if !node.Spec.Unschedulable {
			node.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonedBy, string(s.request.UID))
		}
	})
}

func (s *requestSync) uncordon(ctx context.Context, node *corev1.Node) error {
	return s.patchNode(ctx, node, func(node *corev1.Node) { uncordonIf(node, s.owns) })
}

func uncordonIf(node *corev1.Node, shouldRevert func(uid string) bool) {
	if uid, ok := node.Annotations[cordonedBy]; ok && shouldRevert(uid) {
		node.Spec.Unschedulable = false
		delete(node.Annotations, cordonedBy)
	}
}

// revertNode removes a Node's cordon and scale-down annotation, if shouldRevert accepts the UID of the request that set them.
func (c *cycleController) revertNode(ctx context.Context, node *corev1.Node, shouldRevert func(uid string) bool) error {
	if node == nil || !changedByRequest(node) || node.DeletionTimestamp != nil {
		return nil
	}
	return c.patchNode(ctx, node, func(node *corev1.Node) {
		uncordonIf(node, shouldRevert)
		if uid, ok := node.Annotations[protectedBy]; ok && shouldRevert(uid) {
			delete(node.Annotations, kube.ScaleDownDisabled)
			delete(node.Annotations, protectedBy)
		}
	})
}

// cleanUpNode reverts what a finished or deleted request left on a Node.
// That happens if someone removes the request's finalizer, or if a patch arrives late.
func (c *cycleController) cleanUpNode(ctx context.Context, name string) error {
	return c.revertNode(ctx, c.nodes.Get(name), func(uid string) bool {
		return !slices.ContainsFunc(c.requests.List(), func(r *v1.CycleNodeRequest) bool { return string(r.UID) == uid && !r.Status.Phase.Finished() })
	})
}

func (c *cycleController) enqueueChangedNodes() {
	for _, node := range c.nodes.List() {
		if changedByRequest(node) {
			c.nodeQueue.Add(node.Name)
		}
	}
}

func (c *cycleController) deleteNode(ctx context.Context, node *corev1.Node) error {
	return kube.IgnoreNotFound(c.Kube.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID))))
}
