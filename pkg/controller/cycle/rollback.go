package cycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

const (
	// maxFailureLength is the length of status.failure beyond which no more notes are added.
	maxFailureLength = 4000

	waitingForGroup = "waiting for its group to show the changes"
)

// startRollback puts the request into the phase Healing. The following syncs do the work.
func (s *requestSync) startRollback(ctx context.Context, why string) error {
	status := &s.request.Status
	status.Phase, status.Failure, status.Message = v1.PhaseHealing, why, why
	for i, r := range status.Replacements {
		if r.Step != plan.Terminated {
			setStep(&status.Replacements[i], plan.Returning)
		}
	}
	return s.saveStatus(ctx)
}

// rollBack first returns all old nodes to service, in parallel. It then restores the groups
// one node at a time, because each of those steps depends on the capacity that the previous one left.
func (s *requestSync) rollBack(ctx context.Context) error {
	status := &s.request.Status
	if len(status.Replacements) == 0 {
		return s.finish(ctx, v1.PhaseFailed, status.Failure)
	}
	batch, step := status.Replacements[:1], (*nodeSync).rollBackGroup
	if slices.ContainsFunc(status.Replacements, func(r v1.Replacement) bool { return r.Step == plan.Returning }) {
		batch, step = status.Replacements, (*nodeSync).returnToService
	}
	// An instance that is already terminated cannot be brought back, so its node counts as replaced.
	replaced := batch[0].Step == plan.Terminated
	reasons, _ := s.runSteps(ctx, batch, step)
	if finished := s.removeFinished(); replaced {
		status.NumNodesCycled += finished
	}
	status.Message = status.Failure + "; undoing it: " + s.progressMessage(reasons)
	s.requeue(0)
	return s.saveStatus(ctx)
}

// skipTo gives up on a part of the rollback. It adds a note to status.failure, so that the user knows what is left over.
func (n *nodeSync) skipTo(next v1.Step, note string) result {
	n.mu.Lock()
	defer n.mu.Unlock()
	if status := &n.request.Status; len(status.Failure) < maxFailureLength {
		status.Failure += "; " + note
	}
	return goTo(next)
}

// returnToService uncordons the old node, and moves its address back if necessary.
func (n *nodeSync) returnToService(ctx context.Context) result {
	if n.Step != plan.Returning {
		return done()
	}
	// Uncordon first: the address controller gives no address to a cordoned node.
	if err := n.uncordon(ctx, n.oldNode()); err != nil {
		return notYet(err.Error())
	}
	switch r := retryOnError(n.moveAddressBack(ctx)); {
	case r.isFailed(), n.stepBlockedTooLong(!r.isDone()):
		return n.skipTo(plan.Locating, fmt.Sprintf("address %s is not back on node %s: %s", n.Address, n.Name, r.reason))
	case !r.isDone():
		return r
	default:
		return goTo(plan.Locating)
	}
}

// rollBackGroup runs the steps that put the old instance back into its group and remove the replacement.
func (n *nodeSync) rollBackGroup(ctx context.Context) result {
	if n.Step == plan.Terminated {
		return retryOnError(n.deleteOldNode(ctx))
	}
	group, err := n.group(n.NodeGroupName)
	if n.groupMissingTooLong(err) {
		return n.skipTo(plan.Finished, fmt.Sprintf("group %s is gone, and instance %s is in none", n.NodeGroupName, n.oldInstance))
	}
	if err != nil {
		return notYet(err.Error())
	}
	switch n.Step {
	case plan.Locating:
		return n.checkDetached(group)
	case plan.Attaching:
		return retryOnError(n.reattach(ctx, group))
	case plan.Emptying:
		return retryOnError(n.emptyReplacement(ctx, group))
	case plan.Shrinking:
		return retryOnError(n.shrinkGroup(ctx, group))
	default:
		return retryOnError(n.restoreMaxSize(ctx, group))
	}
}

// checkDetached finds out whether the old instance ever left its group. It waits until reads cannot be stale:
// a read from before the detachment would make a later step believe that the instance is attached again.
func (n *nodeSync) checkDetached(group cloud.Group) result {
	if !n.cloudCaughtUp() {
		return notYet("making sure whether it has left its group")
	}
	if _, member := group.Members[n.oldInstance]; !member {
		return goTo(plan.Attaching)
	}
	return goTo(plan.Finished)
}

