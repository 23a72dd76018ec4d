package cycle

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/nodeutil"
	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

// Each of these has a request's UID, and is written in the same patch as the
// change that it stands for. So a cordon or a protection that was there before is never undone.
const (
	cordonedBy  = nodeutil.CordonedBy
	protectedBy = "mooring.dev/protected-by"
)

func marked(node *corev1.Node) bool {
	return node.Annotations[cordonedBy] != "" || node.Annotations[protectedBy] != ""
}

func (t *turn) owns(uid string) bool { return uid == string(t.request.UID) }

// edit changes a Node, which may be nil.
func (c *cycleController) edit(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) error {
	if node == nil {
		return nil
	}
	node = cmp.Or(c.nodes.Get(node.Name), node)
	next := node.DeepCopy()
	change(next)
	return kube.IgnoreNotFound(c.nodes.Patch(ctx, node, next))
}

// protect keeps the cluster autoscaler from removing a node that looks idle.
func (t *turn) protect(ctx context.Context, node *corev1.Node) error {
	return t.edit(ctx, node, func(node *corev1.Node) {
		if _, set := node.Annotations[kube.ScaleDownDisabled]; !set {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.ScaleDownDisabled, "true")
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, protectedBy, string(t.request.UID))
		}
	})
}

func (t *turn) cordon(ctx context.Context, node *corev1.Node) error {
	return t.edit(ctx, node, func(node *corev1.Node) {
		if !node.Spec.Unschedulable {
			node.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonedBy, string(t.request.UID))
		}
	})
}

func (t *turn) uncordon(ctx context.Context, node *corev1.Node) error {
	return t.edit(ctx, node, func(node *corev1.Node) { liftCordon(node, t.owns) })
}

func liftCordon(node *corev1.Node, over func(uid string) bool) {
	if uid, ok := node.Annotations[cordonedBy]; ok && over(uid) {
		node.Spec.Unschedulable = false
		delete(node.Annotations, cordonedBy)
	}
}

// unmark undoes what the requests that are over have done to a node.
func (c *cycleController) unmark(ctx context.Context, node *corev1.Node, over func(uid string) bool) error {
	if node == nil || !marked(node) || node.DeletionTimestamp != nil {
		return nil
	}
	return c.edit(ctx, node, func(node *corev1.Node) {
		liftCordon(node, over)
		if uid, ok := node.Annotations[protectedBy]; ok && over(uid) {
			delete(node.Annotations, kube.ScaleDownDisabled)
			delete(node.Annotations, protectedBy)
		}
	})
}

// sweep finds the marks that a request could not take off: it lost its finalizer, or a patch landed late.
func (c *cycleController) sweep(ctx context.Context, name string) error {
	return c.unmark(ctx, c.nodes.Get(name), func(uid string) bool {
		return !slices.ContainsFunc(c.requests.List(), func(r *v1.CycleNodeRequest) bool { return string(r.UID) == uid && !r.Status.Phase.Finished() })
	})
}

func (c *cycleController) sweepAll() {
	for _, node := range c.nodes.List() {
		if marked(node) {
			c.nodeQueue.Add(node.Name)
		}
	}
}

func (c *cycleController) deleteNode(ctx context.Context, node *corev1.Node) error {
	return kube.IgnoreNotFound(c.Kube.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID))))
}
