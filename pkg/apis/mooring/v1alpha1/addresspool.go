package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AddressPool gives the nodes that it selects static public IPv4 addresses
// which are reserved in the cloud.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=mooring
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Total,type=integer,JSONPath=`.status.total`
// +kubebuilder:printcolumn:name=Assigned,type=integer,JSONPath=`.status.assigned`
// +kubebuilder:printcolumn:name=Free,type=integer,JSONPath=`.status.free`
// +kubebuilder:printcolumn:name=Foreign,type=integer,JSONPath=`.status.foreign`
// +kubebuilder:printcolumn:name=Waiting,type=integer,JSONPath=`.status.waitingNodes`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Degraded,type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].status`
// +kubebuilder:printcolumn:name=Serving,type=integer,JSONPath=`.status.serving`
// +kubebuilder:printcolumn:name=Staged,type=integer,priority=1,JSONPath=`.status.staged`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="a pool's name is at most 63 characters, because it becomes a label value"
// +kubebuilder:validation:XValidation:rule="has(self.spec.approved) || !has(oldSelf.spec.approved) || !has(oldSelf.status) || !has(oldSelf.status.staged) || oldSelf.status.staged == 0",message="approved cannot be removed or left blank while addresses are staged, because they would be given out; first approve them, or take them out of the pool",fieldPath=".spec.approved"
type AddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AddressPoolSpec `json:"spec"`
	// +optional
	Status AddressPoolStatus `json:"status,omitzero"`
}

// AddressPoolSpec says which nodes get which addresses.
//
// +kubebuilder:validation:XValidation:rule="!has(self.pods) || !has(self.pods.binding) || self.pods.binding != 'PodFollowsAddress' || (has(self.taints) && has(self.taints.untilAssigned))",message="pods.binding PodFollowsAddress needs taints.untilAssigned, which keeps the pods on the holders"
// +kubebuilder:validation:XValidation:rule="!has(self.pods) || (has(self.pods.binding) ? self.pods.binding != 'AddressFollowsPod' : has(self.taints) && has(self.taints.untilAssigned)) || !has(self.taints) || (!has(self.taints.untilAssigned) && !has(self.taints.untilDecided))",message="pods.binding AddressFollowsPod, the default without taints.untilAssigned, takes no taints: a node gets an address only after a pod has come"
// +kubebuilder:validation:XValidation:rule="!has(self.pods) || (has(self.pods.binding) ? self.pods.binding != 'AddressFollowsPod' : has(self.taints) && has(self.taints.untilAssigned)) || self.handover in ['WhenEvicted', 'WhenGone']",message="pods.binding AddressFollowsPod, the default without taints.untilAssigned, takes no handover: the address stays until its pod has ended"
// +kubebuilder:validation:XValidation:rule="!has(self.pods) || has(self.pods.binding) || !has(oldSelf.pods) || (has(oldSelf.pods.binding) ? oldSelf.pods.binding == 'PodFollowsAddress' : has(oldSelf.taints) && has(oldSelf.taints.untilAssigned)) == (has(self.taints) && has(self.taints.untilAssigned))",message="adding or removing taints.untilAssigned would change the default of pods.binding; set pods.binding to say which binding you want"
// +kubebuilder:validation:XValidation:rule="!has(self.reserve) || (has(self.addressSelector.matchTags) && size(self.addressSelector.matchTags) > 0 && !has(self.addressSelector.addresses) && !has(self.addressSelector.cidrs))",message="reserve needs addressSelector.matchTags, with which it tags new addresses, and no addresses or cidrs"
// +kubebuilder:validation:XValidation:rule="!has(self.reserve) || !has(self.reserve.max) || !has(self.approved)",message="reserve.max cannot go with approved: it is for addresses that no partner lists"
// +kubebuilder:validation:XValidation:rule="!has(self.reserve) || !has(oldSelf.reserve) || !has(self.addressSelector.matchTags) || !has(oldSelf.addressSelector.matchTags) || self.addressSelector.matchTags == oldSelf.addressSelector.matchTags",message="addressSelector.matchTags cannot change while reserve is set, because a whole new set of addresses would be reserved; remove reserve first"
type AddressPoolSpec struct {
	// NodeSelector picks the nodes; {all: true} is every node.
	NodeSelector NodeSelector `json:"nodeSelector"`
	// AddressSelector picks the addresses.
	AddressSelector AddressSelector `json:"addressSelector"`
	// Approved picks those of the pool's addresses that may be given out; all, unless set.
	// The others are staged while they are free, and stay in service while they are on a node.
	Approved *AddressSelector `json:"approved,omitempty"`
	// Reserve has the reserve controller reserve addresses for the pool. Off unless set.
	Reserve *PoolReserve `json:"reserve,omitempty"`

	// Paused makes Mooring adopt and report, but change nothing in the cloud.
	Paused bool `json:"paused,omitempty"`
	// Taints keep pods off nodes that have no address yet.
	// +optional
	Taints Taints `json:"taints,omitzero"`
	// NodeStatus says whether Mooring writes the address into a node's status.addresses, or keeps the node's taints until it shows there, or neither.
	// +kubebuilder:default=Update
	NodeStatus NodeStatusPolicy `json:"nodeStatus,omitempty"`
	// Handover says when the address of a cordoned or leaving node moves to a Ready node that waits for one.
	// +kubebuilder:default=WhenEvicted
	Handover HandoverPolicy `json:"handover,omitempty"`
	// StandbyNodes is how many nodes may wait for a free address without a Warning, as the spares that a failover needs.
	// If it is not set, that is 1 with taints.untilAssigned, and otherwise 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	StandbyNodes *int32 `json:"standbyNodes,omitempty"`
	// Failover moves addresses off holders that are dead. It is on, unless disabled.
	// +optional
	Failover Failover `json:"failover,omitzero"`
	// ReleaseHold is how long a holder that the pool no longer selects keeps its address; 0s releases it at once.
	// If it is not set, the holder keeps it until someone confirms the release.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && (duration(self) == duration('0s') || duration(self) >= duration('1s'))",message="must be 0s, or a duration of at least 1s, such as 30m or 24h"
	ReleaseHold *metav1.Duration `json:"releaseHold,omitempty"`
	// Pods names the workload that uses the addresses. Off unless set.
	Pods *PoolPods `json:"pods,omitempty"`
	// Priority decides between pools that select the same node. The highest goes first, and then the first by name.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Priority int32 `json:"priority,omitempty"`
	// OrderByTag gives out the address with the lowest value of this tag first.
	// +kubebuilder:validation:MaxLength=128
	OrderByTag string `json:"orderByTag,omitempty"`
	// TagAffinity maps a tag to a node label. An address that has the tag goes
	// only to a node whose label has the same value.
	// +kubebuilder:validation:MaxProperties=16
	TagAffinity map[string]QualifiedName `json:"tagAffinity,omitempty"`
	// TagsAsLabels are copied to the holder as tag.mooring.dev/KEY.
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	// +listType=set
	TagsAsLabels []string `json:"tagsAsLabels,omitempty"`
	// DeletionPolicy says what deleting the pool does to its attachments.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// DNS has the dns controller publish the addresses of the holders that are Ready and not leaving.
	DNS *PoolDNS `json:"dns,omitempty"`
}

