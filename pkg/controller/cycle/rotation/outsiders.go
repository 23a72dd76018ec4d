package rotation

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"mooring.dev/mooring/pkg/cloud"
)

const karpenterLabel = "karpenter.sh/nodepool"

// Outsiders returns the selected nodes whose instances run in no group at all, by name. Nothing heals or replaces those.
//
// An empty selector leaves the choice to the groups, so there only a node that is known to have left them counts.
func (f Fleet) Outsiders(ctx context.Context, provider cloud.Groups, selector *metav1.LabelSelector, names []string, groups map[string]cloud.Group) (outsiders []string, err error) {
	matches, invalid := metav1.LabelSelectorAsSelector(selector)
	if invalid != nil {
		matches = labels.Nothing()
	}
	suspects := map[cloud.InstanceID]*corev1.Node{}
	for id, nodes := range f {
		node := nodes[0]
		member := slices.ContainsFunc(names, func(name string) bool { _, ok := groups[name].Members[id]; return ok })
		likely := slices.Contains(names, node.Annotations[OutsideGroup]) || (!matches.Empty() && node.Labels[karpenterLabel] == "")
		if !member && likely && matches.Matches(labels.Set(node.Labels)) {
			suspects[id] = node
		}
	}
	instances, err := provider.Instances(ctx, slices.Sorted(maps.Keys(suspects)))
	for id, instance := range instances {
		if instance.Exists() && instance.Group == "" && suspects[id] != nil {
			outsiders = append(outsiders, suspects[id].Name)
		}
	}
	slices.Sort(outsiders)
	return outsiders, err
}
