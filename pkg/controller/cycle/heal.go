package cycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/internal/plan"
)

// fail records that what has begun is to be undone.
func (t *turn) fail(ctx context.Context, why string) error {
	status := &t.request.Status
	status.Phase, status.Failure, status.Message = v1.PhaseHealing, why, why
	for i, r := range status.Replacements {
		if r.Step != plan.Terminated {
			_ = t.newTask(&status.Replacements[i]).enter(plan.Returning)
		}
	}
	return t.save(ctx)
}

// heal gives every old node back its work at once. It then mends the groups for
// one node at a time, since each step there depends on the capacity that the last has left.
func (t *turn) heal(ctx context.Context) error {
	status := &t.request.Status
	if len(status.Replacements) == 0 {
		return t.finish(ctx, v1.PhaseFailed, status.Failure)
	}
	turn := status.Replacements[:1]
	step := (*task).mend
	if slices.ContainsFunc(status.Replacements, func(r v1.Replacement) bool { return r.Step == plan.Returning }) {
		turn, step = status.Replacements, (*task).giveBack
	}
	replaced := turn[0].Step == plan.Terminated
	notes, _ := t.stepAll(ctx, turn, step)
	t.dropFinished(replaced)
	status.Message = status.Failure + "; undoing it: " + t.progress(notes)
	t.poll(0)
	return t.save(ctx)
}

// leave notes something that stays as it is, and goes on to the next step.
func (t *task) leave(what string, next v1.Step) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if status := &t.request.Status; len(status.Failure) < maxFailure {
		status.Failure += "; " + what
	}
	return t.enter(next)
}

const maxFailure = 4000

func (t *task) giveBack(ctx context.Context) error {
	if t.Step != plan.Returning {
		return nil
	}
	// First, because a cordoned node is given no address.
	if err := t.uncordon(ctx, t.oldNode()); err != nil {
		return err
	}
	if err := t.takeBack(ctx); errors.Is(err, errUnmoved) || t.stuck(err != nil) {
		return t.leave(fmt.Sprintf("address %s is not back on node %s: %v", t.Address, t.Name, err), plan.Locating)
	} else if err != nil {
		return err
	}
	return t.enter(plan.Locating)
}

func (t *task) mend(ctx context.Context) error {
	if t.Step == plan.Terminated {
		return t.removeNode(ctx)
	}
	group, err := t.group(t.NodeGroupName)
	if t.groupGone(err) {
		return t.leave(fmt.Sprintf("group %s is gone, and instance %s is in none", t.NodeGroupName, t.oldInstance), plan.Finished)
	}
	if err != nil {
		return err
	}
	switch t.Step {
	case plan.Locating:
		return t.locate(group)
	case plan.Attaching:
		return t.attach(ctx, group)
	case plan.Emptying:
		return t.empty(ctx, group)
	case plan.Shrinking:
		return t.shrink(ctx, group)
	default:
		return t.restore(ctx, group)
	}
}

// locate waits until a detachment shows in every read, so that no later step takes it for an attachment.
func (t *task) locate(group cloud.Group) error {
	if !t.settled() {
		return errors.New("making sure whether it has left its group")
	}
	if _, member := group.Members[t.oldInstance]; !member {
		return t.enter(plan.Attaching)
	}
	return t.enter(plan.Finished)
}

// attach never gives up on a live instance, which would be leaked.
func (t *task) attach(ctx context.Context, group cloud.Group) error {
	if _, member := group.Members[t.oldInstance]; member {
		return t.enter(plan.Emptying)
	}
	state, err := t.Cloud.State(ctx, t.oldInstance)
	switch {
	case err != nil:
		return err
	case state == cloud.InstanceEnded, t.stuck(state == cloud.InstanceMissing):
		return t.leave(fmt.Sprintf("the instance of node %s has ended, so its replacement stays", t.Name), plan.Restoring)
	case group.Desired >= group.Max && t.MaxSize == nil:
		t.MaxSize = &group.Max
		return nil
	case state == cloud.InstanceStopped:
		return fmt.Errorf("instance %s is stopped, and cannot rejoin its group: start or terminate it", t.oldInstance)
	case group.Desired >= group.Max:
		return t.Cloud.SetMax(ctx, group.Name, group.Desired+1)
	default:
		return cmp.Or(t.Cloud.Attach(ctx, group.Name, t.oldInstance), errors.New("putting it back into its group"))
	}
}