// Binding returns pods.binding or its default, and "" for a pool without pods.
func (s *AddressPoolSpec) Binding() PodBinding {
	switch {
	case s.Pods == nil:
		return ""
	case s.Pods.Binding != "":
		return s.Pods.Binding
	case s.Taints.UntilAssigned != "":
		return PodFollowsAddress
	default:
		return AddressFollowsPod
	}
}

// PerAddressName says how to name each address of a pool.
//
// +kubebuilder:validation:XValidation:rule="has(self.tag) ? (!has(self.pattern) || self.pattern.contains('{tag}')) : (has(self.pattern) && self.pattern.contains('{ip}') && !self.pattern.contains('{tag}'))",message="give a tag, a pattern with {ip}, or a tag and a pattern with {tag}"
type PerAddressName struct {
	// Tag is the AWS tag or GCP label whose value is the name, or replaces {tag} in the pattern.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Tag string `json:"tag,omitempty"`
	// Pattern is a name such as mail-{ip}.example.com, where {ip} is the address with hyphens: 203-0-113-7.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Pattern string `json:"pattern,omitempty"`
	// Reverse also makes the name the address's PTR, and tells it to the pool's pods. It needs the reverse policy in deploy/iam.
	Reverse bool `json:"reverse,omitempty"`
}

