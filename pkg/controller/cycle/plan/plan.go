// Package plan has the cycle controller's decisions, as pure functions.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

// maxAtOnce keeps a request's status within what etcd stores.
const maxAtOnce = 500

// The steps of a replacement, in order. Unless moveAddress is BeforeDrain, Draining also comes before Moving.
// A request's status stores these words.
const (
	Detaching   v1.Step = "Detaching"
	Launching   v1.Step = "Launching"
	Booting     v1.Step = "Booting"
	Checking    v1.Step = "Checking"
	Cordoning   v1.Step = "Cordoning"
	Notifying   v1.Step = "Notifying"
	Waiting     v1.Step = "Waiting"
	Moving      v1.Step = "Moving"
	Draining    v1.Step = "Draining"
	Terminating v1.Step = "Terminating"
	Terminated  v1.Step = "Terminated"
)

// The steps of a rollback (the phase Healing), in order.
const (
	Returning v1.Step = "Returning"
	Locating  v1.Step = "Locating"
	Attaching v1.Step = "Attaching"
	Emptying  v1.Step = "Emptying"
	Shrinking v1.Step = "Shrinking"
	Restoring v1.Step = "Restoring"
	Finished  v1.Step = "Finished"
)

var order = []v1.Step{Detaching, Launching, Booting, Checking, Cordoning, Notifying, Waiting, Moving, Draining, Terminating, Terminated}

// Phase returns the request's phase, which follows the replacement that is furthest behind.
func Phase(replacements []v1.Replacement) v1.Phase {
	least := len(order)
	for _, r := range replacements {
		least = min(least, slices.Index(order, r.Step))
	}
	switch {
	case len(replacements) == 0:
		return v1.PhaseInitialised
	case least < slices.Index(order, Cordoning):
		return v1.PhaseScalingUp
	case least < slices.Index(order, Waiting):
		return v1.PhaseCordoningNode
	default:
		return v1.PhaseWaitingTermination
	}
}

// Ahead returns a request that must finish before this one starts, or nil. Only one request at a time works
// on a group, so that two never pick the same node or claim each other's replacements.
func Ahead(request *v1.CycleNodeRequest, all []*v1.CycleNodeRequest) *v1.CycleNodeRequest {
	byAge := func(a, b *v1.CycleNodeRequest) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}
	groups := rotation.RequestGroups(request)
	for _, other := range slices.SortedFunc(slices.Values(all), byAge) {
		if other.UID != request.UID && !other.Status.Phase.Finished() && rotation.Overlap(groups, rotation.RequestGroups(other)) &&
			(Begun(other) || byAge(other, request) < 0) {
			return other
		}
	}
	return nil
}

// Begun reports whether a request has got past Pending.
func Begun(request *v1.CycleNodeRequest) bool {
	return request.Status.Phase != "" && request.Status.Phase != v1.PhasePending
}

// Select returns the nodes that a request is for, or why it is refused.
func Select(spec v1.CycleNodeRequestSpec, fleet rotation.Fleet, groups map[string]cloud.Group, pool func(name string) *v1alpha1.AddressPool) ([]rotation.Member, error) {
	members, err := fleet.Select(&spec.Selector, rotation.GroupNames(spec.Groups), groups)
	if err != nil {
		return nil, err
	}
	if len(spec.NodeNames) > 0 {
		if members, err = named(members, spec); err != nil {
			return nil, err
		}
	} else if len(members) == 0 {
		return nil, errors.New("the selector matches no node of the groups")
	}
	for _, member := range members {
		if nodes := fleet[member.ID]; len(nodes) > 1 {
			return nil, fmt.Errorf("the nodes %s and %s both claim to be instance %s", nodes[0].Name, nodes[1].Name, member.ID)
		}
		if groups[member.Group].Weighted {
			return nil, fmt.Errorf("group %s has weighted capacity, so Mooring cannot tell which new instances replace an old one", member.Group)
		}
		if err := cmp.Or(rotation.CheckGroup(groups[member.Group]), rotation.CheckPool(member.Node, pool)); err != nil {
			return nil, err
		}
	}
	return members, nil
}

func named(members []rotation.Member, spec v1.CycleNodeRequestSpec) ([]rotation.Member, error) {
	found := map[string]bool{}
	for _, name := range spec.NodeNames {
		found[strings.ToLower(strings.TrimSpace(name))] = false
	}
	members = slices.DeleteFunc(members, func(m rotation.Member) bool { _, ok := found[m.Node.Name]; return !ok })
	for _, member := range members {
		found[member.Node.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if !found[name] && !spec.ValidationOptions.SkipMissingNamedNodes {
			return nil, fmt.Errorf("there is no node %q among those of the groups that the selector matches", name)
		}
	}
	return members, nil
}

// Room returns how many more replacements may start now.
func Room(request *v1.CycleNodeRequest) int {
	limit := int(min(cmp.Or(request.Spec.CycleSettings.Concurrency, 1), maxAtOnce))
	return max(0, min(limit-len(request.Status.Replacements), len(request.Status.NodesAvailable)))
}

// Newcomer returns a member of the group that is not in known, or "". It prefers one in the given zone.
func Newcomer(group cloud.Group, known []string, zone string) (newcomer cloud.InstanceID) {
	seen := sets.New(known...)
	for _, id := range slices.Sorted(maps.Keys(group.Members)) {
		if seen.Has(string(id)) {
			continue
		}
		if group.Members[id].Zone == zone {
			return id
		}
		newcomer = cmp.Or(newcomer, id)
	}
	return newcomer
}
