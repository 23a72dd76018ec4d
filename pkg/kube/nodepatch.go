package kube

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// nodePatch is a merge patch of the fields that Mooring writes.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec   specPatch   `json:"spec,omitzero"`
	Status statusPatch `json:"status,omitzero"`
}

type specPatch struct {
	Taints        *[]corev1.Taint `json:"taints,omitempty"`
	Unschedulable *bool           `json:"unschedulable,omitempty"`
	PodCIDR       string          `json:"podCIDR,omitempty"`
	PodCIDRs      *[]string       `json:"podCIDRs,omitempty"`
}

type statusPatch struct {
	Addresses *[]corev1.NodeAddress `json:"addresses,omitempty"`
	Images    json.RawMessage       `json:"images,omitempty"`
}

func (p nodePatch) empty() bool {
	return len(p.Metadata.Labels)+len(p.Metadata.Annotations) == 0 && p.Spec == specPatch{}
}

func patchBetween(before, after *corev1.Node) (patch nodePatch) {
	patch.Metadata.Labels = mapPatch(before.Labels, after.Labels)
	patch.Metadata.Annotations = mapPatch(before.Annotations, after.Annotations)
	if !slices.EqualFunc(before.Spec.Taints, after.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }) {
		patch.Spec.Taints = &after.Spec.Taints
	}
	if before.Spec.Unschedulable != after.Spec.Unschedulable {
		patch.Spec.Unschedulable = &after.Spec.Unschedulable
	}
	if !slices.Equal(before.Spec.PodCIDRs, after.Spec.PodCIDRs) {
		patch.Spec.PodCIDR, patch.Spec.PodCIDRs = after.Spec.PodCIDR, &after.Spec.PodCIDRs
		// This changes nothing, since a write to a Node cannot touch its status. But
		// the API server then converts and compares less, by a tenth of its work.
		patch.Status.Images = json.RawMessage("null")
	}
	return patch
}

func mapPatch(before, after map[string]string) map[string]*string {
	if maps.Equal(before, after) {
		return nil
	}
	patch := map[string]*string{}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			patch[key] = &value
		}
	}
	return patch
}
