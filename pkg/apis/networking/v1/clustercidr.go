package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Finalizer keeps a deleted range until no Node depends on it.
const Finalizer = "networking.x-k8s.io/cluster-cidr-finalizer"

// ConditionReady says that a range can give out a block.
const ConditionReady = "Ready"

// ClusterCIDR is a range from which nodes get their pod CIDRs. Ranges may overlap.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=cc,categories=mooring
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=HostBits,type=integer,JSONPath=`.spec.perNodeHostBits`
// +kubebuilder:printcolumn:name=IPv4,type=string,JSONPath=`.spec.ipv4`
// +kubebuilder:printcolumn:name=IPv6,type=string,JSONPath=`.spec.ipv6`
// +kubebuilder:printcolumn:name=Used,type=integer,JSONPath=`.status.used`
// +kubebuilder:printcolumn:name=Total,type=integer,JSONPath=`.status.total`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterCIDR struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a ClusterCIDR's spec cannot be changed: create another, and delete this one"
	Spec ClusterCIDRSpec `json:"spec"`
	// +optional
	Status ClusterCIDRStatus `json:"status,omitzero"`
}

// ClusterCIDRSpec says which nodes get blocks of which size from where.
//
// +kubebuilder:validation:XValidation:rule="(has(self.ipv4) && size(self.ipv4) > 0) || (has(self.ipv6) && size(self.ipv6) > 0)",message="give ipv4, ipv6 or both"
// +kubebuilder:validation:XValidation:rule="!has(self.ipv4) || !isCIDR(self.ipv4) || cidr(self.ipv4).ip().family() != 4 || self.perNodeHostBits <= 32 - cidr(self.ipv4).prefixLength()",message="perNodeHostBits does not fit in ipv4: it counts a block's host bits, so 8 gives a /24"
// +kubebuilder:validation:XValidation:rule="!has(self.ipv6) || !isCIDR(self.ipv6) || self.perNodeHostBits <= 128 - cidr(self.ipv6).prefixLength()",message="perNodeHostBits does not fit in ipv6: it counts a block's host bits, so 8 gives a /120"
type ClusterCIDRSpec struct {
	// NodeSelector picks the nodes; its terms are ORed. Absent means every node.
	NodeSelector *corev1.NodeSelector `json:"nodeSelector,omitempty"`
	// PerNodeHostBits is the size of a node's block in each family: 8 gives a /24 and a /120.
	// +kubebuilder:validation:Minimum=4
	// +kubebuilder:validation:Maximum=128
	PerNodeHostBits int32 `json:"perNodeHostBits"`
	// IPv4 is a CIDR such as 10.244.0.0/16.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="size(self) == 0 || (isCIDR(self) && cidr(self).ip().family() == 4)",message="must be an IPv4 CIDR such as 10.244.0.0/16, with no spaces or leading zeros"
	IPv4 string `json:"ipv4,omitempty"`
	// IPv6 is a CIDR such as 2001:db8::/64.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="size(self) == 0 || (isCIDR(self) && cidr(self).ip().family() == 6)",message="must be an IPv6 CIDR such as 2001:db8::/64, with no spaces"
	IPv6 string `json:"ipv6,omitempty"`
}

// ClusterCIDRStatus describes the family that has the fewest free blocks.
type ClusterCIDRStatus struct {
	// Used counts the blocks that overlap a node's, from whichever range, or a Service range.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	Used int64 `json:"used"`
	// Total counts the blocks. Both counts stop at 2^53, the most that JSON keeps exact.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	Total int64 `json:"total"`
	// Conditions has Ready.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterCIDRList is a list of ranges.
//
// +kubebuilder:object:root=true
type ClusterCIDRList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterCIDR `json:"items"`
}
