package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CycleNodeRequest asks once for nodes to be replaced.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=cnr,categories=mooring
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Group,type=string,JSONPath=`.spec.nodeGroupName`
// +kubebuilder:printcolumn:name=Method,type=string,JSONPath=`.spec.cycleSettings.method`
// +kubebuilder:printcolumn:name=Cycled,type=integer,JSONPath=`.status.numNodesCycled`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.message`
type CycleNodeRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// ClusterName is accepted for cyclops's sake, and means nothing.
	ClusterName string `json:"clusterName,omitempty"`

	Spec CycleNodeRequestSpec `json:"spec"`
	// +optional
	Status CycleNodeRequestStatus `json:"status,omitzero"`
}

// CycleNodeRequestSpec says which nodes to replace, and how.
type CycleNodeRequestSpec struct {
	Groups `json:",inline"`
	// Selector picks among the groups' nodes.
	Selector metav1.LabelSelector `json:"selector"`
	// NodeNames, if set, limits the request to these nodes.
	// +kubebuilder:validation:MaxItems=5000
	NodeNames []string `json:"nodeNames,omitempty"`
	// Paused begins no further node. Those under way finish.
	Paused bool `json:"paused,omitempty"`

	Settings `json:",inline"`
}

// Finalizer keeps a request until what it has begun is finished or undone.
const Finalizer = "mooring.dev/cycle"

// Phase is where a request is.
type Phase string

// The phases of a request. With several nodes at once, it has that of the one furthest behind.
const (
	PhasePending            Phase = "Pending"
	PhaseInitialised        Phase = "Initialised"
	PhaseScalingUp          Phase = "ScalingUp"
	PhaseCordoningNode      Phase = "CordoningNode"
	PhaseWaitingTermination Phase = "WaitingTermination"
	PhaseSuccessful         Phase = "Successful"
	PhaseHealing            Phase = "Healing"
	PhaseFailed             Phase = "Failed"
)

// Finished reports whether nothing more will happen.
func (p Phase) Finished() bool { return p == PhaseSuccessful || p == PhaseFailed }

// CycleNodeRequestStatus has each step before it is taken.
type CycleNodeRequestStatus struct {
	// Phase is Pending, Initialised, ScalingUp, CordoningNode, WaitingTermination, Successful, Healing or Failed.
	Phase Phase `json:"phase,omitempty"`
	// Message says what is going on, or what went wrong.
	Message string `json:"message,omitempty"`
	// NumNodesCycled counts the nodes that are replaced.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	NumNodesCycled int32 `json:"numNodesCycled"`
	// NodesAvailable are the nodes whose replacement has not begun.
	// +listType=atomic
	NodesAvailable []CycleNode `json:"nodesAvailable,omitempty"`
	// Replacements are the nodes that are being replaced now.
	// +listType=atomic
	Replacements []Replacement `json:"replacements,omitempty"`
	// KnownInstances are the instances that cannot be a new replacement: they were there before, or already replace a node.
	// +listType=atomic
	KnownInstances []string `json:"knownInstances,omitempty"`
	// GroupMissingSince is set while the next node's group is not listed.
	GroupMissingSince *metav1.MicroTime `json:"groupMissingSince,omitempty"`
	// Failure is why the request is Healing or Failed, and what could not be undone.
	Failure string `json:"failure,omitempty"`
}

// CycleNode is a node to be replaced.
type CycleNode struct {
	// Name is the name of the Node.
	Name string `json:"name"`
	// ProviderID tells it from a later Node of that name.
	ProviderID string `json:"providerId"`
	// NodeGroupName is its Auto Scaling group.
	NodeGroupName string `json:"nodeGroupName"`
}

// Step is what is being done for one node.
type Step string

// Replacement is the progress of one node.
type Replacement struct {
	CycleNode `json:",inline"`
	// Step is what is being done.
	Step Step `json:"step"`
	// Since is when the step began.
	Since metav1.MicroTime `json:"since"`
	// Zone is the zone of the old instance.
	Zone string `json:"zone,omitempty"`
	// NewInstance is the ID of the instance that replaces it.
	NewInstance string `json:"newInstance,omitempty"`
	// NewNode is the name of the new instance's Node.
	NewNode string `json:"newNode,omitempty"`
	// CordonedAt starts the cycling timeout.
	CordonedAt *metav1.MicroTime `json:"cordonedAt,omitempty"`
	// UnhealthySince is set while a replacement that has passed its checks fails them.
	UnhealthySince *metav1.MicroTime `json:"unhealthySince,omitempty"`
	// ChecksPassed counts the pre-termination checks that are done.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	ChecksPassed int32 `json:"checksPassed,omitempty"`
	// Address is the pool address that is handed on.
	Address string `json:"address,omitempty"`
	// MovesAsked counts the step's requests for a move.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	MovesAsked int32 `json:"movesAsked,omitempty"`
	// DesiredCapacity is what healing is bringing the group back to.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	DesiredCapacity *int32 `json:"desiredCapacity,omitempty"`
	// MaxSize is the group's original maximum size, while healing has raised it.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	MaxSize *int32 `json:"maxSize,omitempty"`
}

// CycleNodeRequestList is a list of requests.
//
// +kubebuilder:object:root=true
type CycleNodeRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CycleNodeRequest `json:"items"`
}
