// Package cycle replaces the nodes of Auto Scaling groups, and hands their addresses on.
//
// An old instance is detached from its group, which launches the replacement
// without a change of its desired capacity. A sync takes, for each node, the step
// that the request's status has, and then records the next one. So every step is
// recorded first, and each must be safe to repeat.
package cycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/cache"

	"mooring.dev/mooring/internal/kube"
	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/cycle/internal/plan"
)

// Config is what the controller needs besides its environment.
type Config struct {
	Cloud cloud.Groups
	// Namespaces are those whose requests are honoured.
	Namespaces []string
	// BootTimeout is how long a replacement may take to be launched, and again to get Ready.
	BootTimeout time.Duration
	// Settle is how long a read of the cloud may lag behind a change.
	Settle time.Duration
	// LeavingTaints are the taint keys that mark a node as leaving.
	LeavingTaints []string
}

type cycleController struct {
	*controller.Env
	Config

	nodes      *kube.Nodes
	requests   kube.Namespaced[*v1.CycleNodeRequest]
	nodeGroups *kube.Cache[*v1.NodeGroup]
	addresses  *kube.Cache[*v1alpha1.PublicAddress]
	queue      *controller.Queue[cache.ObjectName]
	nodeQueue  *controller.Queue[string]

	// troubles has when each trouble was first found. It is not stored, so a new leader looks for itself.
	troubles *utilcache.Expiring

	// admission makes one step of seeing that no request is ahead, and recording that this one has begun.
	admission *semaphore.Weighted
}

// New returns the cycle controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	c := &cycleController{Env: env, Config: config, nodes: env.Nodes(), requests: env.CycleNodeRequests(config.Namespaces), troubles: utilcache.NewExpiring()}
	c.admission = semaphore.NewWeighted(1)
	env.Caches.IfServed(func() { c.nodeGroups, c.addresses = env.NodeGroups(), env.PublicAddresses() })
	c.queue = controller.NewQueue("cycle_requests", env.Workers, c.sync)
	c.nodeQueue = controller.NewQueue("cycle_nodes", 1, c.sweep)
	return c
}

func (c *cycleController) Synced() bool {
	return c.nodes.Synced() && c.requests.Synced() && c.nodeGroups.Settled() && c.addresses.Settled()
}

func (c *cycleController) Run(ctx context.Context) {
	c.requests.OnChange(func(before, after *v1.CycleNodeRequest) {
		c.queue.Add(cache.MetaObjectToName(kube.Latest(before, after)))
		if before == nil || after == nil || before.Status.Phase != after.Status.Phase {
			c.countRequests()
		}
		if after == nil || (before != nil && after.Status.Phase.Finished()) {
			c.wakeAll()
			c.sweepAll()
		}
	})
	c.nodeGroups.OnChange(func(_, _ *v1.NodeGroup) { c.wakeAll() })
	c.nodes.OnChange(func(_, node *corev1.Node) {
		if node != nil && marked(node) {
			c.nodeQueue.Add(node.Name)
		}
	})
	controller.Run(ctx, c.queue, c.nodeQueue)
}

func (c *cycleController) wakeAll() {
	for _, request := range c.requests.List() {
		if !request.Status.Phase.Finished() {
			c.queue.Add(cache.MetaObjectToName(request))
		}
	}
}

func (c *cycleController) sync(ctx context.Context, key cache.ObjectName) error {
	cached := c.requests[key.Namespace].Get(key.String())
	if cached == nil || (plan.Begun(cached) && !held(cached)) {
		// It is finished, or it is cyclops's operator that works on it.
		return nil
	}
	// A cache that is behind would have a step repeated which has since been undone.
	client := c.Mooring.AtlassianV1().CycleNodeRequests(key.Namespace)
	request, err := client.Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return kube.IgnoreNotFound(err)
	}
	t := c.newTurn(ctx, request)
	switch done := request.Status.Phase.Finished() || (request.DeletionTimestamp != nil && !plan.Begun(request)); {
	case c.DryRun:
		return t.rehearse(ctx)
	case done && held(request):
		_, err = kube.SetFinalizer(ctx, client, request, v1.Finalizer, false)
	case done || (plan.Begun(request) && !held(request)):
	case !held(request):
		err = t.accept(ctx)
	case !plan.Begun(request):
		err = t.initialise(ctx)
	default:
		err = t.work(ctx)
	}
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("request %s: %w", key, err)
	}
	return nil
}

func held(request *v1.CycleNodeRequest) bool {
	return slices.Contains(request.Finalizers, v1.Finalizer)
}
