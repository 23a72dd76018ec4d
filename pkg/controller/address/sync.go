package address

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// pollDelay is the pause before a step that waits for something else is tried again.
const pollDelay = 250 * time.Millisecond

// errWait ends a sync that has nothing to do yet, without counting as a failure.
var errWait = errors.New("waiting")

// attempt is what this process knows of its calls for one record's current intent.
type attempt struct {
	// intent is the resourceVersion that the intent had when this process met it.
	intent string
	// answered counts the calls with a known outcome, failed the calls that failed.
	answered, failed int
	failingSince     time.Time
	// obstructed counts the looks that found the target unfit.
	obstructed int
	// doubtAt is when a call last went unanswered; zero if every outcome is known.
	doubtAt time.Time
	// inUseAt is when the cloud last said that the address is in use.
	inUseAt time.Time
}

// token stays the same until an outcome is known, and at first is the same on
// the next leader, whose call then joins an operation that is still running.
func (a *attempt) token(record *v1alpha1.PublicAddress) string {
	return fmt.Sprintf("%s/%s/%d", record.UID, a.intent, a.answered)
}

func (a *attempt) inDoubt() bool { return !a.doubtAt.IsZero() }

// note takes the outcome of a change.
func (a *attempt) note(err error, now time.Time) {
	switch {
	case cloud.OutcomeUnknown(err):
		a.doubtAt = now
		a.failed++
	case errors.Is(err, cloud.ErrNotSent):
	case errors.Is(err, cloud.ErrThrottled), err == nil:
		a.answered++
	default:
		a.answered++
		a.failed++
	}
	if a.failed > 0 && a.failingSince.IsZero() {
		a.failingSince = now
	}
}

// task is one worker's turn on one address.
type task struct {
	*addressController
	ip      netip.Addr
	record  *v1alpha1.PublicAddress
	attempt *attempt
}

func (t *task) status() *addressplan.Status { return addressplan.StatusOf(t.record) }

// syncAddress writes the plan's order, if there is one, and then drives the cloud to the record's intent.
func (c *addressController) syncAddress(ctx context.Context, ip netip.Addr) error {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("address", ip))
	if !c.begin(ip) {
		return nil
	}
	t := &task{addressController: c, ip: ip}
	defer t.end()

	err := t.takeOrder(ctx)
	for err == nil && t.record != nil && t.status().Busy() && !c.waitsForOtherReplica(t.status()) {
		err = t.step(ctx)
	}
	if errors.Is(err, errWait) {
		c.urgent.AddAfter(ip, pollDelay)
		return nil
	}
	return err
}

// syncRoutine passes a swap that has failed halfway to the urgent queue.
func (c *addressController) syncRoutine(ctx context.Context, ip netip.Addr) error {
	err := c.syncAddress(ctx, ip)
	c.mu.Lock()
	a := c.attempts[ip]
	halfway := a != nil && !c.isWorking(ip) && (a.inDoubt() || (a.answered > 0 && c.Cloud.Traits().SwapCutsOff))
	c.mu.Unlock()
	if err == nil || !halfway || ctx.Err() != nil {
		return err
	}
	klog.FromContext(ctx).Error(err, "A swap is unfinished and will be retried", "address", ip)
	c.urgent.AddRateLimited(ip)
	return nil
}

// begin keeps the two queues from working on one address at once. The one that
// is turned away has its turn when the other is done.
func (c *addressController) begin(ip netip.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, busy := c.working[ip]
	c.working[ip] = busy
	return !busy
}

// isWorking needs c.mu.
func (c *addressController) isWorking(ip netip.Addr) bool {
	_, busy := c.working[ip]
	return busy
}

func (t *task) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.working[t.ip] {
		t.urgent.Add(t.ip)
	}
	delete(t.working, t.ip)
	delete(t.attempts, t.ip)
	if t.attempt != nil && t.record != nil && t.status().Busy() {
		t.attempts[t.ip] = t.attempt
	}
}

func (t *task) step(ctx context.Context) error {
	if t.attempt == nil {
		// Someone else wrote this intent, and may have acted on it.
		t.attempt = &attempt{intent: t.record.ResourceVersion, doubtAt: t.clock.Now()}
	}
	if t.record.UID == "" {
		return t.write(ctx, t.record)
	}
	if name, requested := addressplan.RequestedNode(t.record); requested && name == nodeName(t.record.Status.Target) {
		return t.endRequest(ctx)
	}
	if t.changesOwnNode(t.status()) {
		// The replica that takes over may be on the node that is owed an IP.
		return t.restoreEphemeral(ctx)
	}
	switch t.record.Status.Phase {
	case v1alpha1.PhaseAttaching:
		return t.attach(ctx)
	case v1alpha1.PhaseDetaching:
		return t.detach(ctx)
	default:
		return t.restoreEphemeral(ctx)
	}
}

