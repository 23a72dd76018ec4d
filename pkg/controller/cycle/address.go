package cycle

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/kube"
)

// maxMoves limits how often one move is requested. Each attempt that fails halfway makes the address unreachable for a moment.
const maxMoves = 3

// moveAddress asks the address controller to move the old node's address to the replacement, and waits until it has.
func (n *nodeSync) moveAddress(ctx context.Context) (result, error) {
	record := n.addressIndex().toMove(n.oldInstance, n.newInstance())
	if record == nil {
		return goTo(plan.Draining), nil
	}
	n.Address = record.Name
	if r := n.checkCanRequestMove(record, n.NewNode); !r.isDone() {
		return r, nil
	}
	if r, err := n.verifyReplacement(ctx); err != nil || !r.isDone() {
		return r, err
	}
	return done(), n.requestMove(ctx, record, n.NewNode)
}

// checkCanRequestMove waits while a move is under way, and backs off between attempts. It fails after maxMoves of them.
func (n *nodeSync) checkCanRequestMove(record *v1alpha1.PublicAddress, to string) result {
	if _, requested := addressrecord.RequestedNode(record); requested || addressrecord.StatusOf(record).Moving() {
		return notYet(fmt.Sprintf("waiting for the address controller to move %s to node %s", record.Name, to))
	}
	why := "see the Events of node " + to
	if refused := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionMoveRefused); refused != nil {
		why = refused.Message
	}
	if n.MovesAsked >= maxMoves {
		return failed(fmt.Sprintf("the address did not move: %s: %s", record.Name, why))
	}
	if n.stepAge() < time.Duration(n.MovesAsked)*n.Settle {
		return notYet(fmt.Sprintf("asking again for the move of %s: %s", record.Name, why))
	}
	return done()
}

// requestMove asks the address controller for a move, and counts the attempt.
func (n *nodeSync) requestMove(ctx context.Context, record *v1alpha1.PublicAddress, to string) error {
	if err := n.setMoveTo(ctx, record, &to); err != nil {
		return err
	}
	n.MovesAsked++
	return nil
}

// setMoveTo sets the move-to annotation, or removes it if to is nil.
func (n *nodeSync) setMoveTo(ctx context.Context, record *v1alpha1.PublicAddress, to *string) error {
	record, err := kube.SetAnnotation(ctx, n.Mooring.MooringV1alpha1().PublicAddresses(), record, v1alpha1.MoveToAnnotation, to)
	if err == nil {
		n.addresses.Wrote(record)
	}
	return err
}

// moveAddressBack cancels a move that has not started. It reverses a finished move only if the replacement is unhealthy.
func (n *nodeSync) moveAddressBack(ctx context.Context) (result, error) {
	record := n.addresses.Get(n.Address)
	if record == nil || n.addressIndex().followsPod(record) {
		return done(), nil
	}
	onNew := isAt(n.Cloud, record.Status.Target, n.newInstance())
	requested, _ := addressrecord.RequestedNode(record)
	switch {
	case requested != "" && requested == n.NewNode && !onNew:
		return notYet("withdrawing the move of " + record.Name), n.setMoveTo(ctx, record, nil)
	case addressrecord.StatusOf(record).Moving():
		return notYet("waiting for " + record.Name + " to come to rest"), nil
	case !onNew || n.oldNode() == nil:
		return done(), nil
	case requested == n.Name:
		return n.checkCanRequestMove(record, n.Name), nil
	}
	// The cloud is not asked here, so that an outage of its API cannot cause a move.
	if node := n.newNode(); n.checkReady(node).isDone() && n.checkHealth(ctx, node).isDone() {
		return done(), nil
	}
	if r := n.checkCanRequestMove(record, n.Name); !r.isDone() {
		return r, nil
	}
	return notYet("moving " + record.Name + " back"), n.requestMove(ctx, record, n.Name)
}
