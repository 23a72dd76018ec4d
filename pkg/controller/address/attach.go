package address

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// patience is how many tries may fail before a step is given up, where one refusal is not enough.
const patience = 6

// anyAge accepts the last look, however old; the guard insists on a fresh one.
const anyAge = time.Duration(math.MaxInt64)

// errChanged stops a call that was prepared for a state which has passed.
var errChanged = errors.New("the node or its instance has changed")

// attach takes one step from Attaching.
func (t *task) attach(ctx context.Context) error {
	target := t.record.Status.Target
	id := t.instanceID(target)
	address, listed, listedAt := t.listing.get(t.ip)
	if listedAt.IsZero() && t.pool() != nil {
		return errWait
	}
	instance, err := t.instances.recent(ctx, id, anyAge)
	if err != nil {
		return t.trouble(ctx, err)
	}
	if instance.Exists() && instance.UID == target.InstanceID && instance.PublicIP == t.ip {
		return t.attached(ctx, t.bindingOn(instance, address))
	}
	if !t.wanted() {
		if wanted, err := t.reallyWanted(ctx); err != nil || wanted {
			return cmp.Or(err, errWait)
		}
		return t.abandon(ctx, addressplan.ReasonCalledOff)
	}
	if address.Binding.InUse() && address.Binding.Interface != target.Interface {
		return t.lostRace(ctx, address.Binding)
	}
	if other := t.records.get(instance.PublicIP); other != nil && other.Status.Phase == v1alpha1.PhaseDetaching {
		t.instances.changed(id)
		return errWait
	}
	if obstacle := t.obstacle(instance); obstacle.Cause != "" || !listed || instance.UID != target.InstanceID || t.hasRival() {
		return t.obstructed(ctx, instance)
	}
	if listedAt.Before(t.attempt.inUseAt) {
		return errWait
	}
	return t.callAttach(ctx, address, instance)
}

func (t *task) callAttach(ctx context.Context, address cloud.Address, instance cloud.Instance) error {
	leave := t.instances.joinLine(instance.ID)
	binding, err := t.Cloud.Attach(ctx, cloud.Change{
		Address: address, Instance: instance, Token: t.attempt.token(t.record),
		Guard: func(ctx context.Context) error { return t.guardAttach(ctx, instance) },
	})
	leave()
	t.attempt.note(err, t.clock.Now())
	if errors.Is(err, errChanged) {
		return nil
	}
	if !unmade(err) || t.Cloud.Traits().SwapCutsOff {
		t.instances.changed(instance.ID)
	}

	putBack := t.record.Status.Reason == addressplan.ReasonPutBack
	switch {
	case err == nil:
		return t.attached(ctx, binding)
	case ctx.Err() != nil, unmade(err):
		return err
	case errors.Is(err, cloud.ErrInUse) && !t.exhausted():
		// By whom, perhaps by this very instance after a lost reply, only a listing can say.
		t.attempt.inUseAt = t.clock.Now()
		t.listJob.After(min(pollDelay<<min(t.attempt.failed-1, patience), t.ResyncPeriod) - pollDelay)
		return errWait
	case errors.Is(err, cloud.ErrRefused) && t.attempt.failed < patience && t.gotAnotherIP(ctx, instance):
		return nil
	case !t.exhausted() && (t.attempt.inDoubt() || putBack || errors.Is(err, cloud.ErrFailed)), putBack && !errors.Is(err, cloud.ErrRefused):
		// A holder does not lose its address to an outage or a missing permission.
		return t.trouble(ctx, err)
	default:
		t.blame(t.record.Status.Target, err)
		return t.abandon(ctx, addressplan.ReasonAttachFailed)
	}
}

// gotAnotherIP reports whether a refusal is explained by an IP that came during
// the swap, such as the ephemeral one that another address owed the instance.
func (t *task) gotAnotherIP(ctx context.Context, planned cloud.Instance) bool {
	instance, err := t.instances.recent(ctx, planned.ID, maxLookAge)
	return err == nil && instance.PublicIP.IsValid() && instance.PublicIP != planned.PublicIP
}

// exhausted is true once failures have outlasted both a short outage and a stale read.
func (t *task) exhausted() bool {
	return t.attempt.failed >= patience && t.clock.Since(t.attempt.failingSince) >= 2*t.settleTime()
}

// guardAttach runs after the wait for the rate limit, right before each call.
func (t *task) guardAttach(ctx context.Context, planned cloud.Instance) error {
	instance, err := t.instances.recent(ctx, planned.ID, maxLookAge)
	if err != nil {
		return err
	}
	// In the middle of a swap, the instance has no public IP.
	sameIP := instance.PublicIP == planned.PublicIP || !instance.PublicIP.IsValid()
	if !sameIP || instance.UID != planned.UID || instance.State != planned.State || instance.Static ||
		!t.wanted() || t.hasRival() {
		return errChanged
	}
	return nil
}

// bindingOn returns the binding of an address that a look found on the instance.
func (t *task) bindingOn(instance cloud.Instance, listed cloud.Address) cloud.Binding {
	if listed.Binding.Interface == instance.Interface {
		return listed.Binding
	}
	return cloud.Binding{User: string(instance.ID), Instance: instance.ID, Interface: instance.Interface}
}

