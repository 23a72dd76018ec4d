// Package plan decides which nodes are outdated, and what holds their replacement back.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/kube/lenient"
)

// The reasons of a NodeGroup's condition.
const (
	UpToDate        = "UpToDate"
	InvalidSpec     = "InvalidSpec"
	CloudError      = "CloudError"
	ConcurrencyZero = "ConcurrencyZero"
	InProgress      = "RequestInProgress"
	TooManyFailures = "TooManyFailures"
	OutsideWindow   = "OutsideWindow"
	LowerPriority   = "LowerPriorityFirst"
	ScalingUp       = "AutoscalerScalingUp"
	OtherRollout    = "OtherRolloutRunning"
	LaunchSuspended = "LaunchSuspended"
	GroupManaged    = "GroupManaged"
	OutsideGroup    = "NodeOutsideGroup"
	ImageUnknown    = "ImageUnknown"
	PoolPaused      = "PoolPaused"
	Confirming      = "Confirming"
	// Due is not reported as a condition. It tells the controller to create a request.
	Due = "Due"
)

// State is what one sync observed in the cluster and the cloud.
type State struct {
	Now        time.Time
	NodeGroups []*v1.NodeGroup
	Requests   []*v1.CycleNodeRequest
	Fleet      rotation.Fleet
	// Groups have their versions resolved. Errors has those that could not be read.
	Groups map[string]cloud.Group
	Errors map[string]error
	// Rollouts describes, by group, a replacement of its instances that the cloud itself is making.
	Rollouts map[string]string
	// Outsiders has, by NodeGroup, the selected nodes that are in no Auto Scaling group.
	Outsiders map[string][]string
	// Pool returns the AddressPool of a name, or nil.
	Pool func(name string) *v1alpha1.AddressPool
	// DaemonDrift is by node.
	DaemonDrift map[string][]string

	// OutdatedSince is since when every sync has found a NodeGroup outdated. A request is due once that has lasted for Wait.
	OutdatedSince map[types.UID]time.Time
	Wait          time.Duration
	// Autoscaler, if not empty, is why all groups must wait for the cluster autoscaler.
	Autoscaler string
}

// Finding is the result of checking one NodeGroup.
type Finding struct {
	*v1.NodeGroup
	Nodes           int
	Outdated        []v1.OutdatedNode
	Reason, Message string
	// RecheckAt, if set, is when the result will change just because time has passed.
	RecheckAt time.Time
}

// Make returns a finding for each NodeGroup, by rising priority.
func Make(state State) (findings []Finding) {
	groups := slices.SortedFunc(slices.Values(state.NodeGroups), func(a, b *v1.NodeGroup) int {
		return cmp.Or(cmp.Compare(a.Spec.Priority, b.Spec.Priority), cmp.Compare(a.Name, b.Name))
	})
	for _, group := range groups {
		f := Finding{NodeGroup: group}
		f.Reason, f.Message = state.evaluate(&f, findings)
		findings = append(findings, f)
	}
	return findings
}

func (s State) evaluate(f *Finding, earlier []Finding) (reason, message string) {
	if err := lenient.Problem(f.NodeGroup); err != nil {
		return InvalidSpec, err.Error()
	}
	names := rotation.GroupNames(f.Spec.Groups)
	for _, name := range names {
		if err := s.Errors[name]; err != nil {
			return CloudError, err.Error()
		}
	}
	members, err := s.Fleet.Select(&f.Spec.NodeSelector, names, s.Groups)
	if err != nil {
		return InvalidSpec, err.Error()
	}
	f.Nodes = len(members)
	for _, member := range members {
		reasons := s.DaemonDrift[member.Node.Name]
		if drift := launchDrift(s.Groups[member.Group], member.Launch); drift != "" {
			reasons = append([]string{drift}, reasons...)
		}
		if len(reasons) > 0 {
			f.Outdated = append(f.Outdated, v1.OutdatedNode{Name: member.Node.Name, Reason: strings.Join(reasons, "; ")})
		}
	}
	s.addDetached(f, names, members)
	opens, err := rotation.NextOpen(f.Spec.Windows, s.Now)
	unfinished, failed := s.requestsFor(names)
	switch {
	case err != nil:
		return InvalidSpec, err.Error()
	case len(unfinished) > 0:
		return InProgress, "request " + unfinished[0]
	case len(f.Outdated) == 0:
		return s.evaluateRest(f, names)
	case f.Spec.CycleSettings.Concurrency <= 0:
		return ConcurrencyZero, "cycleSettings.concurrency is 0, so no request is made"
	case int64(len(failed)) > f.Spec.MaxFailedCycleNodeRequests:
		return TooManyFailures, fmt.Sprintf("%d requests have failed, and %d may: read and delete %s", len(failed), f.Spec.MaxFailedCycleNodeRequests, failed[0])
	case opens.After(s.Now):
		f.RecheckAt = opens
		return OutsideWindow, "the next window opens at " + opens.Format(time.RFC3339)
	}
	if reason, message := s.obstacle(f, names, members); reason != "" {
		return reason, message
	}
	return s.evaluateOrder(f, earlier)
}

