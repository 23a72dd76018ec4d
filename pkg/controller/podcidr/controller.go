// Package podcidr gives nodes their pod CIDRs from ClusterCIDR ranges.
//
// The Nodes themselves are the record of what is taken. A pod CIDR cannot be
// changed once set, so a block counts as taken from before it is written until
// its Node is gone, or it is certain that the write can no longer land.
package podcidr

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	corenetworkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	"mooring.dev/mooring/internal/cidrrange"
	"mooring.dev/mooring/internal/kube"
	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	informers "mooring.dev/mooring/pkg/client/informers/networking/v1"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/podcidr/internal/allocator"
)

// reportDelay is how long the ranges' counts may lag behind.
const reportDelay = time.Second

// Config is what the controller needs besides its environment.
type Config struct {
	// ServiceRanges are never handed out, like those of ServiceCIDR objects.
	ServiceRanges []netip.Prefix
	// Deprecated: QPS is not needed, and is ignored.
	QPS float32
}

// nodeKey has the UID, so that a Node's namesake inherits nothing from it.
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
	nodeQueue    *controller.Queue[nodeKey]
	rangeJob     *controller.Job
	blocks       allocator.Allocator[types.UID]
	// refusals outlast the queue's backoff, which a node loses whenever it has to wait for a block.
	refusals *flowcontrol.Backoff
	// fenced is takeOver's own.
	fenced sync.Map

	// mu makes one step of choosing a range and taking a block from it, so that
	// no block comes from a range which has just been found unused.
	mu     sync.Mutex
	ranges []*cidrrange.Range
	// waiting has the cause for each node that no range can serve.
	waiting map[nodeKey]string
	// unanswered has the resourceVersion at which a node's last patch may still land.
	unanswered map[types.UID]string

	// The rest is rangeJob's own: the objects that have had their Warning, the
	// metrics' labels, and the ranges that have no status.
	warned   sets.Set[types.UID]
	series   map[[2]string]bool
	noStatus kube.Statusless
}

// New returns the podcidr controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	env.Term.InheritDoubt()
	c := &podCIDRController{
		Env: env, Config: config, nodes: env.Nodes(), refusals: flowcontrol.NewBackOff(time.Second, time.Minute),
		clusterCIDRs: kube.Share(env.Caches, "clustercidrs.networking.x-k8s.io", func() cache.TypedSharedIndexInformer[*networkingv1.ClusterCIDR] {
			return informers.NewTypedClusterCIDRInformer(env.Mooring, 0, nil)
		}),
		waiting: map[nodeKey]string{}, unanswered: map[types.UID]string{},
	}
	// Kubernetes has served these since 1.33.
	env.Caches.IfServed(func() {
		c.serviceCIDRs = kube.Share(env.Caches, "servicecidrs.networking.k8s.io", func() cache.TypedSharedIndexInformer[*corenetworkingv1.ServiceCIDR] {
			return kube.NewInformer(env.Kube.NetworkingV1().ServiceCIDRs(), &corenetworkingv1.ServiceCIDR{}, "", func(s *corenetworkingv1.ServiceCIDR) {
				*s = corenetworkingv1.ServiceCIDR{ObjectMeta: kube.Identity(&s.ObjectMeta), Spec: s.Spec}
			})
		})
	})
	c.nodeQueue = controller.NewQueue("podcidr_nodes", c.nodes.Workers(env.Workers), c.syncNode)
	c.rangeJob = controller.NewJob("podcidr_ranges", c.syncRanges)
	return c
}

func (c *podCIDRController) Synced() bool {
	return c.nodes.Synced() && c.clusterCIDRs.Synced() && c.serviceCIDRs.Settled()
}

func (c *podCIDRController) Run(ctx context.Context) {
	if !controller.Prepare(ctx, c.takeOver) {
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
	cache.WaitFor(ctx, "", c.nodes.OnChange(c.nodeChanged))
	controller.Run(ctx, c.nodeQueue, c.rangeJob)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Term.LeaveWritesInDoubt(len(c.unanswered) > 0)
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
	c.wakeWaiting()
	c.rangeJob.Now()
}

// nodeChanged marks blocks here and not in a sync, which would have to wait its turn behind allocations.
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

// wakeWaiting needs c.mu.
func (c *podCIDRController) wakeWaiting() {
	for key := range c.waiting {
		c.nodeQueue.Add(key)
	}
}
