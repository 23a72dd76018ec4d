package address

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// syncNode makes a Node's labels, taints and addresses follow the records.
func (c *addressController) syncNode(ctx context.Context, name string) error {
	node := c.nodes.Get(name)
	if node == nil {
		return nil
	}
	state := addressplan.NodeState{
		Node: node, Pools: c.pools.Load(), Verdict: c.plan.Load().Verdicts[name],
		Held: addressplan.HeldBy(node, c.records.about(name)), Record: c.records.get, PublicDNSName: c.Cloud.PublicDNSName,
	}
	if err := c.nodes.Patch(ctx, node, state.Desired()); kube.IgnoreNotFound(err) != nil {
		return err
	}
	if tags := state.UnfitTags(); len(tags) > 0 && node.Labels[v1alpha1.AddressLabel] != state.Held.Name {
		c.Events.Eventf(node, corev1.EventTypeWarning, "TagNotCopied", "The tags %q of address %s have values that a label cannot hold", tags, state.Held.Name)
	}
	return nil
}
