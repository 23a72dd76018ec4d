package address

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// errOutdated means that the caches which an order was planned on were behind.
var errOutdated = errors.New("the order is out of date")

// takeOrder loads the record, and writes the plan's order to it if there is one.
func (t *task) takeOrder(ctx context.Context) (err error) {
	order, next := t.claim()
	if order == nil {
		return nil
	}
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.claimed, t.ip)
		if errors.Is(err, errOutdated) {
			t.planJob.After(pollDelay)
			err = nil
		} else if _, replaced := t.orders[t.ip]; err != nil && !replaced {
			// The order stands, so it is tried again with the queue's backoff.
			t.orders[t.ip] = *order
			t.planJob.After(t.reportDelay())
		}
	}()

	if order.Verb == addressplan.Forget {
		t.record = nil
		return t.records.delete(ctx, order.Base)
	}
	if err := t.verify(ctx, order); err != nil {
		return err
	}
	if err := t.write(ctx, next); err != nil {
		return err
	}
	t.attempt = &attempt{intent: t.record.ResourceVersion}
	if order.Refusal != "" {
		t.Events.Event(t.record, corev1.EventTypeWarning, "MoveRefused", order.Refusal)
	}
	if order.Verb == addressplan.WriteOff && order.Reason == addressplan.ReasonLost {
		t.warnNode(order.From.NodeName, "AddressLost", fmt.Sprintf("Address %s was taken off the node by something other than Mooring", t.ip))
	}
	if order.Reason == addressplan.ReasonLateCall {
		t.Events.Eventf(t.record, corev1.EventTypeWarning, order.Reason, "Found on node %s after an unanswered call, and is taken off again", order.From.NodeName)
	}
	if order.Verb == addressplan.Answer {
		return t.endRequest(ctx)
	}
	return nil
}

// claim takes the address's order out of the plan, and has later plans count it as made.
func (t *task) claim() (*addressplan.Order, *v1alpha1.PublicAddress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record, t.attempt = t.records.get(t.ip), t.attempts[t.ip]
	order, ok := t.orders[t.ip]
	delete(t.orders, t.ip)
	if !ok {
		return nil, nil
	}
	if order.Base != t.record {
		t.planJob.After(t.planDelay())
		return nil, nil
	}
	if order.Verb == addressplan.Forget {
		return &order, nil
	}
	t.claimed[t.ip] = order.Apply(t.clock.Now())
	return &order, t.claimed[t.ip]
}

// endRequest removes the move-to annotation. The record has its answer by then, so a crash loses nothing.
func (t *task) endRequest(ctx context.Context) error {
	next := t.record.DeepCopy()
	delete(next.Annotations, v1alpha1.MoveToAnnotation)
	return t.write(ctx, next)
}

// verify checks an order that takes an address off a node against the API server
// and the cloud themselves, because that is the one step which is an outage if wrong.
func (t *task) verify(ctx context.Context, order *addressplan.Order) error {
	if order.Verb != addressplan.Release && order.Verb != addressplan.Move {
		return nil
	}
	pool, err := t.fetchPool(ctx, order.Pool)
	if err != nil {
		return err
	}
	from, err := t.fetchNode(ctx, order.From.NodeName)
	if err != nil {
		return err
	}
	if !pool.Detaches() && (!pool.Live() || pool.Spec.Paused) {
		return errOutdated
	}
	kept := pool.Keeps(from, order.From)
	switch order.Reason {
	case addressplan.ReasonNodeGone, addressplan.ReasonDeselected:
		if instance, ok := t.instances.cached(t.instanceID(order.From), anyAge); kept && (!ok || instance.Exists()) {
			return errOutdated
		}
	case addressplan.ReasonHandover:
		if kept && !nodeutil.Leaving(from, t.LeavingTaints) {
			return errOutdated
		}
	case addressplan.ReasonFailover:
		if kept && nodeutil.Ready(from) {
			return errOutdated
		}
		// These reads may be the first answers after an outage that the plan knew nothing of.
		if failover := pool.Spec.Failover; failover == nil || t.clock.Since(t.LastOutage()) < failover.After.Duration {
			return errOutdated
		}
	}
	if order.To == nil {
		return nil
	}
	return t.verifyTarget(ctx, pool, order)
}

func (t *task) verifyTarget(ctx context.Context, pool *addressplan.Pool, order *addressplan.Order) error {
	to, err := t.fetchNode(ctx, order.To.NodeName)
	if err != nil {
		return err
	}
	if !pool.Keeps(to, order.To) || nodeutil.Leaving(to, t.LeavingTaints) {
		return errOutdated
	}
	id := t.instanceID(order.To)
	found, err := t.instances.look(ctx, id)
	if err != nil {
		return err
	}
	if t.obstacle(found[id]).Cause != "" || found[id].UID != order.To.InstanceID {
		return errOutdated
	}
	return nil
}

// fetchNode returns nil if there is no such Node.
func (c *addressController) fetchNode(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := c.nodes.Fetch(ctx, name)
	if kube.Gone(err) {
		return nil, nil
	}
	return node, err
}

// fetchPool returns nil if there is no such pool.
func (c *addressController) fetchPool(ctx context.Context, name string) (*addressplan.Pool, error) {
	pool, err := c.Mooring.MooringV1alpha1().AddressPools().Get(ctx, name, metav1.GetOptions{})
	if kube.Gone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return addressplan.CompilePool(pool, c.LeavingTaints), nil
}
