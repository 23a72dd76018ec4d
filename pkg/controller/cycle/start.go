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

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/kube"
)

// obstaclePoll is how often a request checks whether a group or a pool still holds it up.
const obstaclePoll = 10 * time.Second

// accept writes a first status and then adds the finalizer. The status write fails under cyclops's own CRD,
// so Mooring leaves such a request alone: that CRD cannot store the steps, and cyclops's operator may be running.
func (s *requestSync) accept(ctx context.Context) error {
	s.request.Status = v1.CycleNodeRequestStatus{Phase: v1.PhasePending, Message: "accepted"}
	if err := s.saveStatus(ctx); kube.Gone(err) {
		s.Events.Event(s.stored, corev1.EventTypeWarning, "Ignored", "The cycle controller needs Mooring's CRD for CycleNodeRequests, which has a status subresource")
		return nil
	} else if err != nil {
		return err
	}
	_, err := kube.SetFinalizer(ctx, s.Mooring.AtlassianV1().CycleNodeRequests(s.request.Namespace), s.stored, v1.Finalizer, true)
	return err
}

// initialise chooses the nodes to replace, once no other request for the same group is ahead of this one.
func (s *requestSync) initialise(ctx context.Context) error {
	status := &s.request.Status
	if s.specErr != nil {
		return s.reject(ctx, s.specErr)
	}
	if why := rotation.WhyStopped(s.request); why != "" {
		status.Message = why
		return s.saveStatus(ctx)
	}
	if s.blockedByOtherRequest() {
		return s.saveStatus(ctx)
	}
	groups, err := s.groups()
	if err != nil {
		status.Message = err.Error()
		return errors.Join(err, s.saveStatus(ctx))
	}
	members, err := plan.Select(s.request.Spec, s.fleet(), groups, s.pools.Get)
	if err != nil {
		return s.reject(ctx, err)
	}
	if r, err := s.preflight(ctx, members, groups); err != nil {
		status.Message = err.Error()
		return errors.Join(err, s.saveStatus(ctx))
	} else if r.isFailed() {
		return s.reject(ctx, errors.New(r.reason))
	}
	if !s.request.Spec.SkipInitialHealthChecks {
		if err := s.checkInitialHealth(ctx, members); err != nil {
			return s.reject(ctx, err)
		}
	}

	if err := s.admission.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.admission.Release(1)
	if !s.blockedByOtherRequest() {
		status.Phase, status.Message = v1.PhaseInitialised, fmt.Sprintf("nodes to replace: %d", len(members))
		for _, member := range members {
			status.NodesAvailable = append(status.NodesAvailable, v1.CycleNode{Name: member.Node.Name, ProviderID: member.Node.Spec.ProviderID, NodeGroupName: member.Group})
		}
	}
	return s.saveStatus(ctx)
}

// blockedByOtherRequest reports whether another request must finish first. If so, it names that request in the message.
func (s *requestSync) blockedByOtherRequest() bool {
	other := plan.Ahead(s.request, s.requests.List())
	if other != nil {
		s.request.Status.Message = fmt.Sprintf("waiting for request %s, which is for the same group", klog.KObj(other))
	}
	return other != nil
}

// reject fails a request that has not changed anything yet, and so needs no rollback.
func (s *requestSync) reject(ctx context.Context, why error) error {
	s.request.Status.Failure = why.Error()
	return s.finish(ctx, v1.PhaseFailed, why.Error())
}

func (s *requestSync) checkInitialHealth(ctx context.Context, members []rotation.Member) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(parallelism)
	for _, member := range members {
		running.Go(func() error {
			if r := s.checkHealth(ctx, member.Node); !r.isDone() {
				return errors.New(r.reason + "; skipInitialHealthChecks replaces it all the same")
			}
			return nil
		})
	}
	return running.Wait()
}

func (s *requestSync) dryRun(ctx context.Context) error {
	if plan.Begun(s.request) {
		return nil
	}
	groups, err := s.groups()
	if err != nil {
		return err
	}
	members, err := plan.Select(s.request.Spec, s.fleet(), groups, s.pools.Get)
	if r, unknown := s.preflight(ctx, members, groups); unknown != nil {
		return unknown
	} else if r.isFailed() {
		err = errors.New(r.reason)
	}
	logger := klog.FromContext(ctx).WithValues("request", klog.KObj(s.request))
	if err = errors.Join(s.specErr, err); err != nil {
		logger.Info("Dry run: would refuse a request", "reason", err.Error())
		return nil
	}
	for _, member := range members {
		logger.Info("Dry run: would replace a node", "node", klog.KObj(member.Node))
	}
	return nil
}

