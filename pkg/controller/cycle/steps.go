package cycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/internal/nodeutil"
	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/internal/plan"
)

// task is one turn's work on one node.
type task struct {
	*turn
	*v1.Replacement
	oldInstance cloud.InstanceID
}

func (t *turn) newTask(r *v1.Replacement) *task {
	id, _ := t.Cloud.ParseProviderID(r.ProviderID)
	return &task{t, r, id}
}

func (t *task) enter(step v1.Step) error {
	t.Step, t.Since, t.MovesAsked = step, metav1.NowMicro(), 0
	return nil
}

func (t *task) age() time.Duration { return time.Since(t.Since.Time) }

// within turns a reason to wait into a failure once the time is up.
func within(limit time.Duration, start time.Time, err error) error {
	if _, already := errors.AsType[fatal](err); err != nil && !already && time.Since(start) > limit {
		return fatal{fmt.Errorf("gave up after %s: %w", limit, err)}
	}
	return err
}

func (t *task) oldNode() *corev1.Node { return t.nodeOf(t.CycleNode) }

// newNode returns nil until exactly one Node claims the new instance.
func (t *task) newNode() *corev1.Node {
	if nodes := t.fleet()[cloud.InstanceID(t.NewInstance)]; len(nodes) == 1 {
		return t.nodes.Get(nodes[0].Name)
	}
	return nil
}

// advance takes the recorded step, and enters the next if this one is done.
func (t *task) advance(ctx context.Context) error {
	switch t.Step {
	case plan.Detaching:
		return within(t.BootTimeout, t.Since.Time, t.detach(ctx))
	case plan.Launching:
		return within(t.BootTimeout, t.Since.Time, t.awaitLaunch())
	case plan.Booting:
		return within(t.BootTimeout, t.Since.Time, t.awaitBoot(ctx))
	case plan.Checking:
		return within(t.BootTimeout+t.cyclingTimeout, t.Since.Time, t.awaitChecks(ctx))
	case plan.Terminated:
		return t.removeNode(ctx)
	}
	if t.CordonedAt == nil {
		return fatal{fmt.Errorf("the step %q is unknown", t.Step)}
	}
	return within(t.cyclingTimeout, t.CordonedAt.Time, t.retire(ctx))
}

func (t *task) detach(ctx context.Context) error {
	if err := t.protect(ctx, t.oldNode()); err != nil {
		return err
	}
	if record := t.heldBy(t.oldInstance); record != nil {
		t.Address = record.Name
	}
	group, err := t.group(t.NodeGroupName)
	if _, member := group.Members[t.oldInstance]; member {
		err = t.Cloud.Detach(ctx, t.NodeGroupName, t.oldInstance)
	}
	if err != nil {
		return err
	}
	return t.enter(plan.Launching)
}

func (t *task) awaitLaunch() error {
	group, err := t.group(t.NodeGroupName)
	if err != nil {
		return err
	}
	if !t.pair(group) {
		return fmt.Errorf("group %s has launched no replacement; see its activity history", group.Name)
	}
	return t.enter(plan.Booting)
}

func (t *task) pair(group cloud.Group) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := &t.request.Status
	id := plan.Newcomer(group, status.KnownInstances, t.Zone)
	if id != "" {
		t.NewInstance, t.NewNode, status.KnownInstances = string(id), "", append(status.KnownInstances, string(id))
	}
	return id != ""
}

func (t *task) awaitBoot(ctx context.Context) error {
	node := t.newNode()
	if err := t.protect(ctx, node); err != nil {
		return err
	}
	if err := t.inService(); err != nil {
		return err
	}
	if err := t.ready(node); err != nil {
		return err
	}
	t.NewNode = node.Name
	return t.enter(plan.Checking)
}

// inService fails for good once the replacement has left its group, and that can be no stale read.
func (t *task) inService() error {
	group, err := t.group(t.NodeGroupName)
	switch member, ok := group.Members[cloud.InstanceID(t.NewInstance)]; {
	case err != nil:
		return err
	case !ok && t.settled():
		return fatal{fmt.Errorf("its replacement %s has left the group", t.NewInstance)}
	case !member.InService:
		return fmt.Errorf("its replacement %s is not in service", t.NewInstance)
	default:
		return nil
	}
}

func (t *task) ready(node *corev1.Node) error {
	switch {
	case node == nil:
		return fmt.Errorf("its replacement %s has not registered as a Node", t.NewInstance)
	case !nodeutil.Ready(node):
		return fmt.Errorf("its replacement %s is not Ready", node.Name)
	case nodeutil.Leaving(node, t.LeavingTaints):
		return fmt.Errorf("its replacement %s is cordoned or about to go", node.Name)
	default:
		return nil
	}
}

