package cycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/internal/plan"
)

// maxMoves bounds the requests for one move: each that fails halfway takes the address off the air for a moment.
const maxMoves = 3

var errUnmoved = errors.New("the address did not move")

func (t *task) isAt(at *v1alpha1.Placement, instance cloud.InstanceID) bool {
	if at == nil {
		return false
	}
	id, err := t.Cloud.ParseProviderID(at.ProviderID)
	return err == nil && id == instance
}

// heldBy returns the record of an address that is on the instance or on its way there, or nil.
func (t *task) heldBy(instance cloud.InstanceID) *v1alpha1.PublicAddress {
	for _, r := range t.addresses.List() {
		if t.isAt(r.Status.Target, instance) {
			return r
		}
	}
	return nil
}

// addressToHandOn returns the record of an address that the old node has, or is
// gaining or losing, unless the replacement has one of its own.
func (t *task) addressToHandOn() *v1alpha1.PublicAddress {
	if own := t.heldBy(cloud.InstanceID(t.NewInstance)); own != nil && own.Status.Phase == v1alpha1.PhaseAttached {
		return nil
	}
	for _, r := range t.addresses.List() {
		if t.isAt(r.Status.Target, t.oldInstance) || (addressplan.StatusOf(r).Moving() && t.isAt(r.Status.Former, t.oldInstance)) {
			return r
		}
	}
	return nil
}

func (t *task) handOn(ctx context.Context) error {
	record := t.addressToHandOn()
	if record == nil {
		return t.enter(plan.Draining)
	}
	t.Address = record.Name
	err := t.moveDue(record, t.NewNode)
	if err == nil {
		err = t.confirm(ctx)
	}
	if err == nil {
		err = t.move(ctx, record, t.NewNode)
	}
	if errors.Is(err, errUnmoved) {
		return fatal{err}
	}
	return within(t.BootTimeout, t.Since.Time, err)
}

// moveDue says why a move that is still to be made cannot be asked for now, or returns nil.
func (t *task) moveDue(record *v1alpha1.PublicAddress, to string) error {
	if _, asked := addressplan.RequestedNode(record); asked || addressplan.StatusOf(record).Moving() {
		return fmt.Errorf("waiting for the address controller to move %s to node %s", record.Name, to)
	}
	why := "see the Events of node " + to
	if refused := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionMoveRefused); refused != nil {
		why = refused.Message
	}
	if t.MovesAsked >= maxMoves {
		return fmt.Errorf("%w: %s: %s", errUnmoved, record.Name, why)
	}
	if t.age() < time.Duration(t.MovesAsked)*t.Settle {
		return fmt.Errorf("asking again for the move of %s: %s", record.Name, why)
	}
	return nil
}

// move asks the address controller for a move, and counts the request.
func (t *task) move(ctx context.Context, record *v1alpha1.PublicAddress, to string) error {
	if err := t.askMove(ctx, record, &to); err != nil {
		return err
	}
	t.MovesAsked++
	return nil
}

// askMove withdraws the request if to is nil.
func (t *task) askMove(ctx context.Context, record *v1alpha1.PublicAddress, to *string) error {
	record, err := kube.SetAnnotation(ctx, t.Mooring.MooringV1alpha1().PublicAddresses(), record, v1alpha1.MoveToAnnotation, to)
	if err == nil {
		t.addresses.Wrote(record)
	}
	return err
}

// takeBack withdraws a move that has not begun, and undoes one only if the replacement is unhealthy.
func (t *task) takeBack(ctx context.Context) error {
	record := t.addresses.Get(t.Address)
	if record == nil {
		return nil
	}
	onNew := t.isAt(record.Status.Target, cloud.InstanceID(t.NewInstance))
	asked, _ := addressplan.RequestedNode(record)
	switch {
	case asked != "" && asked == t.NewNode && !onNew:
		return cmp.Or(t.askMove(ctx, record, nil), errors.New("withdrawing the move of "+record.Name))
	case addressplan.StatusOf(record).Moving():
		return errors.New("waiting for " + record.Name + " to come to rest")
	case !onNew || t.oldNode() == nil:
		return nil
	case asked == t.Name:
		return t.moveDue(record, t.Name)
	}
	// By the Node and the checks alone: an outage of the cloud's API moves no address.
	if node := t.newNode(); t.ready(node) == nil && t.check(ctx, node) == nil {
		return nil
	}
	if err := t.moveDue(record, t.Name); err != nil {
		return err
	}
	return cmp.Or(t.move(ctx, record, t.Name), errors.New("moving "+record.Name+" back"))
}
