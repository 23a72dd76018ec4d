// Package address gives nodes static public addresses from pools.
//
// Events and the resync timer lead to a plan, which package addressplan makes
// from the caches. A worker for each address then writes the plan's order to the
// PublicAddress, and drives the cloud until it agrees with that record. Workers
// for nodes and pools publish the outcome.
package address

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
)

// Config is what the controller needs besides its environment.
type Config struct {
	Cloud cloud.Addresses
	// ResyncPeriod is how often the cloud is compared with the records.
	ResyncPeriod time.Duration
	// SettleTime is how long a read of the cloud may lag behind a change, and an unanswered
	// call may take to show. The clouds state no bound. Zero means ResyncPeriod.
	SettleTime time.Duration
	// LeavingTaints are the taint keys that mark a node as leaving.
	LeavingTaints []string
	// NodeName is the node that this process runs on, if that is known.
	NodeName string
	// Pool, if set, is kept in existence with this spec's selectors.
	Pool *v1alpha1.AddressPool
}

type addressController struct {
	*controller.Env
	Config
	clock clock.PassiveClock

	nodes       *kube.Nodes
	pools       *kube.Cache[*v1alpha1.AddressPool]
	recordCache *kube.Cache[*v1alpha1.PublicAddress]
	compiled    atomic.Pointer[[]*addressplan.Pool]
	records     *records
	listing     *listing
	instances   *instances
	drains      *drains
	// planCost is how long the last plan took, and plannedAt when it began, in nanoseconds.
	planCost, plannedAt atomic.Int64

	planJob, listJob, lookJob *controller.Job
	// New assignments can fill every worker of a queue while they wait for the
	// rate limit, so moves, releases and repairs have a queue of their own.
	routine, urgent      *controller.Queue[netip.Addr]
	nodeQueue, poolQueue *controller.Queue[string]

	// mu is held for the whole of a plan, so that a worker claims either an order
	// that the next plan will see as made, or one from that next plan.
	mu      sync.Mutex
	plan    *addressplan.Plan
	orders  map[netip.Addr]addressplan.Order
	claimed map[netip.Addr]*v1alpha1.PublicAddress
	// working has the addresses that a worker is on; true if another was turned away meanwhile.
	working  map[netip.Addr]bool
	writeErr error
	attempts map[netip.Addr]*attempt
	failures map[cloud.InstanceID]addressplan.Failures
	// notReadySince and waitingSince are by node name, failoverPausedAt by pool.
	notReadySince, waitingSince, failoverPausedAt map[string]time.Time
}

// New returns the address controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	c := &addressController{
		Env: env, Config: config, clock: clock.RealClock{},
		nodes:            env.Nodes(),
		pools:            env.AddressPools(),
		recordCache:      env.PublicAddresses(),
		plan:             &addressplan.Plan{},
		claimed:          map[netip.Addr]*v1alpha1.PublicAddress{},
		working:          map[netip.Addr]bool{},
		attempts:         map[netip.Addr]*attempt{},
		failures:         map[cloud.InstanceID]addressplan.Failures{},
		notReadySince:    map[string]time.Time{},
		waitingSince:     map[string]time.Time{},
		failoverPausedAt: map[string]time.Time{},
	}
	c.planJob = controller.NewJob("address_plan", c.makePlan)
	c.listJob = controller.NewJob("address_list", c.resync)
	c.lookJob = controller.NewJob("address_look", c.lookForPlan)
	c.routine = controller.NewQueue("address_routine", env.Workers, c.syncRoutine)
	c.urgent = controller.NewQueue("address_urgent", env.Workers, func(ctx context.Context, ip netip.Addr) error {
		return c.syncAddress(cloud.Urgently(ctx), ip)
	})
	c.nodeQueue = controller.NewQueue("address_nodes", c.nodes.Workers(env.Workers), c.syncNode)
	c.poolQueue = controller.NewQueue("address_pools", 1, c.syncPool)

	c.records = newRecords(env.Mooring.MooringV1alpha1().PublicAddresses(), c.recordChanged)
	c.listing = newListing(config.Cloud, c.clock, c.settleTime())
	c.instances = newInstances(config.Cloud, c.clock)
	c.drains = newDrains(env.Kube.CoreV1().Pods(corev1.NamespaceAll), c.planJob.Now)
	return c
}

// settleTime is how long a read may lag behind a change, and an unanswered call
// may take to land, before Mooring goes by what it reads. The clouds state no
// bound; what arrives later is found by a later comparison.
func (c *addressController) settleTime() time.Duration { return cmp.Or(c.SettleTime, c.ResyncPeriod) }

