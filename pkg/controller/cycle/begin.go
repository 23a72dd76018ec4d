package cycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/internal/rotation"
	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/controller/cycle/internal/plan"
)

// accept writes a status before the finalizer. That fails under cyclops's own
// CRD, which could not hold the steps, and whose operator may be running.
func (t *turn) accept(ctx context.Context) error {
	t.request.Status = v1.CycleNodeRequestStatus{Phase: v1.PhasePending, Message: "accepted"}
	if err := t.save(ctx); kube.Gone(err) {
		t.Events.Event(t.stored, corev1.EventTypeWarning, "Ignored", "The cycle controller needs Mooring's CRD for CycleNodeRequests, which has a status subresource")
		return nil
	} else if err != nil {
		return err
	}
	_, err := kube.SetFinalizer(ctx, t.Mooring.AtlassianV1().CycleNodeRequests(t.request.Namespace), t.stored, v1.Finalizer, true)
	return err
}

// initialise chooses the nodes, once it is the request's turn.
func (t *turn) initialise(ctx context.Context) error {
	status := &t.request.Status
	if t.invalid != nil {
		return t.refuse(ctx, t.invalid)
	}
	if t.waitsForAnother() {
		return t.save(ctx)
	}
	groups, err := t.groups()
	if err != nil {
		status.Message = err.Error()
		return errors.Join(err, t.save(ctx))
	}
	members, err := plan.Select(t.request.Spec, t.fleet(), groups)
	if err == nil && !t.request.Spec.SkipInitialHealthChecks {
		err = t.checkAll(ctx, members)
	}
	if err != nil {
		return t.refuse(ctx, err)
	}

	if err := t.admission.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.admission.Release(1)
	if !t.waitsForAnother() {
		status.Phase, status.Message = v1.PhaseInitialised, fmt.Sprintf("nodes to replace: %d", len(members))
		for _, member := range members {
			status.NodesAvailable = append(status.NodesAvailable, v1.CycleNode{Name: member.Node.Name, ProviderID: member.Node.Spec.ProviderID, NodeGroupName: member.Group})
		}
	}
	return t.save(ctx)
}

func (t *turn) waitsForAnother() bool {
	other := plan.Ahead(t.request, t.requests.List())
	if other != nil {
		t.request.Status.Message = fmt.Sprintf("waiting for request %s, which is for the same group", klog.KObj(other))
	}
	return other != nil
}

// refuse ends a request that has changed nothing.
func (t *turn) refuse(ctx context.Context, why error) error {
	t.request.Status.Failure = why.Error()
	return t.finish(ctx, v1.PhaseFailed, why.Error())
}

func (t *turn) checkAll(ctx context.Context, members []rotation.Member) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(parallelism)
	for _, member := range members {
		running.Go(func() error {
			if err := t.check(ctx, member.Node); err != nil {
				return fmt.Errorf("%w; skipInitialHealthChecks replaces it all the same", err)
			}
			return nil
		})
	}
	return running.Wait()
}

// check runs every health check once.
func (t *turn) check(ctx context.Context, node *corev1.Node) error {
	if !nodeutil.Ready(node) {
		return fmt.Errorf("node %s is not Ready", node.Name)
	}
	for _, check := range t.checks.Health {
		if err := check.Run(ctx, node); err != nil {
			return fmt.Errorf("node %s fails its health check %w", node.Name, err)
		}
	}
	return nil
}

func (t *turn) rehearse(ctx context.Context) error {
	if plan.Begun(t.request) {
		return nil
	}
	groups, err := t.groups()
	if err != nil {
		return err
	}
	members, err := plan.Select(t.request.Spec, t.fleet(), groups)
	logger := klog.FromContext(ctx).WithValues("request", klog.KObj(t.request))
	if err = errors.Join(t.invalid, err); err != nil {
		logger.Info("Dry run: would refuse a request", "reason", err.Error())
		return nil
	}
	for _, member := range members {
		logger.Info("Dry run: would replace a node", "node", klog.KObj(member.Node))
	}
	return nil
}

// begin records further replacements as far as the concurrency and the windows
// allow. Its error says why it cannot, and wait when that may have changed.
func (t *turn) begin() (wait time.Duration, err error) {
	status := &t.request.Status
	if plan.Room(t.request) == 0 {
		return 0, nil
	}
	if other := plan.Ahead(t.request, t.requests.List()); other != nil && len(other.Status.Replacements) > 0 {
		// Only a former leader's late write, or an edit of the groups, lets two begin.
		return maxPoll, fmt.Errorf("waiting for request %s, which works on the same group", klog.KObj(other))
	}
	for plan.Room(t.request) > 0 {
		next := status.NodesAvailable[0]
		if wait, err := t.window(next.NodeGroupName); err != nil {
			return wait, err
		}
		group, err := t.group(next.NodeGroupName)
		if errors.Is(err, errNoGroup) {
			status.GroupMissingSince = cmp.Or(status.GroupMissingSince, new(metav1.NowMicro()))
			return maxPoll, within(t.BootTimeout, status.GroupMissingSince.Time, err)
		}
		if err != nil {
			return maxPoll, err
		}
		status.GroupMissingSince = nil
		id, _ := t.Cloud.ParseProviderID(next.ProviderID)
		member, stays := group.Members[id]
		if status.NodesAvailable = status.NodesAvailable[1:]; !stays || t.nodeOf(next) == nil {
			// Something else has taken it away in the meantime.
			continue
		}
		// While a replacement is awaited, any newcomer may be that one.
		if !slices.ContainsFunc(status.Replacements, func(r v1.Replacement) bool { return r.NodeGroupName == group.Name && r.NewInstance == "" }) {
			known := sets.New(status.KnownInstances...)
			for id := range group.Members {
				known.Insert(string(id))
			}
			status.KnownInstances = sets.List(known)
		}
		status.Replacements = append(status.Replacements, v1.Replacement{CycleNode: next, Zone: member.Zone, Step: plan.Detaching, Since: metav1.NowMicro()})
	}
	return 0, nil
}

// window fails unless each NodeGroup of the Auto Scaling group has a window open.
func (t *turn) window(group string) (wait time.Duration, err error) {
	now := time.Now()
	for _, nodeGroup := range t.nodeGroups.List() {
		if !slices.Contains(rotation.GroupNames(nodeGroup.Spec.Groups), group) {
			continue
		}
		opens, err := rotation.NextOpen(nodeGroup.Spec.Windows, now)
		if err != nil {
			return time.Hour, fmt.Errorf("NodeGroup %s: %w", nodeGroup.Name, err)
		}
		if opens.After(now) {
			return opens.Sub(now), fmt.Errorf("the next window of NodeGroup %s opens at %s", nodeGroup.Name, opens.Format(time.RFC3339))
		}
	}
	return 0, nil
}

// nodeOf returns nil if the Node is gone, or its name is another instance's now.
func (t *turn) nodeOf(recorded v1.CycleNode) *corev1.Node {
	if node := t.nodes.Get(recorded.Name); node != nil && node.Spec.ProviderID == recorded.ProviderID {
		return node
	}
	return nil
}
