package v1alpha1

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// On the pods of a pool.
const (
	// PodAddressAnnotation is the pod's address. It is output: Mooring corrects it, and never believes it.
	PodAddressAnnotation = "mooring.dev/address"
	// PodAddressCondition is true while the pod's node holds the address that the pod was told.
	// Its message is that address. A pod may declare it as a readiness gate.
	PodAddressCondition = "mooring.dev/address"
)

// PoolPods names the workload that uses a pool's addresses.
type PoolPods struct {
	// Namespace is the namespace of the pods.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// Selector picks the pods; {all: true} is every pod in the namespace.
	Selector PodSelector `json:"selector"`
	// Binding says whether pods run where the addresses are, or addresses go where the pods are.
	// If it is not set, it is AddressFollowsPod, or PodFollowsAddress in a pool with taints.untilAssigned.
	Binding PodBinding `json:"binding,omitempty"`
}

// PodSelector is a Kubernetes LabelSelector, with bounds that let the API server validate it.
// An empty one is refused, unless the pool is stored with one: that selects every pod.
//
// +kubebuilder:validation:XValidation:rule="(has(self.all) && self.all) || has(self.matchLabels) || (has(self.matchExpressions) && size(self.matchExpressions) > 0) || (oldSelf.hasValue() && !has(oldSelf.value().all) && !has(oldSelf.value().matchLabels) && (!has(oldSelf.value().matchExpressions) || size(oldSelf.value().matchExpressions) == 0))",optionalOldSelf=true,message="the selector is empty, perhaps because kubectl has dropped a blank matchLabels; for every pod, write selector: {all: true}"
// +kubebuilder:validation:XValidation:rule="!has(self.all) || !self.all || (!has(self.matchLabels) && !has(self.matchExpressions))",message="all: true takes no matchLabels or matchExpressions"
type PodSelector struct {
	// All selects every pod in the namespace.
	All bool `json:"all,omitempty"`
	// MatchLabels must all be on the pod.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="matchLabels is empty, perhaps because a blank value dropped its key; for every pod, write selector: {all: true}"
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="each key must be a label key, such as app or example.com/app"
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`
	// MatchExpressions must all hold.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// AsSelector compiles the selector.
func (s *PodSelector) AsSelector() (labels.Selector, error) { return (*NodeSelector)(s).AsSelector() }

// PodBinding says how pods and addresses are kept together.
//
// +kubebuilder:validation:Enum=PodFollowsAddress;AddressFollowsPod
type PodBinding string

// The bindings.
const (
	// PodFollowsAddress gives addresses to nodes, and keeps the pods on those nodes.
	PodFollowsAddress PodBinding = "PodFollowsAddress"
	// AddressFollowsPod gives a node an address when a pod is bound to it.
	AddressFollowsPod PodBinding = "AddressFollowsPod"
)

// PodReference names one pod.
type PodReference struct {
	// Namespace is the namespace of the pod.
	Namespace string `json:"namespace"`
	// Name is the name of the pod.
	Name string `json:"name"`
	// UID tells the pod apart from a later one of the same name.
	UID types.UID `json:"uid"`
}

// Claimant is one ordinal of a StatefulSet.
type Claimant struct {
	// Namespace is the namespace of the StatefulSet.
	Namespace string `json:"namespace"`
	// StatefulSet is the name of the StatefulSet.
	StatefulSet string `json:"statefulSet"`
	// Ordinal is the number at the end of the pod's name.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Ordinal int32 `json:"ordinal"`
}
