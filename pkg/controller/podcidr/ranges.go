package podcidr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	"mooring.dev/mooring/pkg/controller/podcidr/allocator"
	"mooring.dev/mooring/pkg/controller/podcidr/cidrrange"
	"mooring.dev/mooring/pkg/kube"
)

// maxCount is the largest integer that JSON keeps exact.
const maxCount = 1 << 53

// syncRanges updates the ranges' finalizers, status and metrics. It warns about nodes whose blocks are outside every range.
func (c *podCIDRController) syncRanges(ctx context.Context) error {
	c.mu.Lock()
	ranges, waiting := c.ranges, len(c.waiting)
	c.mu.Unlock()
	// List the nodes after the ranges. A range that is already deleted gives out no more blocks, so its count of dependants is complete.
	nodes := c.nodes.List()

	usage := map[string][]allocator.Usage{}
	warned := sets.New[types.UID]()
	var problems []error
	for _, r := range ranges {
		usage[r.Name] = c.blocks.Usage(allocator.Range{Prefixes: r.Prefixes, HostBits: r.HostBits()})
		if problem := errors.Join(r.Err, r.SelectorErr); problem != nil {
			c.warnOnce(r.ClusterCIDR, warned, "InvalidSpec", problem.Error())
		}
		if err := c.syncRange(ctx, r, usage[r.Name], c.dependants(r, nodes, ranges)); kube.IgnoreNotFound(err) != nil {
			problems = append(problems, fmt.Errorf("writing ClusterCIDR %s: %w", r.Name, err))
		}
	}
	for _, node := range nodes {
		for _, block := range c.blocks.Blocks(node.UID) {
			if len(ranges) > 0 && !slices.ContainsFunc(ranges, func(r *cidrrange.Range) bool { return r.Contains(block) }) {
				c.warnOnce(node, warned, "PodCIDROutsideRanges", fmt.Sprintf("The pod CIDR %s is in no ClusterCIDR. It stays, and is given to no other node.", block))
			}
		}
	}
	c.warned = warned
	c.reportMetrics(usage, waiting)
	return errors.Join(problems...)
}

func (c *podCIDRController) warnOnce(object interface {
	runtime.Object
	GetUID() types.UID
}, warned sets.Set[types.UID], reason, message string,
) {
	if !c.warned.Has(object.GetUID()) {
		c.Events.Event(object, corev1.EventTypeWarning, reason, message)
	}
	warned.Insert(object.GetUID())
}

// dependants counts the nodes that still use a deleted range, including those whose block is reserved but not yet written.
func (c *podCIDRController) dependants(r *cidrrange.Range, nodes []*corev1.Node, ranges []*cidrrange.Range) (count int) {
	if r.DeletionTimestamp == nil {
		return 0
	}
	for _, node := range nodes {
		if r.Serves(node, c.blocks.Blocks(node.UID), ranges) {
			count++
		}
	}
	return count
}

func (c *podCIDRController) syncRange(ctx context.Context, r *cidrrange.Range, usage []allocator.Usage, dependants int) (err error) {
	object := c.clusterCIDRs.Get(r.Name)
	if object == nil || object.UID != r.UID || c.DryRun {
		return nil
	}
	client := c.Mooring.NetworkingV1().ClusterCIDRs()
	held, deleted := slices.Contains(object.Finalizers, networkingv1.Finalizer), r.DeletionTimestamp != nil
	if held && deleted && dependants == 0 {
		_, err := kube.SetFinalizer(ctx, client, object, networkingv1.Finalizer, false)
		return err
	}
	if !held && object.DeletionTimestamp == nil {
		if object, err = kube.SetFinalizer(ctx, client, object, networkingv1.Finalizer, true); err != nil {
			if kube.Rejected(err) {
				c.Events.Eventf(r.ClusterCIDR, corev1.EventTypeWarning, "FinalizerRefused", "The range's nodes wait until it has its finalizer: %v", err)
			}
			return err
		}
		c.clusterCIDRs.Wrote(object)
	}

	next := object.DeepCopy()
	c.setStatus(&next.Status, r, usage, dependants)
	if equality.Semantic.DeepEqual(object.Status, next.Status) || c.noStatus.Has(r.UID) {
		return nil
	}
	if next, err = client.UpdateStatus(ctx, next, metav1.UpdateOptions{}); err == nil {
		c.clusterCIDRs.Wrote(next)
	}
	return c.noStatus.Excuse(ctx, object, err)
}

func (c *podCIDRController) setStatus(status *networkingv1.ClusterCIDRStatus, r *cidrrange.Range, usage []allocator.Usage, dependants int) {
	var fullest allocator.Usage
	if len(usage) > 0 {
		fullest = slices.MinFunc(usage, func(a, b allocator.Usage) int { return cmp.Compare(a.Total-a.Used, b.Total-b.Used) })
	}
	status.Used, status.Total = int64(min(fullest.Used, maxCount)), int64(min(fullest.Total, maxCount))

	c.mu.Lock()
	rival := c.rival
	c.mu.Unlock()
	ready := metav1.Condition{Type: networkingv1.ConditionReady, Status: metav1.ConditionFalse}
	switch {
	case r.DeletionTimestamp != nil:
		ready.Reason, ready.Message = "Deleting", fmt.Sprintf("it gives out no more blocks, and is removed once no node uses it; nodes left: %d", dependants)
	case r.Err != nil || r.SelectorErr != nil:
		ready.Reason, ready.Message = "InvalidSpec", errors.Join(r.Err, r.SelectorErr).Error()
	case rival.until.After(time.Now()):
		ready.Reason, ready.Message = reasonOtherAllocator, rival.String()
		c.rangeJob.After(time.Until(rival.until))
	case c.unknownServiceRange(r) != "":
		ready.Reason, ready.Message = reasonServiceRangeUnknown, c.unknownServiceRange(r)
	case fullest.Full:
		ready.Reason, ready.Message = "Full", "no block is free in "+fullest.Prefix.String()
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "Ready", "blocks are free"
	}
	kube.SetCondition(&status.Conditions, ready, time.Now())
}

func familyOf(p netip.Prefix) string {
	if p.Addr().Is4() {
		return "ipv4"
	}
	return "ipv6"
}