func (t *task) awaitChecks(ctx context.Context) error {
	node := t.newNode()
	if err := t.ready(node); err != nil {
		return within(t.BootTimeout, t.Since.Time, cmp.Or(t.inService(), err))
	}
	for _, check := range t.checks.Health {
		if err := check.Run(ctx, node); err != nil {
			return within(check.WaitPeriod, t.Since.Time, fmt.Errorf("its replacement %s fails the health check %w", node.Name, err))
		}
	}
	t.CordonedAt = new(metav1.NowMicro())
	return t.enter(plan.Cordoning)
}

// confirm asks the API server, the cloud and the checks themselves, for the steps that cannot be taken back.
func (t *task) confirm(ctx context.Context) error {
	if _, err := t.group(t.NodeGroupName); err != nil {
		// An outage of the cloud's API is no fault of the replacement's.
		return err
	}
	return t.tolerate(t.healthy(ctx))
}

func (t *task) healthy(ctx context.Context) error {
	if err := t.inService(); err != nil {
		return err
	}
	cached := t.newNode()
	if cached == nil {
		return t.ready(nil)
	}
	if err := t.check(ctx, cached); err != nil {
		return err
	}
	node, err := t.nodes.Fetch(ctx, cached.Name)
	if err != nil {
		return err
	}
	return t.ready(node)
}

// tolerate lets a replacement be unhealthy for a moment, as it may be when its address changes.
func (t *task) tolerate(unhealthy error) error {
	if unhealthy == nil {
		t.UnhealthySince = nil
		return nil
	}
	t.UnhealthySince = cmp.Or(t.UnhealthySince, new(metav1.NowMicro()))
	return within(2*t.Settle, t.UnhealthySince.Time, unhealthy)
}

// retire takes the steps that wear the old node down. None is taken while the replacement is not Ready.
func (t *task) retire(ctx context.Context) error {
	if t.Step == plan.Terminating {
		return t.terminate(ctx)
	}
	if err := t.ready(t.newNode()); err != nil {
		return t.tolerate(err)
	}
	if t.Step != plan.Moving {
		t.UnhealthySince = nil
	}
	// Again at each step, because an uncordoned node would fill up behind the drain.
	node := t.oldNode()
	if err := t.cordon(ctx, node); err != nil {
		return err
	}
	switch {
	case node == nil:
		return t.enter(plan.Terminating)
	case t.Step == plan.Cordoning:
		return t.enter(plan.Notifying)
	case t.Step == plan.Notifying:
		return t.notify(ctx, node)
	case t.Step == plan.Waiting:
		return t.awaitPods(ctx)
	case t.Step == plan.Moving:
		return t.handOn(ctx)
	case t.Step == plan.Draining:
		return t.drain(ctx)
	default:
		return fatal{fmt.Errorf("the step %q is unknown", t.Step)}
	}
}

func (t *task) notify(ctx context.Context, node *corev1.Node) error {
	if int(t.ChecksPassed) >= len(t.checks.PreTermination) {
		return t.enter(plan.Waiting)
	}
	check := t.checks.PreTermination[t.ChecksPassed]
	if err := check.Run(ctx, node); err != nil {
		return within(check.WaitPeriod, t.Since.Time, fmt.Errorf("the pre-termination check %w", err))
	}
	t.ChecksPassed++
	return t.enter(plan.Notifying)
}

func (t *task) terminate(ctx context.Context) error {
	// After a lost reply the instance has ended, and is not terminated again.
	state, err := t.Cloud.State(ctx, t.oldInstance)
	if err != nil {
		return err
	}
	if state == cloud.InstanceEnded {
		return t.enter(plan.Terminated)
	}
	if err := t.confirm(ctx); err != nil {
		return err
	}
	if node := t.oldNode(); node != nil && (t.addressToHandOn() != nil || !node.Spec.Unschedulable) {
		return t.enter(plan.Waiting)
	}
	if err := t.Cloud.Terminate(ctx, t.oldInstance); err != nil {
		return err
	}
	return t.enter(plan.Terminated)
}

// removeNode does not wait for the cloud controller manager, or the Node would be uncordoned with the others.
func (t *task) removeNode(ctx context.Context) error {
	if node := t.oldNode(); node != nil {
		if err := t.deleteNode(ctx, node); err != nil {
			return err
		}
		if node.DeletionTimestamp == nil {
			return errors.New("its Node is being deleted")
		}
	}
	return t.enter(plan.Finished)
}
