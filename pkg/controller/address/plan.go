package address

import (
	"context"
	"maps"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/pkg/cloud"
)

// minListGap keeps a stream of joining nodes from becoming a stream of listings.
const minListGap = time.Second

// reportDelay is how long the pools' counts may lag behind the records. It grows
// with the cost of a plan, or a long queue of assignments would cost its square.
func (c *addressController) reportDelay() time.Duration {
	return min(max(1000*time.Duration(c.planCost.Load()), time.Second), 10*time.Second)
}

// planDelay lets a burst of events share a plan, so that planning takes a
// small share of the time. The first event after a quiet spell does not wait.
func (c *addressController) planDelay() time.Duration {
	gap := min(30*time.Duration(c.planCost.Load()), 150*time.Millisecond)
	return gap - c.clock.Since(time.Unix(0, c.plannedAt.Load()))
}

func (c *addressController) makePlan(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	state := c.state()
	previous, previousOrders := c.plan, c.orders
	c.plan = addressplan.Make(state)
	c.planCost.Store(int64(c.clock.Since(state.Now)))
	c.plannedAt.Store(state.Now.UnixNano())

	c.orders = make(map[netip.Addr]addressplan.Order, len(c.plan.Orders))
	for _, order := range c.plan.Orders {
		c.orders[order.Address] = order
		// An order that stands is queued already, or waits out its backoff.
		if old, stands := previousOrders[order.Address]; !stands || old.Verb != order.Verb || old.Reason != order.Reason {
			c.dispatch(ctx, order)
		}
	}
	c.announce(previous)
	c.forgetDeparted(state)
	reportMetrics(previous, c.plan)
	for name := range c.plan.Pools {
		c.poolQueue.Add(name)
	}

	if len(c.plan.Look) > 0 {
		c.lookJob.Now()
	}
	if c.plan.Relist && state.Listing.Err == nil {
		c.listJob.After(minListGap - c.clock.Since(state.Listing.At))
	}
	if !c.plan.Wake.IsZero() {
		c.planJob.After(c.plan.Wake.Sub(state.Now))
	}
	c.drains.watch(ctx, c.plan.WatchPods)
	c.yieldIfDue(ctx, state, previous)
	return nil
}

func (c *addressController) state() *addressplan.State {
	state := &addressplan.State{
		Now:              c.clock.Now(),
		Resync:           c.ResyncPeriod,
		LeavingTaints:    c.LeavingTaints,
		ParseProviderID:  c.Cloud.ParseProviderID,
		Pools:            c.currentPools(),
		Nodes:            c.nodes.List(),
		Records:          c.records.snapshot(),
		Listing:          c.listing.snapshot(),
		Sightings:        c.instances.snapshot(),
		Failures:         c.failures,
		WriteErr:         c.writeErr,
		LeaderNode:       c.leaderNode(),
		PeerNode:         c.Term.YieldedFrom(),
		Drained:          c.drains.drained(),
		NotReadySince:    c.notReadySince,
		LastOutage:       c.LastOutage(),
		FailoverPausedAt: c.failoverPausedAt,
	}
	maps.Copy(state.Records, c.claimed)
	for name, report := range c.plan.Pools {
		if report.FailoverPaused {
			c.failoverPausedAt[name] = state.Now
		}
	}
	return state
}

// leaderNode is the node that this process must not change, if there is one.
func (c *addressController) leaderNode() string {
	if c.Cloud.Traits().SwapCutsOff {
		return c.NodeName
	}
	return ""
}

func (c *addressController) dispatch(ctx context.Context, order addressplan.Order) {
	switch {
	case c.DryRun:
		if order.Verb != addressplan.Describe {
			klog.FromContext(ctx).Info("Dry run: would "+string(order.Verb)+" an address", "address", order.Address, "pool", order.Pool,
				"from", nodeName(order.From), "to", nodeName(order.To), "reason", order.Reason)
		}
	case order.Urgent():
		c.urgent.Add(order.Address)
	default:
		c.routine.Add(order.Address)
	}
}