func (c *addressController) Synced() bool {
	return c.nodes.Synced() && c.pools.Synced() && c.recordCache.Synced()
}

func (c *addressController) Run(ctx context.Context) {
	// The former leader's last intents may not have reached the cache yet.
	if !controller.Prepare(ctx, c.records.load) {
		return
	}
	c.compilePools()
	c.recordCache.OnChange(c.records.observe)
	c.pools.OnChange(c.poolChanged)
	c.nodes.OnChange(c.nodeChanged)
	if c.Pool != nil {
		c.poolQueue.Add(c.Pool.Name)
	}
	c.listJob.Now()
	controller.Run(ctx, c.planJob, c.listJob, c.lookJob, c.routine, c.urgent, c.nodeQueue, c.poolQueue)
}

func (c *addressController) currentPools() []*addressplan.Pool { return *c.compiled.Load() }

func (c *addressController) compilePools() {
	c.compiled.Store(new(addressplan.CompilePools(c.withOwnPool(c.pools.List()), c.LeavingTaints)))
}

func (c *addressController) poolChanged(before, after *v1alpha1.AddressPool) {
	c.compilePools()
	c.poolQueue.Add(kube.Latest(before, after).Name)
	if before != nil && after != nil && before.Generation == after.Generation &&
		(before.Status.ObservedGeneration == 0) == (after.Status.ObservedGeneration == 0) && maps.Equal(before.Annotations, after.Annotations) {
		return
	}
	c.planJob.Now()
	for _, node := range c.nodes.List() {
		c.nodeQueue.Add(node.Name)
	}
}

func (c *addressController) nodeChanged(before, after *corev1.Node) {
	node := kube.Latest(before, after)
	c.nodeQueue.Add(node.Name)
	if before != nil && after != nil && c.standingOf(before).equal(c.standingOf(after)) {
		c.planJob.After(c.reportDelay())
		return
	}
	if id, err := c.Cloud.ParseProviderID(node.Spec.ProviderID); err == nil && (before == nil || after == nil || nodeutil.Ready(before) != nodeutil.Ready(after)) {
		// The machine behind the Node may have ended, or been made anew.
		if after == nil {
			c.instances.changed(id)
		} else if c.instances.outdate(id) {
			c.lookJob.Now()
		}
	}
	c.mu.Lock()
	if after == nil || nodeutil.Ready(after) {
		delete(c.notReadySince, node.Name)
	} else if _, known := c.notReadySince[node.Name]; !known {
		c.notReadySince[node.Name] = c.clock.Now()
	}
	c.mu.Unlock()
	c.planJob.After(c.planDelay())
}

// standing is all that a plan's orders depend on in a Node.
type standing struct {
	providerID     string
	ready, leaving bool
	// pools names the selecting pools, each followed by the labels that its tagAffinity reads.
	pools []string
}

func (c *addressController) standingOf(node *corev1.Node) standing {
	s := standing{providerID: node.Spec.ProviderID, ready: nodeutil.Ready(node), leaving: nodeutil.Leaving(node, c.LeavingTaints)}
	for _, pool := range c.currentPools() {
		if pool.Selects(node) {
			s.pools = append(s.pools, pool.Name)
			for _, label := range slices.Sorted(maps.Values(pool.Spec.TagAffinity)) {
				s.pools = append(s.pools, node.Labels[string(label)])
			}
		}
	}
	return s
}

func (s standing) equal(other standing) bool {
	return s.providerID == other.providerID && s.ready == other.ready && s.leaving == other.leaving && slices.Equal(s.pools, other.pools)
}

// recordChanged runs for every change to a record, this process's own included.
func (c *addressController) recordChanged(before, after *v1alpha1.PublicAddress, own bool) {
	for _, record := range []*v1alpha1.PublicAddress{before, after} {
		if record != nil && record.Status.NodeName != "" {
			c.nodeQueue.Add(record.Status.NodeName)
		}
	}
	if !own && after != nil {
		c.resume(after)
	}
	// The plain course of an assignment changes no other decision, only the counts.
	if before != nil && after != nil && after.UID != "" && len(after.Annotations) == 0 && after.Status.Reason == addressplan.ReasonAssigned {
		c.planJob.After(c.reportDelay())
	} else {
		c.planJob.After(c.planDelay())
	}
}

// resume queues a record that has work left.
func (c *addressController) resume(record *v1alpha1.PublicAddress) {
	if addressplan.StatusOf(record).Busy() && !c.DryRun {
		c.urgent.Add(addressplan.IP(record))
	}
}
