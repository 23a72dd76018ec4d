package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeGroup has the drift controller watch Auto Scaling groups for outdated nodes.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ng,categories=mooring
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Group,type=string,JSONPath=`.spec.nodeGroupName`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name=Outdated,type=integer,JSONPath=`.status.outdated`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="UpToDate")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NodeGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeGroupSpec `json:"spec"`
	// +optional
	Status NodeGroupStatus `json:"status,omitzero"`
}

// NodeGroupSpec says which nodes are watched, and how they are replaced.
type NodeGroupSpec struct {
	Groups `json:",inline"`
	// NodeSelector picks among the groups' nodes.
	NodeSelector metav1.LabelSelector `json:"nodeSelector"`
	// Priority orders NodeGroups: the lower goes first.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Priority int32 `json:"priority,omitempty"`
	// MaxFailedCycleNodeRequests is how many failed requests may exist before no more are made.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	MaxFailedCycleNodeRequests int64 `json:"maxFailedCycleNodeRequests,omitempty"`
	// Windows, if any, are the only times at which a node's replacement may begin. They apply to requests made by hand too.
	// +kubebuilder:validation:MaxItems=32
	Windows []Window `json:"windows,omitempty"`

	Settings `json:",inline"`
}

// Window is a recurring span of time.
type Window struct {
	// Schedule is when it opens, as five cron fields.
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule"`
	// Duration is how long it stays open.
	Duration Duration `json:"duration"`
	// TimeZone is a name such as Europe/Berlin; UTC if absent.
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// ConditionUpToDate says whether any node is outdated. If one is, its reason says what holds the replacement back.
const ConditionUpToDate = "UpToDate"

// NodeGroupStatus is the outcome of the last look.
type NodeGroupStatus struct {
	// Nodes counts the selected nodes in the groups.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Nodes int32 `json:"nodes"`
	// Outdated counts the nodes that need to be replaced.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Outdated int32 `json:"outdated"`
	// OutdatedNodes says why, for up to 100 of them.
	// +listType=atomic
	OutdatedNodes []OutdatedNode `json:"outdatedNodes,omitempty"`
	// ObservedGeneration is the generation that this status describes.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions has UpToDate.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// OutdatedNode says why a node is outdated.
type OutdatedNode struct {
	// Name is the name of the Node.
	Name string `json:"name"`
	// Reason names what differs, with both values.
	Reason string `json:"reason"`
}

// NodeGroupList is a list of NodeGroups.
//
// +kubebuilder:object:root=true
type NodeGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeGroup `json:"items"`
}