// announce tells each node whose verdict has changed.
func (c *addressController) announce(previous *addressplan.Plan) {
	for name := range previous.Verdicts {
		if _, still := c.plan.Verdicts[name]; !still {
			c.nodeQueue.Add(name)
			delete(c.waitingSince, name)
		}
	}
	for name, verdict := range c.plan.Verdicts {
		old, known := previous.Verdicts[name]
		if !known {
			c.waitingSince[name] = c.clock.Now()
		}
		if verdict.Cause == old.Cause {
			continue
		}
		c.nodeQueue.Add(name)
		// A failed attachment has its Event from the worker.
		if node := c.nodes.Get(name); node != nil && !verdict.Cause.Transient() && verdict.Cause != addressplan.CauseFailing {
			kind := corev1.EventTypeWarning
			if verdict.Cause == addressplan.CauseLeaving || verdict.Cause == addressplan.CausePaused {
				kind = corev1.EventTypeNormal
			}
			c.Events.Event(node, kind, string(verdict.Cause), "No pool address: "+verdict.Message)
		}
	}
}

// forgetDeparted drops what is known of instances that no Node names any more.
func (c *addressController) forgetDeparted(state *addressplan.State) {
	if c.instances.count()+len(c.failures) <= 3*len(state.Nodes) {
		return
	}
	present := sets.New[cloud.InstanceID]()
	for _, node := range state.Nodes {
		id, _ := c.Cloud.ParseProviderID(node.Spec.ProviderID)
		present.Insert(id)
	}
	maps.DeleteFunc(c.failures, func(id cloud.InstanceID, _ addressplan.Failures) bool { return !present.Has(id) })
	c.instances.keepOnly(present)
}

// yieldIfDue waits until the work on other nodes is done: the successor may be due next.
func (c *addressController) yieldIfDue(ctx context.Context, state *addressplan.State, previous *addressplan.Plan) {
	if state.LeaderNode == "" || c.DryRun {
		return
	}
	busy := len(c.plan.Orders) > 0 || len(c.plan.Look) > 0
	for ip, record := range state.Records {
		switch status := addressplan.StatusOf(record); {
		case c.waitsForOtherReplica(status):
			c.plan.Yield = true
		case status.Busy() && c.isWorking(ip):
			busy = true
		}
	}
	if c.plan.Yield && !previous.Yield {
		const message = "The leader's own node is due for an address change, which waits for a replica on another node"
		klog.FromContext(ctx).Info(message, "node", klog.KRef("", c.NodeName))
		c.warnNode(c.NodeName, string(addressplan.CauseLeaderOnNode), message)
	}
	if c.plan.Yield && busy {
		c.planJob.After(pollDelay)
	}
	c.Term.Yield(c.plan.Yield && !busy)
}

// resync lists the cloud's addresses, and asks for itself again.
func (c *addressController) resync(ctx context.Context) error {
	pools := c.currentPools()
	c.listJob.After(c.ResyncPeriod)
	defer c.planJob.Now()
	if len(pools) == 0 {
		return nil
	}
	generations := make(map[types.UID]int64, len(pools))
	for _, pool := range pools {
		generations[pool.UID] = pool.Generation
	}
	return c.listing.refresh(ctx, generations)
}

// lookForPlan looks at the instances that the last plan asked about.
func (c *addressController) lookForPlan(ctx context.Context) error {
	c.mu.Lock()
	wanted := c.plan.Look
	c.plan.Look = nil
	c.mu.Unlock()

	looked, err := c.instances.survey(ctx, wanted)
	if looked {
		c.planJob.After(c.planDelay() / 2)
		c.lookJob.After(surveyRetry)
	} else if len(wanted) > 0 {
		c.planJob.After(surveyRetry)
	}
	return err
}