// startReplacements adds nodes to status.replacements, as far as the concurrency and the maintenance windows allow.
// If it has to wait, retryAfter says when to try again.
func (s *requestSync) startReplacements(ctx context.Context) (r result, retryAfter time.Duration) {
	status := &s.request.Status
	if why := rotation.WhyStopped(s.request); why != "" && len(status.NodesAvailable) > 0 {
		// An edit of the request brings the next sync.
		return notYet(why), time.Hour
	}
	if plan.Room(s.request) == 0 {
		return done(), 0
	}
	if other := plan.Ahead(s.request, s.requests.List()); other != nil && len(other.Status.Replacements) > 0 {
		// Two requests can both have started after a late write by a former leader, or an edit of their groups.
		return notYet(fmt.Sprintf("waiting for request %s, which works on the same group", klog.KObj(other))), maxPoll
	}
	noRollout := sets.New[string]()
	for plan.Room(s.request) > 0 {
		next := status.NodesAvailable[0]
		if r, retryAfter := s.checkWindows(next.NodeGroupName); !r.isDone() {
			return r, retryAfter
		}
		group, err := s.group(next.NodeGroupName)
		if errors.Is(err, errNoGroup) {
			status.GroupMissingSince = cmp.Or(status.GroupMissingSince, new(metav1.NowMicro()))
			return notYet(err.Error()).withTimeout(s.BootTimeout, status.GroupMissingSince.Time), maxPoll
		}
		if err != nil {
			return notYet(err.Error()), maxPoll
		}
		status.GroupMissingSince = nil
		id, _ := s.Cloud.ParseProviderID(next.ProviderID)
		member, inGroup := group.Members[id]
		node := s.nodeOf(next)
		if !inGroup || node == nil {
			// Something else has removed the node since the request started.
			status.NodesAvailable = status.NodesAvailable[1:]
			continue
		}
		// Someone has done this since the request started, and may undo it.
		if err := cmp.Or(rotation.CheckGroup(group), rotation.CheckPool(node, s.pools.Get)); err != nil {
			return notYet("waiting: " + err.Error()), obstaclePoll
		}
		if !noRollout.Has(group.Name) {
			if r := s.checkRollout(ctx, group); !r.isDone() {
				return r, obstaclePoll
			}
			noRollout.Insert(group.Name)
		}
		status.NodesAvailable = status.NodesAvailable[1:]
		// Record the current members as known, unless a node is still waiting for its replacement: that may be among them.
		if !slices.ContainsFunc(status.Replacements, func(r v1.Replacement) bool { return r.NodeGroupName == group.Name && r.NewInstance == "" }) {
			known := sets.New(status.KnownInstances...)
			for id := range group.Members {
				known.Insert(string(id))
			}
			status.KnownInstances = sets.List(known)
		}
		status.Replacements = append(status.Replacements, v1.Replacement{CycleNode: next, Zone: member.Zone, Step: plan.Detaching, Since: metav1.NowMicro()})
	}
	return done(), 0
}

// checkWindows waits until every NodeGroup that names the Auto Scaling group has an open window.
func (s *requestSync) checkWindows(group string) (r result, retryAfter time.Duration) {
	now := time.Now()
	for _, nodeGroup := range s.nodeGroups.List() {
		if !slices.Contains(rotation.GroupNames(nodeGroup.Spec.Groups), group) {
			continue
		}
		opens, err := rotation.NextOpen(nodeGroup.Spec.Windows, now)
		if err != nil {
			return notYet(fmt.Sprintf("NodeGroup %s: %v", nodeGroup.Name, err)), time.Hour
		}
		if opens.After(now) {
			return notYet(fmt.Sprintf("the next window of NodeGroup %s opens at %s", nodeGroup.Name, opens.Format(time.RFC3339))), opens.Sub(now)
		}
	}
	return done(), 0
}

// nodeOf returns nil if the Node is gone, or if a Node of another instance now has its name.
func (s *requestSync) nodeOf(recorded v1.CycleNode) *corev1.Node {
	if node := s.nodes.Get(recorded.Name); node != nil && node.Spec.ProviderID == recorded.ProviderID {
		return node
	}
	return nil
}
