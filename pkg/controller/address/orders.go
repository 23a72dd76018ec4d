package address

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/controller/address/step"
	"mooring.dev/mooring/pkg/kube"
)

// writeOrder writes the plan's order for the address to its record, if there is one.
func (c *addressController) writeOrder(ctx context.Context, s *addressSync) error {
	order, next, stale := c.inFlight.take(s.ip, s.record)
	if stale {
		c.planner.runSoon()
	}
	if order == nil {
		return nil
	}
	valid, err := c.recheck(ctx, order)
	if valid {
		err = c.carryOut(ctx, s, order, next)
	}
	// An order that has failed is tried again with the queue's backoff.
	c.inFlight.release(order, err != nil)
	if err != nil {
		c.planner.runForStatus()
	} else if !valid {
		// The caches that it was planned on were behind.
		c.planner.After(plan.PollDelay)
	}
	return err
}

func (c *addressController) carryOut(ctx context.Context, s *addressSync, order *plan.Order, next *v1alpha1.PublicAddress) error {
	if order.Verb == plan.Forget {
		s.record = nil
		return c.records.delete(ctx, order.Base)
	}
	if err := c.write(ctx, s, next); err != nil {
		return err
	}
	s.attempt = step.NewAttempt(s.record)
	c.reportOrder(order, s.record)
	if order.Bounces(time.Now()) {
		c.history.noteBounce(c.settings.InstanceOf(order.From))
	}
	if order.Verb == plan.Answer {
		// The record has its answer by now, so a crash loses nothing.
		return c.write(ctx, s, record.Without(s.record, order.Request))
	}
	return nil
}

// recheck reports whether the API server and the cloud themselves confirm an order that detaches an address, or refuses a move.
func (c *addressController) recheck(ctx context.Context, order *plan.Order) (valid bool, err error) {
	if order.UnknownNode != "" {
		// It may have only just joined. Any error, as for a name that no Node can have, leaves the refusal standing.
		node, _ := c.nodes.Fetch(ctx, order.UnknownNode)
		return node == nil, nil
	}
	if !order.NeedsRecheck() {
		return true, nil
	}
	live, err := c.readLive(ctx, order.Pool, order.From, order.To)
	if err != nil {
		return false, err
	}
	r := plan.Recheck{Settings: c.settings, Live: *live, FromInstance: c.cloud.lastDescription(c.settings.InstanceOf(order.From))}
	if order.To != nil && c.settings.Traits.PTROnInstance {
		// The detachment will ask for this, and the address may be dark meanwhile.
		var ahead sync.WaitGroup
		defer ahead.Wait()
		ahead.Go(func() { c.cloud.describe(ctx, c.settings.InstanceOf(order.From), 0) })
	}
	if order.To != nil {
		if r.ToInstance = c.cloud.describe(ctx, c.settings.InstanceOf(order.To), 0); r.ToInstance.Err != nil {
			return false, r.ToInstance.Err
		}
		r.Listing = c.cloud.listed(r.ToInstance.PublicIP)
	}
	if err := c.rereadWitnesses(ctx, &r, order.Death, record.NodeName(order.From)); err != nil {
		return false, err
	}
	return order.StillValid(r), nil
}

// rereadWitnesses gives a recheck the holder's Lease and probe as they are now.
func (c *addressController) rereadWitnesses(ctx context.Context, r *plan.Recheck, death plan.Death, node string) (err error) {
	if death.Proof == plan.ProofSilent {
		r.Heartbeat, err = c.heartbeats.read(ctx, node)
	}
	r.Probe = c.probes.of(node)
	r.Now = time.Now()
	r.LastOutage = c.LastOutage()
	return err
}

// readLive reads a pool, and the Nodes of those placements that are not nil, from the API server.
func (c *addressController) readLive(ctx context.Context, poolName string, from, to *v1alpha1.Placement) (*plan.Live, error) {
	live := &plan.Live{}
	pl, err := c.Mooring.MooringV1alpha1().AddressPools().Get(ctx, poolName, metav1.GetOptions{})
	if err == nil {
		live.Pool = pool.Compile(pl, c.LeavingTaints)
	} else if !kube.Gone(err) {
		return nil, err
	}
	if live.From, err = c.fetchNode(ctx, from); err != nil {
		return nil, err
	}
	live.To, err = c.fetchNode(ctx, to)
	return live, err
}

func (c *addressController) fetchNode(ctx context.Context, at *v1alpha1.Placement) (*corev1.Node, error) {
	if at == nil {
		return nil, nil
	}
	node, err := c.nodes.Fetch(ctx, at.NodeName)
	return node, kube.IgnoreNotFound(err)
}