// reattach puts the old instance back into its group, after raising the maximum size if necessary.
// It gives up only on a refusal that lasts, never on an outage, because that leaves the instance outside any group.
func (n *nodeSync) reattach(ctx context.Context, group cloud.Group) (r result, err error) {
	if _, member := group.Members[n.oldInstance]; member {
		return goTo(plan.Emptying), nil
	}
	instance, err := n.instance(ctx, n.oldInstance)
	switch {
	case err != nil:
		return result{}, err
	case instance.State == cloud.InstanceEnded, n.stepBlockedTooLong(instance.State == cloud.InstanceMissing):
		return n.skipTo(plan.Restoring, fmt.Sprintf("the instance of node %s has ended, so its replacement stays", n.Name)), nil
	case group.Desired >= group.Max && n.MaxSize == nil:
		// Save the original maximum now, and raise it in the next sync.
		n.MaxSize = &group.Max
		return done(), nil
	case instance.State == cloud.InstanceStopped:
		return n.awaitRejoin(ctx, fmt.Sprintf("instance %s is stopped, and cannot rejoin its group: start or terminate it", n.oldInstance))
	case group.Desired >= group.Max:
		r, err = done(), n.Cloud.SetMax(ctx, group.Name, group.Desired+1)
	default:
		r, err = notYet("putting it back into its group"), n.Cloud.Attach(ctx, group.Name, n.oldInstance)
	}
	if errors.Is(err, cloud.ErrRefused) || errors.Is(err, cloud.ErrDenied) {
		return n.awaitRejoin(ctx, err.Error())
	}
	return r, err
}

// awaitRejoin waits for BootTimeout while the group refuses the old instance, and then leaves that to the user.
// It marks the Node, because the request may be deleted.
func (n *nodeSync) awaitRejoin(ctx context.Context, refusal string) (result, error) {
	if !n.blockedTooLong(blocker{request: n.request.UID, name: n.Name, step: "Refused"}, true) {
		return notYet(refusal), nil
	}
	err := n.patchNode(ctx, n.oldNode(), func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, rotation.OutsideGroup, n.NodeGroupName)
	})
	if err != nil {
		return result{}, err
	}
	note := fmt.Sprintf("node %s stays as it is, but group %s does not take its instance %s back (%s); %s", n.Name, n.NodeGroupName, n.oldInstance, refusal, rotation.OutsideGroupAdvice)
	if n.NewInstance != "" {
		note += fmt.Sprintf("; its replacement %s stays in the group", n.NewInstance)
	}
	return n.skipTo(plan.Restoring, note), nil
}

// emptyReplacement cordons and drains the replacement so that it can be terminated. A replacement that is in use is kept.
func (n *nodeSync) emptyReplacement(ctx context.Context, group cloud.Group) (result, error) {
	if _, member := group.Members[n.oldInstance]; !member && !n.cloudCaughtUp() {
		return notYet(waitingForGroup), nil
	}
	if _, member := group.Members[n.newInstance()]; !member && n.claimNewInstance(group) {
		return done(), nil
	}
	// This decides whether the replacement is terminated, so it uses a new index.
	addresses := n.indexAddresses()
	// If both nodes have an address, the replacement's can go back to the pool. If only the replacement has one, it is in use.
	if record := addresses.on(n.newInstance()); record != nil && n.Address != "" && addresses.on(n.oldInstance) == nil && !addresses.followsPod(record) {
		return n.keepReplacement(ctx, group, "holds "+record.Name)
	}
	if node := n.newNode(); node != nil {
		r, inUse, err := n.drainUnlessInUse(ctx, node)
		switch r = retryOnError(r, err); {
		case inUse:
			return n.keepReplacement(ctx, group, "is healthy and runs pods")
		case n.stepBlockedTooLong(!r.isDone()):
			return n.keepReplacement(ctx, group, fmt.Sprintf("cannot be drained (%s)", r.reason))
		case !r.isDone():
			return r, nil
		}
	}
	n.DesiredCapacity = new(group.Desired - 1)
	return goTo(plan.Shrinking), nil
}

func (n *nodeSync) keepReplacement(ctx context.Context, group cloud.Group, why string) (result, error) {
	if err := n.uncordon(ctx, n.newNode()); err != nil {
		return result{}, err
	}
	return n.skipTo(plan.Restoring, fmt.Sprintf("instance %s %s, so group %s keeps it and is one larger", n.NewInstance, why, group.Name)), nil
}

