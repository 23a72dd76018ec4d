package address

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/pkg/cloud"
)

// detach takes one step from Detaching.
func (t *task) detach(ctx context.Context) error {
	status := t.status()
	from, held := status.Former, status.Holder() != nil
	if !held && t.clock.Since(t.attempt.doubtAt) < t.settleTime() && t.attempt.failed == 0 {
		// This undoes an attachment that may not have landed, or may not show, yet.
		return errWait
	}
	released := status.Reason == addressplan.ReasonDeselected || status.Reason == addressplan.ReasonNodeGone
	wantedAgain := released && t.attempt.failed > 0 && t.pool().Keeps(t.nodes.Get(from.NodeName), from)
	if held && !t.attempt.inDoubt() && (wantedAgain || t.paused()) {
		return t.advance(ctx, (*addressplan.Status).Stay)
	}

	id := t.instanceID(from)
	givenUp := status.Reason == addressplan.ReasonAttachFailed || status.Reason == addressplan.ReasonCalledOff || status.Reason == addressplan.ReasonLost
	if !held && givenUp && t.attempt.failed == 0 && t.pool().Keeps(t.nodes.Get(from.NodeName), from) {
		// If the attachment has worked after all, it stands.
		found, err := t.instances.look(ctx, id)
		if err != nil {
			return err
		}
		if found[id].PublicIP == t.ip && found[id].UID == from.InstanceID {
			return t.advance(ctx, (*addressplan.Status).Stay)
		}
	}

	binding := cloud.Binding{User: string(id), Instance: id, Interface: from.Interface, ID: status.AttachmentID}
	err := t.Cloud.Detach(ctx, cloud.Change{
		Address:  cloud.Address{IP: t.ip, Binding: binding},
		Instance: cloud.Instance{ID: id, UID: from.InstanceID, Interface: from.Interface},
		Token:    t.attempt.token(t.record),
	})
	t.attempt.note(err, t.clock.Now())
	t.instances.changed(id)

	refused := errors.Is(err, cloud.ErrRefused) || errors.Is(err, cloud.ErrDenied)
	switch {
	case err == nil:
		t.listing.confirm(t.ip, binding, cloud.Binding{})
		return t.advance(ctx, (*addressplan.Status).Detached)
	case refused && held && status.IsMove() && !t.attempt.inDoubt():
		t.blame(status.Target, err)
		return t.advance(ctx, (*addressplan.Status).Stay)
	case refused:
		t.warnNode(from.NodeName, "DetachFailed", fmt.Sprintf("Address %s could not be detached: %v", t.ip, err))
	}
	return t.trouble(ctx, err)
}

// restoreEphemeral serves the first instance that is owed a public IP.
func (t *task) restoreEphemeral(ctx context.Context) error {
	at := &t.record.Status.OwedEphemeral[0]
	for _, other := range t.records.about(at.NodeName) {
		// If that attachment fails, the debt stands.
		if status := addressplan.StatusOf(other); status.Moving() && nodeName(status.Target) == at.NodeName {
			return errWait
		}
	}
	id := t.instanceID(at)
	found, err := t.instances.look(ctx, id)
	if err != nil {
		return err
	}
	if instance := found[id]; instance.Exists() && instance.UID == at.InstanceID {
		err = t.Cloud.RestoreEphemeral(ctx, cloud.Change{Address: cloud.Address{IP: t.ip}, Instance: instance, Token: t.attempt.token(t.record)})
		t.attempt.note(err, t.clock.Now())
	}
	t.instances.changed(id)
	if err != nil {
		if !errors.Is(err, cloud.ErrNoEphemeral) && (!t.exhausted() || cloud.OutcomeUnknown(err)) {
			return err
		}
		klog.FromContext(ctx).Error(err, "An instance is left without a public IP", "node", klog.KRef("", at.NodeName), "instance", id)
		t.warnNode(at.NodeName, "NoPublicIP", fmt.Sprintf("The node is left without a public IP after address %s: %v", t.ip, err))
	}
	return t.advance(ctx, func(status *addressplan.Status, _ time.Time) { status.OwedEphemeral = status.OwedEphemeral[1:] })
}
