package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// NodeSelector is a Kubernetes LabelSelector, with bounds that let the API
// server validate it. An empty one is refused, unless the pool is stored with one: that selects every node.
//
// +kubebuilder:validation:XValidation:rule="(has(self.all) && self.all) || has(self.matchLabels) || (has(self.matchExpressions) && size(self.matchExpressions) > 0) || (oldSelf.hasValue() && !has(oldSelf.value().all) && !has(oldSelf.value().matchLabels) && (!has(oldSelf.value().matchExpressions) || size(oldSelf.value().matchExpressions) == 0))",optionalOldSelf=true,message="the selector is empty, perhaps because kubectl has dropped a blank matchLabels; for every node, write nodeSelector: {all: true}"
// +kubebuilder:validation:XValidation:rule="!has(self.all) || !self.all || (!has(self.matchLabels) && !has(self.matchExpressions))",message="all: true takes no matchLabels or matchExpressions"
type NodeSelector struct {
	// All selects every node.
	All bool `json:"all,omitempty"`
	// MatchLabels must all be on the node.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="matchLabels is empty, perhaps because a blank value dropped its key; for every node, write nodeSelector: {all: true}"
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="each key must be a label key, such as role or example.com/role"
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`
	// MatchExpressions must all hold.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// LabelRequirement relates one label to a set of values.
//
// +kubebuilder:validation:XValidation:rule="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",message="In and NotIn need values; Exists and DoesNotExist take none"
type LabelRequirement struct {
	// Key is the label's key.
	Key QualifiedName `json:"key"`
	// Operator relates the label to the values.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`
	// Values are for In and NotIn.
	// +kubebuilder:validation:MaxItems=5000
	// +listType=atomic
	Values []LabelValue `json:"values,omitempty"`
}

// QualifiedName is the key of a label or a taint.
//
// +kubebuilder:validation:MaxLength=317
// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
type QualifiedName string

// LabelValue is the value of a label.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// AsSelector compiles the selector.
func (s *NodeSelector) AsSelector() (labels.Selector, error) {
	plain := &metav1.LabelSelector{}
	for key, value := range s.MatchLabels {
		metav1.AddLabelToSelector(plain, key, string(value))
	}
	for _, e := range s.MatchExpressions {
		requirement := metav1.LabelSelectorRequirement{Key: string(e.Key), Operator: e.Operator}
		for _, value := range e.Values {
			requirement.Values = append(requirement.Values, string(value))
		}
		plain.MatchExpressions = append(plain.MatchExpressions, requirement)
	}
	return metav1.LabelSelectorAsSelector(plain)
}