// evaluateRest is for a NodeGroup with nothing to request. It may still not be up to date.
func (s State) evaluateRest(f *Finding, names []string) (reason, message string) {
	for _, node := range s.Outsiders[f.Name] {
		f.Nodes, f.Outdated = f.Nodes+1, append(f.Outdated, v1.OutdatedNode{Name: node, Reason: "it is in no Auto Scaling group"})
	}
	if len(f.Outdated) > 0 {
		return OutsideGroup, fmt.Sprintf("node %s is in no Auto Scaling group, so no request can replace it; %s", f.Outdated[0].Name, rotation.OutsideGroupAdvice)
	}
	for _, name := range names {
		launches := s.Groups[name].Overrides
		if len(launches) == 0 {
			launches = []cloud.Launch{s.Groups[name].Launch}
		}
		if i := slices.IndexFunc(launches, cloud.Launch.ImageIsParameter); i >= 0 {
			return ImageUnknown, fmt.Sprintf("group %s launches %s, which can change with no new template version; nothing else is outdated", name, launches[i].Image)
		}
	}
	return UpToDate, "no node is outdated"
}

// obstacle returns why a request would be refused, or would get in the way of another rollout.
func (s State) obstacle(f *Finding, names []string, members []rotation.Member) (reason, message string) {
	for _, name := range names {
		if rollout := s.Rollouts[name]; rollout != "" {
			return OtherRollout, rollout
		}
	}
	outdated := sets.New[string]()
	for _, node := range f.Outdated {
		outdated.Insert(node.Name)
	}
	for _, member := range members {
		if !outdated.Has(member.Node.Name) {
			continue
		}
		if err := rotation.CheckGroup(s.Groups[member.Group]); err != nil && s.Groups[member.Group].Operator != "" {
			return GroupManaged, err.Error()
		} else if err != nil {
			return LaunchSuspended, err.Error()
		}
		if err := rotation.CheckPool(member.Node, s.Pool); err != nil {
			return PoolPaused, err.Error()
		}
	}
	return "", ""
}

// addDetached counts the nodes that a request has taken out of their group, and that still run.
func (s State) addDetached(f *Finding, names []string, members []rotation.Member) {
	for _, request := range s.Requests {
		for _, r := range request.Status.Replacements {
			if slices.Contains(names, r.NodeGroupName) && !slices.ContainsFunc(members, func(m rotation.Member) bool { return m.Node.Name == r.Name }) {
				f.Nodes, f.Outdated = f.Nodes+1, append(f.Outdated, v1.OutdatedNode{Name: r.Name, Reason: "it is being replaced"})
			}
		}
	}
}

// evaluateOrder decides whether an outdated group gets its request now,
// or waits for another group, the autoscaler or a confirmation.
func (s State) evaluateOrder(f *Finding, earlier []Finding) (reason, message string) {
	for _, other := range earlier {
		// A group that will never get a request as it is does not block the others.
		if other.Spec.Priority < f.Spec.Priority && !slices.Contains([]string{UpToDate, ImageUnknown, OutsideGroup, GroupManaged, InvalidSpec, ConcurrencyZero}, other.Reason) {
			return LowerPriority, "NodeGroup " + other.Name + " goes first"
		}
		if other.Reason == Due && rotation.Overlap(rotation.GroupNames(other.Spec.Groups), rotation.GroupNames(f.Spec.Groups)) {
			return InProgress, "NodeGroup " + other.Name + " has a request for the same Auto Scaling group"
		}
	}
	if s.Autoscaler != "" {
		return ScalingUp, s.Autoscaler
	}
	since, seen := s.OutdatedSince[f.UID]
	if f.RecheckAt = cmp.Or(since, s.Now).Add(s.Wait); !seen || f.RecheckAt.After(s.Now) {
		return Confirming, "a request is created if the next check finds outdated nodes too"
	}
	f.RecheckAt = time.Time{}
	return Due, ""
}

func (s State) requestsFor(names []string) (unfinished, failed []string) {
	for _, request := range s.Requests {
		if request.Status.Phase == v1.PhaseSuccessful || !rotation.Overlap(names, rotation.RequestGroups(request)) {
			continue
		}
		if name := request.Namespace + "/" + request.Name; request.Status.Phase == v1.PhaseFailed {
			failed = append(failed, name)
		} else if request.Spec.Paused {
			unfinished = append(unfinished, name+" is paused")
		} else {
			unfinished = append(unfinished, name+" is not finished")
		}
	}
	slices.Sort(unfinished)
	slices.Sort(failed)
	return unfinished, failed
}

const maxListed = 100

// Request returns the request that replaces the outdated nodes.
func (f Finding) Request(namespace string) *v1.CycleNodeRequest {
	var names, lines []string
	byReason := map[string][]string{}
	for _, node := range f.Outdated {
		names, byReason[node.Reason] = append(names, node.Name), append(byReason[node.Reason], node.Name)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		lines = append(lines, fmt.Sprintf("%.1000s: %.1000s", strings.Join(byReason[reason], ", "), reason))
	}
	return rotation.NewRequest(f.NodeGroup, "observer", namespace, strings.Join(lines[:min(len(lines), maxListed)], "\n"), names)
}

// NewStatus returns the NodeGroup's status. After a cloud error it keeps the previous counts.
func (f Finding) NewStatus(now time.Time) v1.NodeGroupStatus {
	status := *f.Status.DeepCopy()
	c := metav1.Condition{Type: v1.ConditionUpToDate, Status: metav1.ConditionFalse, Reason: f.Reason, Message: f.Message}
	switch f.Reason {
	case UpToDate:
		c.Status = metav1.ConditionTrue
	case CloudError, InvalidSpec, ImageUnknown:
		c.Status = metav1.ConditionUnknown
	}
	if f.Reason != CloudError {
		status.Nodes, status.Outdated, status.OutdatedNodes = int32(f.Nodes), int32(len(f.Outdated)), f.Outdated[:min(len(f.Outdated), maxListed)]
	}
	status.ObservedGeneration = f.Generation
	kube.SetCondition(&status.Conditions, c, now)
	return status
}