// empty readies the surplus instance for its end. One that is in use stays.
func (t *task) empty(ctx context.Context, group cloud.Group) error {
	if _, member := group.Members[t.oldInstance]; !member && !t.settled() {
		return errUnsettled
	}
	id := cloud.InstanceID(t.NewInstance)
	if _, member := group.Members[id]; !member && t.pair(group) {
		return nil
	}
	keep := func(why string) error {
		if err := t.uncordon(ctx, t.newNode()); err != nil {
			return err
		}
		return t.leave(fmt.Sprintf("instance %s %s, so group %s keeps it and is one larger", id, why, group.Name), plan.Restoring)
	}
	// A spare address goes back to its pool, but not one that has taken the place of the old node's.
	if record := t.heldBy(id); record != nil && t.Address != "" && t.heldBy(t.oldInstance) == nil {
		return keep("holds " + record.Name)
	}
	if node := t.newNode(); node != nil {
		inUse, err := t.vacate(ctx, node)
		if inUse {
			return keep("is healthy and runs pods")
		}
		if t.stuck(err != nil) {
			return keep(fmt.Sprintf("cannot be drained (%v)", err))
		}
		if err != nil {
			return err
		}
	}
	t.DesiredCapacity = new(group.Desired - 1)
	return t.enter(plan.Shrinking)
}

// vacate evicts pods only from a replacement that has failed.
func (t *task) vacate(ctx context.Context, node *corev1.Node) (inUse bool, err error) {
	if !node.Spec.Unschedulable {
		return false, cmp.Or(t.cordon(ctx, node), errors.New("cordoning its replacement"))
	}
	pods, err := t.podsOn(ctx, node.Name)
	if err != nil {
		return false, err
	}
	if len(pods.Evictable)+len(pods.Undisruptable) > 0 && t.check(ctx, node) == nil {
		return true, nil
	}
	return false, t.evictAll(ctx, pods)
}

// shrink goes by the recorded capacity, so that a repeat lowers it no further.
// Once that is reached it clears the record, and begins the step again to wait for the replacement's end.
func (t *task) shrink(ctx context.Context, group cloud.Group) (err error) {
	if t.DesiredCapacity == nil {
		return t.removeSurplus(ctx)
	}
	_, oldListed := group.Members[t.oldInstance]
	_, newListed := group.Members[cloud.InstanceID(t.NewInstance)]
	surplus := group.Desired > *t.DesiredCapacity
	switch node := t.newNode(); {
	case !t.settled() && (!oldListed || !newListed || !surplus):
		return errUnsettled
	case !surplus && newListed:
		// Someone else has scaled the group in.
		return t.enter(plan.Restoring)
	case !surplus:
		return t.removeSurplus(ctx)
	case newListed && node != nil && !node.Spec.Unschedulable:
		// It has registered since, and may be in use.
		return t.enter(plan.Emptying)
	case newListed:
		err = t.Cloud.Shrink(ctx, cloud.InstanceID(t.NewInstance))
	case len(group.Members) < int(group.Desired) && group.Desired == *t.DesiredCapacity+1:
		// The group has not managed to launch one, so no instance has to go.
		err = t.Cloud.SetDesired(ctx, group.Name, *t.DesiredCapacity)
	case t.pair(group):
		return t.enter(plan.Emptying)
	default:
		return t.leave(fmt.Sprintf("group %s has changed its size, and is left as it is", group.Name), plan.Restoring)
	}
	if t.stuck(err != nil) {
		return t.leave(fmt.Sprintf("group %s stays one larger: %v", group.Name, err), plan.Restoring)
	} else if err != nil {
		return err
	}
	t.DesiredCapacity = nil
	// At once, before an autoscaler takes the room. If this fails, restore sees to it.
	if t.raisedByOne(group) && t.Cloud.SetMax(ctx, group.Name, *t.MaxSize) == nil {
		t.MaxSize = nil
	}
	return t.enter(plan.Shrinking)
}

// removeSurplus deletes the replacement's Node, which lingers for a while and must not be uncordoned with the others.
func (t *task) removeSurplus(ctx context.Context) error {
	if node := t.newNode(); node != nil {
		state, err := t.Cloud.State(ctx, cloud.InstanceID(t.NewInstance))
		if state == cloud.InstanceEnded {
			err = t.deleteNode(ctx, node)
		} else if !t.settled() {
			return cmp.Or(err, errors.New("waiting for its replacement to end"))
		}
		if err != nil {
			return err
		}
	}
	return t.enter(plan.Restoring)
}

// raisedByOne reports whether the group's maximum is still as attach left it.
func (t *task) raisedByOne(group cloud.Group) bool {
	return t.MaxSize != nil && group.Max == *t.MaxSize+1
}

// restore sets no maximum below the capacity that it sees, for which the group would end an instance of its own choice.
// It waits even with nothing to restore, because the next node and the next request go by what the group shows.
func (t *task) restore(ctx context.Context, group cloud.Group) error {
	switch {
	case !t.settled():
		return errUnsettled
	case t.MaxSize == nil || group.Max <= *t.MaxSize:
	case group.Desired > *t.MaxSize || !t.raisedByOne(group):
		return t.leave(fmt.Sprintf("the maximum size of group %s stays raised from %d", group.Name, *t.MaxSize), plan.Finished)
	default:
		if err := t.Cloud.SetMax(ctx, group.Name, *t.MaxSize); err != nil {
			return err
		}
	}
	return t.enter(plan.Finished)
}
