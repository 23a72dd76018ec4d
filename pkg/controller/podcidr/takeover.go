package podcidr

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/leaderelection"
)

// fenceAnnotation is written only to change a Node's resourceVersion. It is removed when the node gets its pod CIDRs.
const fenceAnnotation = "mooring.dev/podcidr-fence"

// takeOver runs when this replica becomes the leader. It waits until the cache has every block that the
// former leader gave out, and makes sure that none of that leader's patches can still be applied.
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
	// A late patch may have been applied just before its node was fenced.
	return c.nodes.CatchUp(ctx)
}

// fence changes the Node's resourceVersion, so that the API server rejects any patch made for the old one.
// A conflict means that the version has changed already, which is just as good.
func (c *podCIDRController) fence(ctx context.Context, node *corev1.Node) error {
	next := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, fenceAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	err := c.nodes.Patch(ctx, node, next)
	if err == nil || apierrors.IsConflict(err) || kube.Gone(err) {
		c.fenced.Store(node.UID, true)
		return nil
	}
	if kube.Rejected(err) {
		// The same rule refuses the former leader's patch too. One such node must not block the others.
		c.Events.Eventf(node, corev1.EventTypeWarning, "PodCIDRRefused", "No pod CIDR: %v", err)
		return nil
	}
	return err
}