// PoolDNS says under which names a pool is published.
//
// +kubebuilder:validation:XValidation:rule="has(self.hostnames) || has(self.perAddress)",message="give hostnames or perAddress"
type PoolDNS struct {
	// Hostnames each get an A record that lists the addresses of the pool's Ready holders.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=1000
	Hostnames []string `json:"hostnames,omitempty"`
	// PerAddress gives each address a name of its own, whether a node holds it or not.
	PerAddress *PerAddressName `json:"perAddress,omitempty"`
	// TTLSeconds is how long resolvers may keep an answer.
	// +kubebuilder:default=60
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	TTLSeconds int32 `json:"ttlSeconds,omitempty"`
}

// AddressSelector picks reserved addresses. An address must have the tags, if any are given, and be in addresses or cidrs, if either is.
//
// +kubebuilder:validation:XValidation:rule="(has(self.matchTags) && size(self.matchTags) > 0) || (has(self.addresses) && size(self.addresses) > 0) || (has(self.cidrs) && size(self.cidrs) > 0)",message="an address selector must not be empty: give matchTags, addresses or cidrs"
type AddressSelector struct {
	// MatchTags are AWS tags or GCP labels, matched literally.
	// +kubebuilder:validation:MaxProperties=64
	MatchTags map[string]TagValue `json:"matchTags,omitempty"`
	// Addresses are IPv4 addresses.
	// +kubebuilder:validation:MaxItems=10000
	Addresses []IPv4 `json:"addresses,omitempty"`
	// CIDRs are IPv4 ranges.
	// +kubebuilder:validation:MaxItems=1000
	CIDRs []IPv4CIDR `json:"cidrs,omitempty"`
}

// IPv4CIDR is a range of addresses.
//
// +kubebuilder:validation:MaxLength=49
// +kubebuilder:validation:XValidation:rule="self.contains(':') || (isCIDR(self) && self == string(cidr(self).masked()))",messageExpression="'<' + self + '> must be a CIDR such as 203.0.113.0/28: the first address of the range, a slash and the prefix length'"
// +kubebuilder:validation:XValidation:rule="!self.contains(':')",message="IPv6 is not supported: pools hold IPv4 addresses only"
type IPv4CIDR string

// TagValue is the value of a tag.
//
// +kubebuilder:validation:MaxLength=256
type TagValue string

// IPv4 is an address in dotted decimal.
//
// +kubebuilder:validation:MaxLength=45
// +kubebuilder:validation:XValidation:rule="self.contains(':') || isIP(self)",messageExpression="'<' + self + '> must be an IPv4 address such as 203.0.113.7, with no spaces, prefix length or leading zeros'"
// +kubebuilder:validation:XValidation:rule="!self.contains(':')",message="IPv6 is not supported: pools hold IPv4 addresses only"
type IPv4 string

// Taints names the NoSchedule taints that follow a node's address.
//
// +kubebuilder:validation:XValidation:rule="!has(self.untilAssigned) || !has(self.untilDecided) || self.untilAssigned != self.untilDecided",message="untilAssigned and untilDecided must differ"
type Taints struct {
	// UntilAssigned is kept on each selected node that holds no address.
	UntilAssigned QualifiedName `json:"untilAssigned,omitempty"`
	// UntilDecided is a taint that nodes register with. It is lifted once the
	// node holds an address, or none is left for it.
	UntilDecided QualifiedName `json:"untilDecided,omitempty"`
}

// Failover says when a holder counts as dead, and yields its address.
type Failover struct {
	// Disabled turns failover off.
	Disabled bool `json:"disabled,omitempty"`
	// After is how long the leader must have seen a holder not Ready whose instance has not stopped; 5m unless set.
	// Setting it turns off the default heartbeatTimeout.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 60s or 5m"
	After *metav1.Duration `json:"after,omitempty"`
	// MaxConcurrent is how many failovers of the pool may be under way at once; all that are due, unless set.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
	// HeartbeatTimeout has a holder fail over before Kubernetes calls it not Ready: once its node Lease has not changed for this long,
	// and its machine has stopped answering Mooring's TCP probes. It is 12s, unless after is set. 0s turns it off.
	// Under 12s the probes are the only witness, so a firewall between Mooring's leader and a live holder moves that holder's address.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && (duration(self) == duration('0s') || duration(self) >= duration('3s'))",message="must be 0s, or a duration of at least 3s, such as 12s"
	HeartbeatTimeout *metav1.Duration `json:"heartbeatTimeout,omitempty"`
	// Force lets Mooring delete a StatefulSet's pod by force while the instance of its dead node still runs. Two pods of one name may then run
	// at once, though only one has the address. If it is not set, Mooring does so on two witnesses, for a pod whose volumes are all emptyDir,
	// configMap, secret, downwardAPI or projected. It matters only under AddressFollowsPod.
	Force *bool `json:"force,omitempty"`
}