// drainUnlessInUse evicts the replacement's pods only if it is unhealthy. A healthy one that runs pods is in use.
func (n *nodeSync) drainUnlessInUse(ctx context.Context, node *corev1.Node) (r result, inUse bool, err error) {
	if !node.Spec.Unschedulable {
		return notYet("cordoning its replacement"), false, n.cordon(ctx, node)
	}
	pods, err := n.podsOn(ctx, node.Name)
	if err != nil {
		return result{}, false, err
	}
	if len(pods.Evictable)+len(pods.Undisruptable) > 0 && n.checkHealth(ctx, node).isDone() {
		return done(), true, nil
	}
	r, err = n.evictAll(ctx, pods)
	return r, false, err
}

// shrinkGroup lowers the group to the DesiredCapacity in the status, so repeating it never shrinks the group twice.
// It then clears that field and restarts the step, to wait until the replacement has terminated.
func (n *nodeSync) shrinkGroup(ctx context.Context, group cloud.Group) (result, error) {
	if n.DesiredCapacity == nil {
		return n.deleteNewNode(ctx)
	}
	_, oldListed := group.Members[n.oldInstance]
	_, newListed := group.Members[n.newInstance()]
	tooLarge := group.Desired > *n.DesiredCapacity
	var err error
	switch node := n.newNode(); {
	case !n.cloudCaughtUp() && (!oldListed || !newListed || !tooLarge):
		return notYet(waitingForGroup), nil
	case !tooLarge && newListed:
		// Someone else has scaled the group in.
		return goTo(plan.Restoring), nil
	case !tooLarge:
		return n.deleteNewNode(ctx)
	case newListed && node != nil && !node.Spec.Unschedulable:
		// The replacement registered after the step Emptying, and may run pods by now.
		return goTo(plan.Emptying), nil
	case newListed:
		err = n.Cloud.Shrink(ctx, n.newInstance())
	case len(group.Members) < int(group.Desired) && group.Desired == *n.DesiredCapacity+1:
		// The group never launched a replacement, so lowering its capacity terminates nothing.
		err = n.Cloud.SetDesired(ctx, group.Name, *n.DesiredCapacity)
	case n.claimNewInstance(group):
		return goTo(plan.Emptying), nil
	default:
		return n.skipTo(plan.Restoring, fmt.Sprintf("group %s has changed its size, and is left as it is", group.Name)), nil
	}
	if n.stepBlockedTooLong(err != nil) {
		return n.skipTo(plan.Restoring, fmt.Sprintf("group %s stays one larger: %v", group.Name, err)), nil
	} else if err != nil {
		return result{}, err
	}
	n.DesiredCapacity = nil
	// Lower the maximum right away, before an autoscaler uses the room. If this fails, restoreMaxSize tries again.
	if n.maxRaisedByOne(group) && n.Cloud.SetMax(ctx, group.Name, *n.MaxSize) == nil {
		n.MaxSize = nil
	}
	return goTo(plan.Shrinking), nil
}

// deleteNewNode deletes the replacement's Node once its instance has terminated.
// If it were still there when the request finishes, it would be uncordoned.
func (n *nodeSync) deleteNewNode(ctx context.Context) (result, error) {
	node := n.newNode()
	if node == nil {
		return goTo(plan.Restoring), nil
	}
	instance, err := n.instance(ctx, n.newInstance())
	switch {
	case instance.State == cloud.InstanceEnded:
		return goTo(plan.Restoring), n.deleteNode(ctx, node)
	case !n.cloudCaughtUp():
		return notYet("waiting for its replacement to end"), err
	default:
		return goTo(plan.Restoring), err
	}
}

// maxRaisedByOne reports whether the group's maximum size is still the one that reattach set.
func (n *nodeSync) maxRaisedByOne(group cloud.Group) bool {
	return n.MaxSize != nil && group.Max == *n.MaxSize+1
}

// restoreMaxSize sets the group's maximum size back. It never sets it below the desired
// capacity, because the group would then terminate an instance of its own choice.
//
// It waits for the cloud even if there is nothing to restore, so that the next node and the next request see the group's final state.
func (n *nodeSync) restoreMaxSize(ctx context.Context, group cloud.Group) (result, error) {
	switch {
	case !n.cloudCaughtUp():
		return notYet(waitingForGroup), nil
	case n.MaxSize == nil || group.Max <= *n.MaxSize:
		return goTo(plan.Finished), nil
	case group.Desired > *n.MaxSize || !n.maxRaisedByOne(group):
		return n.skipTo(plan.Finished, fmt.Sprintf("the maximum size of group %s stays raised from %d", group.Name, *n.MaxSize)), nil
	default:
		return goTo(plan.Finished), n.Cloud.SetMax(ctx, group.Name, *n.MaxSize)
	}
}
