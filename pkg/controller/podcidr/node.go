package podcidr

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	"mooring.dev/mooring/pkg/controller/podcidr/allocator"
	"mooring.dev/mooring/pkg/controller/podcidr/cidrrange"
	"mooring.dev/mooring/pkg/kube"
)

// confirmDelay is how long after a patch the node is synced again. A mutating admission webhook
// can remove the blocks from a patch that succeeds, and then there may be no watch event.
const confirmDelay = 5 * time.Second

func (c *podCIDRController) syncNode(ctx context.Context, key nodeKey) error {
	node := c.nodes.Get(key.Name)
	if node == nil || node.UID != key.UID {
		c.releaseNode(key)
		return nil
	}
	if len(node.Spec.PodCIDRs) > 0 && !c.nodes.Reached(node.ResourceVersion) {
		c.nodeQueue.AddAfter(key, confirmDelay)
		return nil
	}
	if id := string(key.UID); c.refusalBackoff.IsInBackOffSinceUpdate(id, time.Now()) {
		c.nodeQueue.AddAfter(key, c.refusalBackoff.Get(id)/2)
		return nil
	}
	blocks := c.reserve(node)
	if blocks == nil {
		return nil
	}
	// A shallow copy saves memory: the cache keeps it until the watch has caught up.
	next := new(*node)
	next.Annotations = maps.Clone(node.Annotations)
	delete(next.Annotations, fenceAnnotation)
	next.Spec.PodCIDRs = make([]string, len(blocks))
	for i, block := range blocks {
		next.Spec.PodCIDRs[i] = block.String()
	}
	next.Spec.PodCIDR = next.Spec.PodCIDRs[0]

	err := c.nodes.Patch(ctx, node, next)
	c.recordPatchResult(node, err)
	switch {
	case err == nil && !c.DryRun:
		c.nodeQueue.AddAfter(key, confirmDelay)
	case kube.Rejected(err):
		c.refusalBackoff.Next(string(key.UID), time.Now())
		c.Events.Eventf(node, corev1.EventTypeWarning, "PodCIDRRefused", "No pod CIDR: %v", err)
	}
	return kube.IgnoreNotFound(err)
}

// reserve returns the blocks to write to the node, or nil if there is nothing to write.
func (c *podCIDRController) reserve(node *corev1.Node) []netip.Prefix {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := keyOf(node)
	if version, ok := c.unconfirmed[node.UID]; ok && version == node.ResourceVersion {
		return c.blocks.Blocks(node.UID)
	}
	// The node has changed since any earlier patch, so that patch can no longer be applied.
	// Read the cache again, because the node may have got its blocks in the meantime.
	if now := c.nodes.Get(node.Name); len(node.Spec.PodCIDRs) > 0 || now == nil || len(now.Spec.PodCIDRs) > 0 {
		delete(c.waiting, key)
		return nil
	}
	if _, mayStillApply := c.unconfirmed[node.UID]; !mayStillApply && !c.DryRun && c.blocks.Blocks(node.UID) != nil {
		c.Events.Event(node, corev1.EventTypeWarning, "PodCIDRRefused", "No pod CIDR: a mutating admission rule has dropped it from the write")
	}
	delete(c.unconfirmed, node.UID)
	c.cancelReservation(node)
	if node.DeletionTimestamp != nil {
		delete(c.waiting, key)
		return nil
	}

	if left := time.Until(c.rival.until); left > 0 {
		c.nodeQueue.AddAfter(key, left)
		c.wait(node, reasonOtherAllocator, c.rival.String())
		return nil
	}
	if why := cidrrange.AwaitedLabel(c.ranges, node); why != "" {
		// That takes seconds on each new node, so it is no Warning at first.
		if left := time.Until(node.CreationTimestamp.Add(time.Minute)); left > 0 {
			c.nodeQueue.AddAfter(key, left)
			why = ""
		}
		c.wait(node, "Uninitialized", why)
		return nil
	}
	candidates := cidrrange.Candidates(c.ranges, node)
	for _, r := range candidates {
		if why := c.unknownServiceRange(r); why != "" {
			c.wait(node, reasonServiceRangeUnknown, why)
			return nil
		}
		if !slices.Contains(r.Finalizers, networkingv1.Finalizer) && !c.DryRun {
			// Without the finalizer, the range could be deleted while in use. Adding it enqueues this node again.
			c.waiting[key] = ""
			return nil
		}
		if blocks, ok := c.blocks.Allocate(node.UID, allocator.Range{Prefixes: r.Prefixes, HostBits: r.HostBits()}); ok {
			delete(c.waiting, key)
			return blocks
		}
	}
	reason, message := cidrrange.WhyUnserved(candidates)
	if len(c.ranges) == 0 {
		message = ""
	}
	c.wait(node, reason, message)
	return nil
}

// wait records that the node gets no block for now. The caller holds c.mu.
func (c *podCIDRController) wait(node *corev1.Node, reason, message string) {
	if message != "" && message != c.waiting[keyOf(node)] {
		c.Events.Event(node, corev1.EventTypeWarning, reason, "No pod CIDR: "+message)
	}
	c.waiting[keyOf(node)] = message
	c.rangeJob.After(reportDelay)
}

// recordPatchResult frees the node's reservation if no patch can have been applied, and keeps it otherwise.
func (c *podCIDRController) recordPatchResult(node *corev1.Node, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, mayStillApply := c.unconfirmed[node.UID]
	switch now := c.nodes.Get(node.Name); {
	case err == nil, now != nil && now.UID == node.UID && len(now.Spec.PodCIDRs) > 0:
		delete(c.unconfirmed, node.UID)
	case !kube.Refused(err) && !errors.Is(err, kube.ErrNotSent):
		c.unconfirmed[node.UID] = node.ResourceVersion
	case !mayStillApply:
		c.cancelReservation(node)
	}
}

// cancelReservation frees blocks that were never written to the node. The caller holds c.mu.
func (c *podCIDRController) cancelReservation(node *corev1.Node) {
	if c.blocks.Cancel(node.UID) {
		c.enqueueWaiting()
		c.rangeJob.After(reportDelay)
	}
}

// occupy marks the blocks that a node has, whoever wrote them.
func (c *podCIDRController) occupy(node *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	blocks, reserved := cidrrange.BlocksOf(node), c.blocks.Blocks(node.UID)
	delete(c.unconfirmed, node.UID)
	delete(c.waiting, keyOf(node))
	c.rangeJob.After(reportDelay)
	if slices.Equal(blocks, reserved) {
		return
	}
	if c.blocks.Occupy(node.UID, blocks) {
		c.Events.Eventf(node, corev1.EventTypeWarning, "PodCIDROverlap", "The pod CIDRs %v overlap another node's or a Service range", blocks)
	}
	if reserved != nil {
		c.enqueueWaiting()
	}
}

// releaseNode frees the blocks of a Node that is gone.
func (c *podCIDRController) releaseNode(key nodeKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusalBackoff.DeleteEntry(string(key.UID))
	delete(c.unconfirmed, key.UID)
	delete(c.waiting, key)
	if c.blocks.Release(key.UID) {
		c.enqueueWaiting()
	}
	c.rangeJob.After(reportDelay)
}