// NodeStatusPolicy says how to deal with the lag of a Node's status.addresses.
//
// +kubebuilder:validation:Enum=Wait;Update;Ignore
type NodeStatusPolicy string

// The node status policies.
const (
	NodeStatusWait   NodeStatusPolicy = "Wait"
	NodeStatusUpdate NodeStatusPolicy = "Update"
	NodeStatusIgnore NodeStatusPolicy = "Ignore"
)

// HandoverPolicy says when a leaving holder yields its address.
//
// +kubebuilder:validation:Enum=WhenEvicted;WhenGone;WhenDrained;WhenLeaving
type HandoverPolicy string

// The handover policies.
const (
	HandoverWhenEvicted HandoverPolicy = "WhenEvicted"
	HandoverWhenGone    HandoverPolicy = "WhenGone"
	HandoverWhenDrained HandoverPolicy = "WhenDrained"
	HandoverWhenLeaving HandoverPolicy = "WhenLeaving"
)

// DeletionPolicy says what deleting a pool does to its attachments.
//
// +kubebuilder:validation:Enum=Retain;Detach
type DeletionPolicy string

// The deletion policies.
const (
	DeletionRetain DeletionPolicy = "Retain"
	DeletionDetach DeletionPolicy = "Detach"
)

// AddressPoolStatus sums up a pool's addresses and nodes.
type AddressPoolStatus struct {
	// Total counts the pool's addresses, including those on the move.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Total int32 `json:"total"`
	// Assigned counts the addresses that are on their nodes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Assigned int32 `json:"assigned"`
	// Serving counts the addresses that are on a Ready node and, if the pool has pods, have a Ready pod there.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Serving int32 `json:"serving"`
	// Staged counts the addresses that nothing uses, and that are not approved.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Staged int32 `json:"staged,omitempty"`
	// Free counts the addresses that nothing uses, and that may be given out.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Free int32 `json:"free"`
	// Foreign counts the addresses in use by something that Mooring did not record.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Foreign int32 `json:"foreign"`
	// WaitingNodes counts the selected nodes that lack an address and are not leaving, standby nodes included.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	WaitingNodes int32 `json:"waitingNodes"`
	// Shortfall counts those of them that wait for lack of a free address, standby nodes aside.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Shortfall int32 `json:"shortfall,omitempty"`
	// Waiting says why nodes wait for something other than a free address, and why a Node cannot be patched. It has up to 100 nodes for each reason.
	// +listType=atomic
	Waiting []WaitingNode `json:"waiting,omitempty"`
	// Queue has the nodes that only wait for a free address or for their turn, standby nodes included. It has up to 100 nodes for each reason.
	// +listType=atomic
	Queue []WaitingNode `json:"queue,omitempty"`
	// WaitingPods says why pods have no address under AddressFollowsPod. It has up to 100 pods for each reason.
	// +listType=atomic
	WaitingPods []WaitingPod `json:"waitingPods,omitempty"`
	// TaintKeys are the keys that Mooring may take off nodes for this pool:
	// those in the spec, and earlier ones that some node still carries.
	// +listType=set
	TaintKeys []string `json:"taintKeys,omitempty"`
	// Reservations are what the reserve controller counts towards reserve.count.
	// +listType=atomic
	Reservations []Reservation `json:"reservations,omitempty"`
	// ObservedGeneration is the generation that this status describes.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, Serving, Degraded, NodesWaiting, ReleaseHeld, FailoverPaused and Reserved.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// WaitingNode says why a selected node has no address.
type WaitingNode struct {
	// NodeName is the Node's name.
	NodeName string `json:"nodeName"`
	// Reason is the cause in one word, as in the Node's Event.
	Reason string `json:"reason"`
	// Message explains the cause.
	Message string `json:"message"`
}

// WaitingPod says why a pod has no address.
type WaitingPod struct {
	PodReference `json:",inline"`
	// Reason is the cause in one word, as in the pod's Event.
	Reason string `json:"reason"`
	// Message explains the cause.
	Message string `json:"message"`
}

// AddressPoolList is a list of pools.
//
// +kubebuilder:object:root=true
type AddressPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AddressPool `json:"items"`
}
