package cycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/rotation"
	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/internal/checks"
	"mooring.dev/mooring/pkg/controller/cycle/internal/plan"
)

const (
	defaultCyclingTimeout = 3 * time.Hour
	// A step that waits is polled at a tenth of its age, within these bounds.
	minPoll, maxPoll = 100 * time.Millisecond, 2 * time.Second
	// parallelism bounds the nodes that one sync has calls under way for.
	parallelism = 16
	// shownNodes is how many of them a message has.
	shownNodes = 3
)

// turn is one sync of one request.
type turn struct {
	*cycleController
	stored *v1.CycleNodeRequest
	// request is the copy whose status is being changed.
	request *v1.CycleNodeRequest

	// began is before any of the turn's reads of the cloud.
	began time.Time
	// groups and fleet are read at most once, and only if a step needs them.
	groups func() (map[string]cloud.Group, error)
	fleet  func() rotation.Fleet

	checks         checks.Set
	cyclingTimeout time.Duration
	// invalid is why the spec cannot be followed.
	invalid error

	// mu guards the status's KnownInstances and Failure while steps run side by side.
	mu sync.Mutex
}

func (c *cycleController) newTurn(ctx context.Context, request *v1.CycleNodeRequest) *turn {
	t := &turn{cycleController: c, stored: request, request: request.DeepCopy(), began: time.Now()}
	t.groups = c.describeOnce(ctx, rotation.RequestGroups(request))
	t.fleet = sync.OnceValue(func() rotation.Fleet { return rotation.NewFleet(c.nodes.List(), c.Cloud.ParseProviderID) })
	var err error
	t.checks, t.invalid = checks.Compile(request.Spec.Settings)
	if t.cyclingTimeout, err = rotation.Duration(request.Spec.CycleSettings.CyclingTimeout, defaultCyclingTimeout); err != nil {
		t.invalid = fmt.Errorf("cyclingTimeout: %w", err)
	}
	return t
}

// fatal ends a request. Any other error from a step is a reason to wait, until the step's time is up.
type fatal struct{ error }

// work takes one step for each node, and records what comes next.
func (t *turn) work(ctx context.Context) error {
	status := &t.request.Status
	switch {
	case status.Phase == v1.PhaseHealing:
		return t.heal(ctx)
	case t.request.DeletionTimestamp != nil:
		return t.fail(ctx, "the request was deleted")
	case t.invalid != nil:
		return t.fail(ctx, t.invalid.Error())
	}
	notes, failure := t.stepAll(ctx, status.Replacements, (*task).advance)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	t.dropFinished(true)
	if failure != nil {
		return t.fail(ctx, failure.Error())
	}
	wait, err := t.begin()
	if failure, ok := errors.AsType[fatal](err); ok {
		return t.fail(ctx, failure.Error())
	} else if err != nil {
		notes = append(notes, err.Error())
	}
	if len(status.Replacements)+len(status.NodesAvailable) == 0 {
		return t.finish(ctx, v1.PhaseSuccessful, fmt.Sprintf("nodes replaced: %d", status.NumNodesCycled))
	}
	status.Phase, status.Message = plan.Phase(status.Replacements), t.progress(notes)
	t.poll(wait)
	return t.save(ctx)
}

// stepAll returns why nodes wait, and the first failure.
func (t *turn) stepAll(ctx context.Context, replacements []v1.Replacement, step func(*task, context.Context) error) (notes []string, failure error) {
	var running errgroup.Group
	running.SetLimit(parallelism)
	notes = make([]string, len(replacements))
	for i := range replacements {
		running.Go(func() error {
			task := t.newTask(&replacements[i])
			err := step(task, ctx)
			if err == nil {
				return nil
			}
			notes[i] = fmt.Sprintf("%s: %v", task.Name, err)
			if _, ok := errors.AsType[fatal](err); ok {
				return errors.New(notes[i])
			}
			return nil
		})
	}
	failure = running.Wait()
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" }), failure
}

func (t *turn) dropFinished(count bool) {
	status := &t.request.Status
	before := len(status.Replacements)
	status.Replacements = slices.DeleteFunc(status.Replacements, func(r v1.Replacement) bool { return r.Step == plan.Finished })
	if count {
		status.NumNodesCycled += int32(before - len(status.Replacements))
	}
}

func (t *turn) progress(notes []string) string {
	if len(notes) == 0 {
		for _, r := range t.request.Status.Replacements {
			notes = append(notes, r.Name+": "+strings.ToLower(string(r.Step)))
		}
	}
	if len(notes) > shownNodes {
		notes = append(notes[:shownNodes], fmt.Sprintf("and %d more", len(notes)-shownNodes))
	}
	return strings.Join(notes, "; ")
}

// poll asks for the next sync. One that has written the status is followed at once, by way of the watch.
func (t *turn) poll(within time.Duration) {
	for _, r := range t.request.Status.Replacements {
		delay := min(max(time.Since(r.Since.Time)/10, minPoll), maxPoll)
		within = min(cmp.Or(within, delay), delay)
	}
	t.queue.AddAfter(cache.MetaObjectToName(t.request), cmp.Or(within, minPoll))
}

// finish takes the request's marks off the nodes first, so that a finished request has left nothing behind.
func (t *turn) finish(ctx context.Context, phase v1.Phase, message string) error {
	for _, node := range t.nodes.List() {
		if err := t.unmark(ctx, node, t.owns); err != nil {
			return err
		}
	}
	status := &t.request.Status
	status.Phase, status.Message, status.KnownInstances, status.NodesAvailable = phase, message, nil, nil
	return t.save(ctx)
}

func (t *turn) save(ctx context.Context) error {
	before, after := t.stored.Status, t.request.Status
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	saved, err := t.Mooring.AtlassianV1().CycleNodeRequests(t.request.Namespace).UpdateStatus(ctx, t.request, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	t.requests[saved.Namespace].Wrote(saved)
	t.stored, t.request = saved, saved.DeepCopy()
	replacedNodes.Add(float64(after.NumNodesCycled - before.NumNodesCycled))
	klog.FromContext(ctx).V(2).Info("A request went on", "request", klog.KObj(saved), "phase", after.Phase, "message", after.Message)
	switch after.Phase {
	case before.Phase:
	case v1.PhaseHealing, v1.PhaseFailed:
		t.Events.Event(saved, corev1.EventTypeWarning, string(after.Phase), after.Failure)
	case v1.PhaseSuccessful:
		t.Events.Event(saved, corev1.EventTypeNormal, string(after.Phase), after.Message)
	}
	return nil
}
