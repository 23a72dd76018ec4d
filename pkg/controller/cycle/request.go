package cycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/checks"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/kube/lenient"
)

const (
	defaultCyclingTimeout = 3 * time.Hour
	// A waiting step is retried after a tenth of its age, within these bounds.
	minPoll, maxPoll = 100 * time.Millisecond, 2 * time.Second
	// parallelism is how many nodes one sync works on at a time.
	parallelism = 16
	// maxNodesInMessage is how many nodes a status message names.
	maxNodesInMessage = 3
)

// requestSync holds the state of one sync of one request.
type requestSync struct {
	*cycleController
	// stored is the request as the API server has it. request is the copy whose status this sync changes.
	stored, request *v1.CycleNodeRequest

	// startedAt is earlier than all of this sync's reads of the cloud.
	startedAt time.Time
	// These are computed at most once, when a step first needs them.
	groups       func() (map[string]cloud.Group, error)
	fleet        func() rotation.Fleet
	addressIndex func() addressIndex

	checks         checks.Set
	cyclingTimeout time.Duration
	// deleteUnhealthyAfter is zero if no pod is to be deleted.
	deleteUnhealthyAfter time.Duration
	// specErr is set if the request's spec is invalid.
	specErr error

	// mu guards the status's KnownInstances and Failure while steps run in parallel.
	mu sync.Mutex
}

func (c *cycleController) newRequestSync(ctx context.Context, request *v1.CycleNodeRequest) *requestSync {
	s := &requestSync{cycleController: c, stored: request, request: request.DeepCopy(), startedAt: time.Now()}
	s.groups = c.describeOnce(ctx, rotation.RequestGroups(request))
	s.fleet = sync.OnceValue(func() rotation.Fleet { return rotation.NewFleet(c.nodes.List(), c.Cloud.ParseProviderID) })
	s.addressIndex = sync.OnceValue(c.indexAddresses)
	var err error
	s.checks, s.specErr = checks.Compile(request.Spec.Settings)
	if s.cyclingTimeout, err = rotation.Duration(request.Spec.CycleSettings.CyclingTimeout, defaultCyclingTimeout); err != nil {
		s.specErr = fmt.Errorf("cyclingTimeout: %w", err)
	}
	if s.deleteUnhealthyAfter, err = rotation.Duration(request.Spec.CycleSettings.DeleteUnhealthyPodsAfter, 0); err != nil {
		s.specErr = fmt.Errorf("deleteUnhealthyPodsAfter: %w", err)
	}
	s.specErr = cmp.Or(lenient.Problem(request), s.specErr)
	return s
}

// advance runs one step for each node that is being replaced, starts on more nodes if it may, and saves the status.
func (s *requestSync) advance(ctx context.Context) error {
	status := &s.request.Status
	switch {
	case slices.ContainsFunc(status.Replacements, func(r v1.Replacement) bool { return kube.Predates(r.Since.Time, s.request) }):
		// The instances may be another cluster's. Going on would terminate them, and so would a rollback.
		status.Failure = "the request was restored from a backup in the middle of its work, so its instances are left as they are: see status.replacements"
		return s.finish(ctx, v1.PhaseFailed, status.Failure)
	case status.Phase == v1.PhaseHealing:
		return s.rollBack(ctx)
	case s.request.DeletionTimestamp != nil:
		return s.startRollback(ctx, "the request was deleted")
	case s.specErr != nil:
		return s.startRollback(ctx, s.specErr.Error())
	}
	reasons, failure := s.runSteps(ctx, status.Replacements, (*nodeSync).replace)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	status.NumNodesCycled += s.removeFinished()
	if failure != "" {
		return s.startRollback(ctx, failure)
	}
	started, retryAfter := s.startReplacements(ctx)
	if started.isFailed() {
		return s.startRollback(ctx, started.reason)
	} else if !started.isDone() {
		// First, since the message shows only a few.
		reasons = slices.Insert(reasons, 0, started.reason)
	}
	if len(status.Replacements)+len(status.NodesAvailable) == 0 {
		message, err := s.successMessage(ctx)
		if err == nil {
			return s.finish(ctx, v1.PhaseSuccessful, message)
		}
		reasons, retryAfter = []string{err.Error()}, maxPoll
	}
	status.Phase, status.Message = plan.Phase(status.Replacements), s.progressMessage(reasons)
	s.requeue(retryAfter)
	return s.saveStatus(ctx)
}

// removeFinished removes the finished replacements from the status, and returns their number.
func (s *requestSync) removeFinished() int32 {
	status := &s.request.Status
	before := len(status.Replacements)
	status.Replacements = slices.DeleteFunc(status.Replacements, func(r v1.Replacement) bool { return r.Step == plan.Finished })
	return int32(before - len(status.Replacements))
}

// progressMessage lists why nodes are waiting or, if none is, the step that each is at.
func (s *requestSync) progressMessage(reasons []string) string {
	if len(reasons) == 0 {
		for _, r := range s.request.Status.Replacements {
			reasons = append(reasons, r.Name+": "+strings.ToLower(string(r.Step)))
		}
	}
	return joinFirst(reasons)
}

// joinFirst joins the first few reasons, and counts the rest.
func joinFirst(reasons []string) string {
	if len(reasons) > maxNodesInMessage {
		reasons = append(reasons[:maxNodesInMessage], fmt.Sprintf("and %d more", len(reasons)-maxNodesInMessage))
	}
	return strings.Join(reasons, "; ")
}

// requeue schedules the next sync, no later than within unless that is zero.
// If this sync changes the status, the watch event triggers the next one sooner.
func (s *requestSync) requeue(within time.Duration) {
	for _, r := range s.request.Status.Replacements {
		longest := maxPoll
		if r.Step == plan.Attaching {
			// Each try is a write to the cloud, and no pod or address waits for it.
			longest = max(maxPoll, min(obstaclePoll, s.BootTimeout/4))
		}
		delay := min(max(time.Since(r.Since.Time)/10, minPoll), longest)
		within = min(cmp.Or(within, delay), delay)
	}
	s.queue.AddAfter(cache.MetaObjectToName(s.request), cmp.Or(within, minPoll))
}

// finish ends the request. It reverts the request's changes to Nodes first, so that a finished request leaves none behind.
func (s *requestSync) finish(ctx context.Context, phase v1.Phase, message string) error {
	for _, node := range s.nodes.List() {
		if err := s.revertNode(ctx, node, s.owns); err != nil {
			return err
		}
	}
	status := &s.request.Status
	status.Phase, status.Message, status.KnownInstances, status.NodesAvailable = phase, message, nil, nil
	return s.saveStatus(ctx)
}

func (s *requestSync) saveStatus(ctx context.Context) error {
	before, after := s.stored.Status, s.request.Status
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	saved, err := s.Mooring.AtlassianV1().CycleNodeRequests(s.request.Namespace).UpdateStatus(ctx, s.request, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	s.requests[saved.Namespace].Wrote(saved)
	s.stored, s.request = saved, saved.DeepCopy()
	replacedNodes.Add(float64(after.NumNodesCycled - before.NumNodesCycled))
	klog.FromContext(ctx).V(2).Info("A request went on", "request", klog.KObj(saved), "phase", after.Phase, "message", after.Message)
	switch after.Phase {
	case before.Phase:
	case v1.PhaseHealing, v1.PhaseFailed:
		s.Events.Event(saved, corev1.EventTypeWarning, string(after.Phase), after.Failure)
	case v1.PhaseSuccessful:
		s.Events.Event(saved, corev1.EventTypeNormal, string(after.Phase), after.Message)
	}
	return nil
}
