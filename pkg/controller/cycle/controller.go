// Package cycle replaces the nodes of Auto Scaling groups, and moves their addresses to the new nodes.
//
// It detaches an old instance from its group, which then launches a replacement with no change
// to its desired capacity. The request's status records which step each node is at. A sync runs
// that step and saves the next one. After a crash the step runs again, so each must be safe to repeat.
//
// The steps are in replace.go, and those that undo a failed request are in rollback.go.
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

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/kube"
)

// Config is what the controller needs besides its environment.
type Config struct {
	Cloud cloud.Groups
	// Namespaces are the namespaces in which requests are carried out.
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
	pools      *kube.Cache[*v1alpha1.AddressPool]
	drains     *drains
	queue      *controller.Queue[cache.ObjectName]
	nodeQueue  *controller.Queue[string]

	// blockedSince maps each blocker to when it was first seen. It is only in memory, so a new leader starts counting again.
	blockedSince *utilcache.Expiring

	// refusedEvictions has a refusedEviction by the UID of its pod.
	refusedEvictions *utilcache.Expiring

	// instances has the description of each instance that a check was sent to. Its own IPs do not change.
	instances *utilcache.Expiring

	// admission is held from checking that no other request is ahead until this one is saved as started.
	// It is not a mutex because it is held across an API call, which would stop the clock in testing/synctest.
	admission *semaphore.Weighted
}

// New returns the cycle controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	c := &cycleController{Env: env, Config: config, nodes: env.Nodes(), requests: env.CycleNodeRequests(config.Namespaces), blockedSince: utilcache.NewExpiring()}
	c.refusedEvictions = utilcache.NewExpiring()
	c.admission, c.instances = semaphore.NewWeighted(1), utilcache.NewExpiring()
	env.Caches.IfServed(func() {
		c.nodeGroups, c.addresses, c.pools = env.NodeGroups(), env.PublicAddresses(), env.AddressPools()
	})
	c.drains = newDrains(env.Kube.CoreV1(), c.enqueueUnfinished)
	c.queue = controller.NewQueue(env, "cycle_requests", env.Workers, c.sync)
	c.nodeQueue = controller.NewQueue(env, "cycle_nodes", 1, c.cleanUpNode)
	return c
}

func (c *cycleController) Synced() bool {
	return c.nodes.Synced() && c.requests.Synced() && c.nodeGroups.Settled() && c.addresses.Settled() && c.pools.Settled()
}

func (c *cycleController) Run(ctx context.Context) {
	c.requests.OnChange(func(before, after *v1.CycleNodeRequest) {
		c.queue.Add(cache.MetaObjectToName(kube.Latest(before, after)))
		c.drains.watch(ctx, c.requests.List())
		if before == nil || after == nil || before.Status.Phase != after.Status.Phase {
			c.countRequests()
		}
		if after == nil || (before != nil && after.Status.Phase.Finished()) {
			c.enqueueUnfinished()
			c.enqueueChangedNodes()
		}
	})
	c.nodeGroups.OnChange(func(_, _ *v1.NodeGroup) { c.enqueueUnfinished() })
	c.nodes.OnChange(func(before, node *corev1.Node) {
		if isOutsideGroup(before) != isOutsideGroup(node) {
			c.countOutsiders()
		}
		if node != nil && changedByRequest(node) {
			c.nodeQueue.Add(node.Name)
		}
	})
	controller.Run(ctx, c.queue, c.nodeQueue)
}

func (c *cycleController) enqueueUnfinished() {
	for _, request := range c.requests.List() {
		if !request.Status.Phase.Finished() {
			c.queue.Add(cache.MetaObjectToName(request))
		}
	}
}

func (c *cycleController) sync(ctx context.Context, key cache.ObjectName) error {
	cached := c.requests[key.Namespace].Get(key.String())
	if cached == nil || (plan.Begun(cached) && !hasFinalizer(cached)) {
		// The request is gone or finished, or cyclops's operator is working on it.
		return nil
	}
	// Read from the API server: with a stale copy, this sync could repeat a step that has since been rolled back.
	client := c.Mooring.AtlassianV1().CycleNodeRequests(key.Namespace)
	request, err := client.Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return kube.IgnoreNotFound(err)
	}
	s := c.newRequestSync(ctx, request)
	switch finished := request.Status.Phase.Finished() || (request.DeletionTimestamp != nil && !plan.Begun(request)); {
	case c.DryRun:
		return s.dryRun(ctx)
	case finished && hasFinalizer(request):
		_, err = kube.SetFinalizer(ctx, client, request, v1.Finalizer, false)
	case finished || (plan.Begun(request) && !hasFinalizer(request)):
	case !hasFinalizer(request):
		err = s.accept(ctx)
	case request.Spec.CycleSettings.Concurrency > 0 && request.Annotations[rotation.Limited] == "":
		_, err = kube.SetAnnotation(ctx, client, request, rotation.Limited, new("true"))
	case !plan.Begun(request):
		err = s.initialise(ctx)
	default:
		err = s.advance(ctx)
	}
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("request %s: %w", key, err)
	}
	return nil
}

func hasFinalizer(request *v1.CycleNodeRequest) bool {
	return slices.Contains(request.Finalizers, v1.Finalizer)
}
