// Package podcidr gives nodes their pod CIDRs from ClusterCIDR ranges.
//
// The Nodes are the only record of which blocks are in use. A pod CIDR cannot be changed once set,
// so a block is reserved before it is written to a Node. It is freed only when that Node is gone,
// or when it is certain that the API server will never apply the write.
package podcidr

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	corenetworkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/podcidr/allocator"
	"mooring.dev/mooring/pkg/controller/podcidr/cidrrange"
	"mooring.dev/mooring/pkg/kube"
)

// reportDelay is how long the ranges' counts may lag behind.
const reportDelay = time.Second

// Config is what the controller needs besides its environment.
type Config struct {
	// ServiceRanges are never handed out, like those of ServiceCIDR objects.
	ServiceRanges []netip.Prefix
	// ToolsRBAC is true under node-ipam-controller's RBAC, which allows reading neither ServiceCIDRs nor other namespaces' Leases.
	ToolsRBAC bool
	// ServiceIP is the API server's, if the pod's environment has it.
	ServiceIP netip.Addr
}

// nodeKey includes the UID, so that a new Node with the same name starts with no state.
type nodeKey struct {
	Name string
	UID  types.UID
}

func keyOf(node *corev1.Node) nodeKey { return nodeKey{node.Name, node.UID} }

type podCIDRController struct {
	*controller.Env
	Config

	nodes        *kube.Nodes
	clusterCIDRs *kube.Cache[*networkingv1.ClusterCIDR]
	serviceCIDRs *kube.Cache[*corenetworkingv1.ServiceCIDR]
	rivalLeases  *kube.Cache[*coordinationv1.Lease]
	nodeQueue    *controller.Queue[nodeKey]
	rangeJob     *controller.Job
	blocks       allocator.Allocator[types.UID]
	// refusalBackoff delays nodes whose patch was refused. The queue's own backoff is not enough: it resets whenever a node waits for a block.
	refusalBackoff *flowcontrol.Backoff
	// fenced has the UIDs of the Nodes that takeOver has fenced.
	fenced sync.Map

	// mu is held from choosing a range until a block is taken from it. Otherwise a block
	// could come from a deleted range that syncRanges has just found to be unused.
	mu     sync.Mutex
	ranges []*cidrrange.Range
	rival  rival
	// waiting has the cause for each node that no range can serve.
	waiting map[nodeKey]string
	// unconfirmed has the nodes whose last patch may or may not have been applied, with the resourceVersion that it was made for.
	unconfirmed map[types.UID]string

	// Only rangeJob uses these: the objects that already got their Warning,
	// the label values of the metrics, and the ranges whose CRD has no status.
	warned   sets.Set[types.UID]
	series   map[[2]string]bool
	noStatus kube.Statusless
}

// New returns the podcidr controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	env.Term.InheritDoubt()
	c := &podCIDRController{
		Env: env, Config: config, nodes: env.Nodes(), refusalBackoff: flowcontrol.NewBackOff(time.Second, time.Minute),
		clusterCIDRs: kube.Share(env.Caches, "clustercidrs.networking.x-k8s.io", func() cache.TypedSharedIndexInformer[*networkingv1.ClusterCIDR] {
			return kube.NewInformer(env.Mooring.NetworkingV1().ClusterCIDRs(), &networkingv1.ClusterCIDR{}, "", func(r *networkingv1.ClusterCIDR) { r.ManagedFields = nil })
		}),
		waiting: map[nodeKey]string{}, unconfirmed: map[types.UID]string{},
	}
	// Kubernetes has served these since 1.33.
	ifReadable := env.Caches.IfServed
	if config.ToolsRBAC {
		ifReadable = env.Caches.IfPermitted
	}
	ifReadable(func() {
		c.serviceCIDRs = kube.Share(env.Caches, "servicecidrs.networking.k8s.io", func() cache.TypedSharedIndexInformer[*corenetworkingv1.ServiceCIDR] {
			return kube.NewInformer(env.Kube.NetworkingV1().ServiceCIDRs(), &corenetworkingv1.ServiceCIDR{}, "", func(s *corenetworkingv1.ServiceCIDR) {
				*s = corenetworkingv1.ServiceCIDR{ObjectMeta: kube.Identity(&s.ObjectMeta), Spec: s.Spec}
			})
		})
	})
	ifReadable(func() { c.rivalLeases = shareRivalLeases(env) })
	c.nodeQueue = controller.NewQueue(env, "podcidr_nodes", c.nodes.Workers(env.Workers), c.syncNode)
	c.rangeJob = controller.NewJob(env, "podcidr_ranges", c.syncRanges)
	return c
}

func (c *podCIDRController) Synced() bool {
	return c.nodes.Synced() && c.clusterCIDRs.Synced() && c.serviceCIDRs.Settled() && c.rivalLeases.Settled()
}

func (c *podCIDRController) Run(ctx context.Context) {
	if !controller.Prepare(ctx, c.findServiceIP) || !controller.Prepare(ctx, c.takeOver) {
		return
	}
	c.rangesChanged()
	c.clusterCIDRs.OnChange(func(before, after *networkingv1.ClusterCIDR) {
		if before == nil || after == nil || !slices.Equal(before.Finalizers, after.Finalizers) || before.Generation != after.Generation {
			c.rangesChanged()
		}
		c.rangeJob.After(reportDelay)
	})
	c.serviceCIDRs.OnChange(func(_, _ *corenetworkingv1.ServiceCIDR) { c.rangesChanged() })

	// No worker starts before every existing block is marked. If ctx ends first, Run only shuts the queues down.
	cache.WaitFor(ctx, "", c.nodes.OnChange(c.nodeChanged),
		c.rivalLeases.OnChange(func(before, after *coordinationv1.Lease) { c.rivalChanged(ctx, before, after) }))
	controller.Run(ctx, c.nodeQueue, c.rangeJob)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Term.LeaveWritesInDoubt(len(c.unconfirmed) > 0)
}

func (c *podCIDRController) rangesChanged() {
	c.mu.Lock()
	defer c.mu.Unlock()
	reserved := slices.Clone(c.ServiceRanges)
	for _, service := range c.serviceCIDRs.List() {
		for _, text := range service.Spec.CIDRs {
			if p, err := netip.ParsePrefix(text); err == nil {
				reserved = append(reserved, p.Masked())
			}
		}
	}
	c.blocks.Reserve(reserved)
	c.ranges = cidrrange.ParseAll(c.clusterCIDRs.List())
	c.enqueueWaiting()
	c.rangeJob.Now()
}

// nodeChanged marks a node's blocks as used right away. In a sync, that could happen after other nodes had been given the same blocks.
func (c *podCIDRController) nodeChanged(before, after *corev1.Node) {
	switch {
	case after == nil || len(after.Spec.PodCIDRs) == 0:
		c.nodeQueue.Add(keyOf(kube.Latest(before, after)))
	case before == nil || len(before.Spec.PodCIDRs) == 0:
		c.occupy(after)
	default:
		// Its labels decide which deleted range it depends on.
		c.rangeJob.After(reportDelay)
	}
}

// enqueueWaiting retries the nodes that are waiting for a block. The caller holds c.mu.
func (c *podCIDRController) enqueueWaiting() {
	for key := range c.waiting {
		c.nodeQueue.Add(key)
	}
}
