package podcidr

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/leaderelection"
)

// fenceAnnotation is written only to move a Node's resourceVersion on. It goes when the node is served.
const fenceAnnotation = "mooring.dev/podcidr-fence"

// takeOver makes sure that the cache has every block which a former leader gave
// out, and that none of that leader's writes can land from now on.
func (c *podCIDRController) takeOver(ctx context.Context) error {
	predecessor := c.Term.Predecessor()
	if predecessor == leaderelection.NoPredecessor {
		return nil
	}
	if err := c.nodes.CatchUp(ctx); err != nil || predecessor == leaderelection.Released {
		return err
	}
	var fences errgroup.Group
	fences.SetLimit(c.Workers)
	for _, node := range c.nodes.List() {
		if _, done := c.fenced.Load(node.UID); !done && len(node.Spec.PodCIDRs) == 0 {
			fences.Go(func() error { return c.fence(ctx, node) })
		}
	}
	if err := fences.Wait(); err != nil {
		return fmt.Errorf("fencing off the former leader's writes: %w", err)
	}
	// A late write may have landed before its fence.
	return c.nodes.CatchUp(ctx)
}

// fence works because each patch names the resourceVersion that it was made for.
// So a conflict is as good as a success.
func (c *podCIDRController) fence(ctx context.Context, node *corev1.Node) error {
	next := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, fenceAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	err := c.nodes.Patch(ctx, node, next)
	if err == nil || apierrors.IsConflict(err) || kube.Gone(err) {
		c.fenced.Store(node.UID, true)
		return nil
	}
	if rejected(err) {
		// What refuses us this node refuses the former leader too, and must not hold up the others.
		c.Events.Eventf(node, corev1.EventTypeWarning, "PodCIDRRefused", "No pod CIDR: %v", err)
		return nil
	}
	return err
}
