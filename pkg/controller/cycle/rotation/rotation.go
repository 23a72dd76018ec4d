// Package rotation interprets NodeGroups and CycleNodeRequests. The drift controller,
// the cycle controller and the plugin all use it, so that they agree.
package rotation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
)

const maxGroupName = 255

// GroupNames returns the Auto Scaling groups' names, sorted. It skips names that are empty
// or too long, because one of those would fail the call that describes all the groups.
func GroupNames(groups v1.Groups) (names []string) {
	for _, name := range append([]string{groups.NodeGroupName}, groups.NodeGroupsList...) {
		if name = strings.TrimSpace(name); name != "" && len(name) <= maxGroupName {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Overlap reports whether two lists of names share one.
func Overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// RequestGroups are the groups that a request works on, even if its spec has changed since it began.
func RequestGroups(request *v1.CycleNodeRequest) []string {
	names := GroupNames(request.Spec.Groups)
	for _, node := range request.Status.NodesAvailable {
		names = append(names, node.NodeGroupName)
	}
	for _, r := range request.Status.Replacements {
		names = append(names, r.NodeGroupName)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Duration parses a positive duration. If text is empty, it returns absent.
func Duration(text v1.Duration, absent time.Duration) (time.Duration, error) {
	if text == "" {
		return absent, nil
	}
	d, err := time.ParseDuration(string(text))
	if err != nil || d <= 0 {
		return absent, fmt.Errorf("%q is not a positive duration such as 5m", text)
	}
	return d, nil
}

// NewRequest returns a request with a NodeGroup's settings, for the named nodes or else all of them.
func NewRequest(group *v1.NodeGroup, origin, namespace, reason string, nodeNames []string) *v1.CycleNodeRequest {
	spec := group.Spec.DeepCopy()
	return &v1.CycleNodeRequest{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: strings.TrimRight(fmt.Sprintf("%.56s", origin+"-"+group.Name), ".-") + "-", Namespace: namespace,
			Labels: map[string]string{"name": origin}, Annotations: map[string]string{"reason": reason},
		},
		Spec: v1.CycleNodeRequestSpec{Groups: spec.Groups, Selector: spec.NodeSelector, NodeNames: nodeNames, Settings: spec.Settings},
	}
}

// Fleet indexes Nodes by instance. An instance can have several, because each kubelet reports its own provider ID.
type Fleet map[cloud.InstanceID][]*corev1.Node

// NewFleet indexes the Nodes. It skips those whose provider ID does not belong to this cloud.
func NewFleet(nodes []*corev1.Node, parse func(providerID string) (cloud.InstanceID, error)) Fleet {
	fleet := Fleet{}
	for _, node := range nodes {
		if id, err := parse(node.Spec.ProviderID); err == nil {
			fleet[id] = append(fleet[id], node)
		}
	}
	return fleet
}

// Member is a Node in a group.
type Member struct {
	cloud.Member
	Node  *corev1.Node
	ID    cloud.InstanceID
	Group string
}

// Select returns the selected Nodes of the named groups, by name.
func (f Fleet) Select(selector *metav1.LabelSelector, names []string, groups map[string]cloud.Group) (members []Member, err error) {
	matches, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, fmt.Errorf("the selector is invalid: %w", err)
	}
	if len(names) == 0 {
		return nil, errors.New("nodeGroupName or nodeGroupsList must name an Auto Scaling group")
	}
	for _, name := range names {
		group, ok := groups[name]
		if !ok {
			return nil, fmt.Errorf("there is no Auto Scaling group %q in this region", name)
		}
		for id, member := range group.Members {
			for _, node := range f[id] {
				if matches.Matches(labels.Set(node.Labels)) {
					members = append(members, Member{member, node, id, name})
				}
			}
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Node.Name, b.Node.Name) })
	return members, nil
}
