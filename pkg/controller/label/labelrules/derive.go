package labelrules

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// OwnedAnnotation lists, by key, the labels on a Node that Mooring's rules set.
const OwnedAnnotation = "mooring.dev/derived-labels"

// value is that of every derived label.
const value = "true"

// Outcome is what the rules make of one node. Its lists are sorted.
type Outcome struct {
	// Node is the node as it should be. Only its labels and annotations are copies.
	Node *corev1.Node
	// Clashes are the keys whose rule matches, and which someone else has given another value.
	Clashes []string
}

// Owned returns the keys of the labels that Mooring set, sorted. A label whose value someone has changed no longer counts.
func Owned(node *corev1.Node) (keys []string) {
	listed := listedOn(node)
	for key, has := range node.Labels {
		if has == value && ((isProtected(key) && node.Labels[marker(key)] == markedDerived) || (!isProtected(key) && slices.Contains(listed, key))) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func listedOn(node *corev1.Node) []string {
	return strings.Split(node.Annotations[OwnedAnnotation], ",")
}

// Removed returns the keys of Mooring's labels that before has and after lacks.
func Removed(before, after *corev1.Node) []string {
	return slices.DeleteFunc(Owned(before), func(key string) bool { return after.Labels[key] == value })
}

// Derive applies all rules at once. With adopt, a label that is "true" where its rule matches becomes Mooring's.
// The labels in keep stay as they are.
func (r *Rules) Derive(node *corev1.Node, adopt bool, keep ...string) Outcome {
	next := *node
	next.Labels, next.Annotations = labels.Merge(node.Labels, nil), maps.Clone(node.Annotations)

	// Remove Mooring's labels first and derive them again, so that a label goes when its rule stops matching.
	var owned, clashes []string
	for _, key := range Owned(node) {
		if r.isBroken(key) || slices.Contains(keep, key) {
			owned = append(owned, key)
		} else {
			delete(next.Labels, key)
		}
	}
	for _, rule := range r.ordered {
		if !slices.ContainsFunc(rule.selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(next.Labels)) }) {
			continue
		}
		switch theirs, set := next.Labels[rule.key]; {
		// Formats 1 and 2 have no markers, so a listed label without one is Mooring's if its rule matches.
		case !set, theirs == value && (adopt || (node.Labels[marker(rule.key)] == "" && slices.Contains(listedOn(node), rule.key))):
			next.Labels[rule.key], owned = value, append(owned, rule.key)
		case theirs != value:
			clashes = append(clashes, rule.key)
		}
	}

	maps.DeleteFunc(next.Labels, func(key, _ string) bool { return strings.HasPrefix(key, markerPrefix) })
	for _, rule := range r.ordered {
		if isProtected(rule.key) && next.Labels[rule.key] == value {
			next.Labels[marker(rule.key)] = markedForeign
		}
	}
	for _, key := range owned {
		if isProtected(key) {
			next.Labels[marker(key)] = markedDerived
		}
	}
	slices.Sort(owned)
	slices.Sort(clashes)
	if delete(next.Annotations, OwnedAnnotation); len(owned) > 0 {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, OwnedAnnotation, strings.Join(slices.Compact(owned), ","))
	}
	return Outcome{Node: &next, Clashes: clashes}
}