func (t *task) pool() *addressplan.Pool {
	return addressplan.FindPool(t.currentPools(), t.record.Spec.Pool)
}

// paused stops only what has not begun: half a swap would leave a node with no IP at all.
func (t *task) paused() bool {
	pool := t.pool()
	return pool != nil && pool.Spec.Paused
}

// waitsForOtherReplica reports whether all that is left to do would cut this process off.
func (c *addressController) waitsForOtherReplica(status *addressplan.Status) bool {
	return c.changesOwnNode(status) && (len(status.OwedEphemeral) == 0 || status.OwedEphemeral[0].NodeName == c.leaderNode())
}

func (c *addressController) changesOwnNode(status *addressplan.Status) bool {
	var next *v1alpha1.Placement
	switch status.Phase {
	case v1alpha1.PhaseAttaching:
		next = status.Target
	case v1alpha1.PhaseDetaching:
		next = status.Former
	default:
		return false
	}
	return next.NodeName == c.leaderNode()
}

// advance records a transition, which begins a new attempt.
func (t *task) advance(ctx context.Context, transition func(status *addressplan.Status, now time.Time)) error {
	next := t.record.DeepCopy()
	transition(addressplan.StatusOf(next), t.clock.Now())
	if err := t.write(ctx, next); err != nil {
		return err
	}
	t.attempt = &attempt{intent: t.record.ResourceVersion}
	return nil
}

func (t *task) write(ctx context.Context, next *v1alpha1.PublicAddress) error {
	saved, err := t.records.save(ctx, t.record, next)
	t.noteWrite(err)
	if err != nil {
		return err
	}
	before := t.record
	t.record = saved
	t.tell(ctx, before)
	return nil
}

// noteWrite lets the pools say that records cannot be written, for lack of a permission for example.
func (c *addressController) noteWrite(err error) {
	if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) {
		err = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if (err == nil) != (c.writeErr == nil) {
		c.writeErr = err
		c.planJob.After(c.reportDelay())
	}
}

// tell logs what a write changed, and gives the nodes concerned their Events.
func (t *task) tell(ctx context.Context, before *v1alpha1.PublicAddress) {
	var old v1alpha1.PublicAddressStatus
	if before != nil {
		old = before.Status
	}
	status := t.record.Status
	if old.Phase != status.Phase {
		klog.FromContext(ctx).V(2).Info("An address changed phase", "pool", t.record.Spec.Pool, "phase", status.Phase,
			"target", nodeName(status.Target), "reason", status.Reason)
	}
	if old.NodeName == status.NodeName {
		return
	}
	if node := t.nodes.Get(old.NodeName); node != nil {
		t.Events.Eventf(node, corev1.EventTypeNormal, "AddressDetached", "Address %s is off the node (%s)", t.ip, status.Reason)
	}
	if node := t.nodes.Get(status.NodeName); node != nil {
		t.Events.Eventf(node, corev1.EventTypeNormal, "AddressAttached", "Address %s of pool %s is on the node (%s)", t.ip, t.record.Spec.Pool, status.Reason)
	}
}

// unmade reports whether a call never got as far as its resource, and so says nothing about it.
func unmade(err error) bool {
	return errors.Is(err, cloud.ErrThrottled) || errors.Is(err, cloud.ErrNotSent)
}

// trouble puts a failed call on the record, and returns it so that the sync is retried.
func (t *task) trouble(ctx context.Context, err error) error {
	if unmade(err) || ctx.Err() != nil {
		return err
	}
	next := t.record.DeepCopy()
	addressplan.StatusOf(next).Trouble(err.Error(), t.clock.Now())
	return errors.Join(err, t.write(ctx, next))
}

func (c *addressController) warnNode(name, reason, message string) {
	if node := c.nodes.Get(name); node != nil {
		c.Events.Event(node, corev1.EventTypeWarning, reason, message)
	}
}

func (c *addressController) instanceID(at *v1alpha1.Placement) cloud.InstanceID {
	id, _ := c.Cloud.ParseProviderID(at.ProviderID)
	return id
}
