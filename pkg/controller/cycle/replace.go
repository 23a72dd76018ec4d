package cycle

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

// replace runs the node's current step, under that step's timeout.
func (n *nodeSync) replace(ctx context.Context) result {
	switch n.Step {
	case plan.Detaching:
		return retryOnError(n.detach(ctx)).withTimeout(n.BootTimeout, n.Since.Time)
	case plan.Launching:
		return retryOnError(n.awaitLaunch()).withTimeout(n.BootTimeout, n.Since.Time)
	case plan.Booting:
		return retryOnError(n.awaitBoot(ctx)).withTimeout(n.BootTimeout, n.Since.Time)
	case plan.Checking:
		return n.awaitHealthChecks(ctx).withTimeout(n.BootTimeout+n.cyclingTimeout, n.Since.Time)
	case plan.Terminated:
		return retryOnError(n.deleteOldNode(ctx))
	}
	if n.CordonedAt == nil {
		return n.unknownStep()
	}
	return retryOnError(n.retireOldNode(ctx)).withTimeout(n.cyclingTimeout, n.CordonedAt.Time)
}

func (n *nodeSync) unknownStep() result {
	return failed(fmt.Sprintf("the step %q is unknown", n.Step))
}

func (n *nodeSync) detach(ctx context.Context) (result, error) {
	if err := n.disableScaleDown(ctx, n.oldNode()); err != nil {
		return result{}, err
	}
	if record := n.addressIndex().on(n.oldInstance); record != nil {
		n.Address = record.Name
	}
	group, err := n.group(n.NodeGroupName)
	if _, member := group.Members[n.oldInstance]; member {
		if err := rotation.CheckGroup(group); err != nil {
			return result{}, err
		}
		err = n.Cloud.Detach(ctx, n.NodeGroupName, n.oldInstance)
	}
	return goTo(plan.Launching), err
}

func (n *nodeSync) awaitLaunch() (result, error) {
	group, err := n.group(n.NodeGroupName)
	if err != nil {
		return result{}, err
	}
	if !n.claimNewInstance(group) {
		return notYet(fmt.Sprintf("group %s has launched no replacement; see its activity history", group.Name)), nil
	}
	return goTo(plan.Booting), nil
}

// claimNewInstance records a new member of the group as this node's replacement. It returns false if there is none.
func (n *nodeSync) claimNewInstance(group cloud.Group) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	status := &n.request.Status
	id := plan.Newcomer(group, status.KnownInstances, n.Zone)
	if id != "" {
		n.NewInstance, n.NewNode, status.KnownInstances = string(id), "", append(status.KnownInstances, string(id))
	}
	return id != ""
}

func (n *nodeSync) awaitBoot(ctx context.Context) (result, error) {
	node := n.newNode()
	if err := n.disableScaleDown(ctx, node); err != nil {
		return result{}, err
	}
	if r, err := n.checkInService(); err != nil || !r.isDone() {
		return r, err
	}
	if r := n.checkReady(node); !r.isDone() {
		return r, nil
	}
	n.NewNode = node.Name
	return goTo(plan.Checking), nil
}

func (n *nodeSync) awaitHealthChecks(ctx context.Context) result {
	node := n.newNode()
	if r := n.checkReady(node); !r.isDone() {
		// If the group has a problem with the instance, that is the more useful reason.
		if inService := retryOnError(n.checkInService()); !inService.isDone() {
			r = inService
		}
		return r.withTimeout(n.BootTimeout, n.Since.Time)
	}
	for _, check := range n.checks.Health {
		if err := n.runCheck(ctx, check, node); err != nil {
			return notYet(fmt.Sprintf("its replacement %s fails the health check %v", node.Name, err)).withTimeout(check.WaitPeriod, n.Since.Time)
		}
	}
	n.CordonedAt = new(metav1.NowMicro())
	return goTo(plan.Cordoning)
}

// retireOldNode runs the steps from Cordoning to Terminating. Each of them waits while the replacement is not Ready.
func (n *nodeSync) retireOldNode(ctx context.Context) (result, error) {
	if n.Step == plan.Terminating {
		return n.terminate(ctx)
	}
	if r := n.checkReady(n.newNode()); !r.isDone() {
		return n.trackUnhealthy(r), nil
	}
	if n.Step != plan.Moving {
		n.UnhealthySince = nil
	}
	// Cordon at every step: if someone uncordons the node, new pods would arrive during the drain.
	node := n.oldNode()
	if err := n.cordon(ctx, node); err != nil {
		return result{}, err
	}
	switch {
	case node == nil:
		return goTo(plan.Terminating), nil
	case n.Step == plan.Cordoning:
		return goTo(plan.Notifying), nil
	case n.Step == plan.Notifying:
		return n.runPreTerminationCheck(ctx, node), nil
	case n.Step == plan.Waiting:
		return n.awaitPods(ctx)
	case n.Step == plan.Moving:
		return retryOnError(n.moveAddress(ctx)).withTimeout(n.BootTimeout, n.Since.Time), nil
	case n.Step == plan.Draining:
		return n.drain(ctx)
	default:
		return n.unknownStep(), nil
	}
}

// runPreTerminationCheck runs one check per sync, so that each success is saved before the next check starts.
func (n *nodeSync) runPreTerminationCheck(ctx context.Context, node *corev1.Node) result {
	if int(n.ChecksPassed) >= len(n.checks.PreTermination) {
		return goTo(plan.Waiting)
	}
	check := n.checks.PreTermination[n.ChecksPassed]
	if err := n.runCheck(ctx, check, node); err != nil {
		return notYet("the pre-termination check "+err.Error()).withTimeout(check.WaitPeriod, n.Since.Time)
	}
	n.ChecksPassed++
	// Restarting the step gives the next check its full wait period.
	return goTo(plan.Notifying)
}

func (n *nodeSync) terminate(ctx context.Context) (result, error) {
	// An earlier call may have terminated the instance although its reply was lost.
	instance, err := n.instance(ctx, n.oldInstance)
	if err != nil {
		return result{}, err
	}
	if instance.State == cloud.InstanceEnded {
		return goTo(plan.Terminated), nil
	}
	if r, err := n.verifyReplacement(ctx); err != nil || !r.isDone() {
		return r, err
	}
	// The sync's shared index may be older than the calls above, and miss an address that has come back since.
	if node := n.oldNode(); node != nil && (n.indexAddresses().toMove(n.oldInstance, n.newInstance()) != nil || !node.Spec.Unschedulable) {
		return goTo(plan.Waiting), nil
	}
	return goTo(plan.Terminated), n.Cloud.Terminate(ctx, n.oldInstance)
}

// deleteOldNode does not leave the Node to the cloud controller manager.
// If it were still there when the request finishes, it would be uncordoned.
func (n *nodeSync) deleteOldNode(ctx context.Context) (result, error) {
	if node := n.oldNode(); node != nil {
		if err := n.deleteNode(ctx, node); err != nil {
			return result{}, err
		}
		if node.DeletionTimestamp == nil {
			return notYet("its Node is being deleted"), nil
		}
	}
	return goTo(plan.Finished), nil
}