func (t *task) attached(ctx context.Context, binding cloud.Binding) error {
	target, doubtAt := t.record.Status.Target, t.attempt.doubtAt
	t.listing.confirm(t.ip, cloud.Binding{}, binding)
	t.mu.Lock()
	delete(t.failures, t.instanceID(target))
	if since, ok := t.waitingSince[target.NodeName]; ok {
		assignmentSeconds.WithLabelValues(t.record.Spec.Pool).Observe(t.clock.Since(since).Seconds())
		delete(t.waitingSince, target.NodeName)
	}
	t.mu.Unlock()
	return t.advance(ctx, func(status *addressplan.Status, now time.Time) {
		if !doubtAt.IsZero() {
			status.Target.UnansweredAt = new(metav1.NewTime(doubtAt))
		}
		status.Attached(binding.ID, now)
	})
}

// wanted reports whether, by the caches, the target should still get the address.
func (t *task) wanted() bool {
	return t.wantedBy(t.pool(), t.nodes.Get(t.record.Status.Target.NodeName))
}

func (t *task) reallyWanted(ctx context.Context) (bool, error) {
	pool, err := t.fetchPool(ctx, t.record.Spec.Pool)
	if err != nil {
		return false, err
	}
	node, err := t.fetchNode(ctx, t.record.Status.Target.NodeName)
	return t.wantedBy(pool, node), err
}

func (t *task) wantedBy(pool *addressplan.Pool, node *corev1.Node) bool {
	status := t.status()
	if node == nil || node.Spec.ProviderID != status.Target.ProviderID || pool.Detaches() {
		return false
	}
	// What has begun is finished, even if the pool has gone or the node has started to leave.
	begun := status.Reason != addressplan.ReasonAssigned || t.attempt.inDoubt() || t.attempt.answered > 0
	if !pool.Live() {
		return begun
	}
	address, _, _ := t.listing.get(t.ip)
	return pool.Selects(node) && (begun || (!pool.Spec.Paused && pool.Matches(&address) && !nodeutil.Leaving(node, t.LeavingTaints)))
}

// hasRival reports whether another record has the better claim to the target,
// as after a former leader's late write.
func (t *task) hasRival() bool {
	target := t.record.Status.Target
	for _, other := range t.records.about(target.NodeName) {
		if ip := addressplan.IP(other); ip != t.ip && other.Status.Target != nil && other.Status.Target.ProviderID == target.ProviderID &&
			(other.Status.Phase == v1alpha1.PhaseAttached || ip.Less(t.ip)) {
			return true
		}
	}
	return false
}

func (c *addressController) obstacle(instance cloud.Instance) addressplan.Verdict {
	listing := addressplan.Listing{}
	if address, reserved, _ := c.listing.get(instance.PublicIP); reserved {
		listing.Addresses = map[netip.Addr]cloud.Address{address.IP: address}
	}
	return addressplan.Obstacle(instance, listing)
}

// obstructed handles a target that cannot take the address. Once something
// has begun, a look that may be stale is not believed at once.
func (t *task) obstructed(ctx context.Context, instance cloud.Instance) error {
	begun := t.record.Status.Reason != addressplan.ReasonAssigned || t.attempt.inDoubt()
	if t.attempt.obstructed++; begun && instance.State != cloud.InstanceEnded && t.attempt.obstructed < patience {
		t.instances.changed(instance.ID)
		return errWait
	}
	return t.abandon(ctx, addressplan.ReasonCalledOff)
}

// lostRace handles an address that the listing shows on something other than the target.
func (t *task) lostRace(ctx context.Context, binding cloud.Binding) error {
	if t.status().LateCallExplains(binding, t.clock.Now()) {
		return t.advance(ctx, func(status *addressplan.Status, now time.Time) {
			status.AttachmentID = binding.ID
			status.Detach(status.Former, status.Target, status.Reason, now)
		})
	}
	if t.attempt.inDoubt() {
		return t.abandon(ctx, addressplan.ReasonLost)
	}
	return t.advance(ctx, func(status *addressplan.Status, now time.Time) { t.free(status, addressplan.ReasonLost, now) })
}

// abandon gives up the target. A call that may yet land is undone first, and an
// address that was taken off a live node for this target goes back there.
func (t *task) abandon(ctx context.Context, reason string) error {
	doubtAt := t.attempt.doubtAt
	var back *v1alpha1.Placement
	if status := t.status(); status.IsMove() && status.Former != nil && t.pool().Keeps(t.nodes.Get(status.Former.NodeName), status.Former) {
		back, reason = status.Former, addressplan.ReasonPutBack
	}
	err := t.advance(ctx, func(status *addressplan.Status, now time.Time) {
		if !doubtAt.IsZero() {
			status.Target.UnansweredAt = new(metav1.NewTime(doubtAt))
			status.Detach(status.Target, back, reason, now)
			return
		}
		t.free(status, reason, now)
		if back != nil {
			status.Attach(back, reason, now)
		}
	})
	t.attempt.doubtAt = doubtAt
	return err
}

// free lets go of a target that never got the address.
func (t *task) free(status *addressplan.Status, reason string, now time.Time) {
	// Its own IP is untouched, unless a swap was begun or this address had replaced it.
	if !t.Cloud.Traits().SwapCutsOff && status.Reason != addressplan.ReasonPutBack {
		status.Target.HadPublicIP = false
	}
	status.Free(reason, now)
}

// blame sends a node to the back of the line.
func (t *task) blame(at *v1alpha1.Placement, err error) {
	message := fmt.Sprintf("address %s could not be attached: %v", t.ip, err)
	t.warnNode(at.NodeName, string(addressplan.CauseFailing), "No pool address: "+message)

	t.mu.Lock()
	defer t.mu.Unlock()
	id := t.instanceID(at)
	failures := t.failures[id]
	if failures.ByAddress == nil {
		failures.ByAddress = map[netip.Addr]int{}
	}
	failures.Count++
	failures.ByAddress[t.ip]++
	failures.Last, failures.Message = t.clock.Now(), message
	t.failures[id] = failures
}
