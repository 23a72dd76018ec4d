package v1alpha1

// Labels and annotations on Nodes. A kubelet can write them too, so Mooring
// never takes them as proof of who holds an address.
const (
	// AddressLabel is the address that the node holds.
	AddressLabel = "mooring.dev/address"
	// PoolLabel is the pool which that address belongs to.
	PoolLabel = "mooring.dev/pool"
	// TagLabelPrefix precedes each key of a pool's tagsAsLabels.
	TagLabelPrefix = "tag.mooring.dev/"
	// TaintsAnnotation lists the taint keys that Mooring looks after on the node.
	TaintsAnnotation = "mooring.dev/taints"
	// GatewayLabel has the name of an egress gateway, on its pods and in its pool's pods.selector. It is also the key of the taint that they tolerate.
	GatewayLabel = "mooring.dev/gateway"
	// SilentTaint keeps pods off a node that Mooring knows to be down before Kubernetes does, under AddressFollowsPod.
	SilentTaint = "mooring.dev/silent"
)

const (
	// MoveToAnnotation on a PublicAddress asks once for a move to the named node.
	MoveToAnnotation = "mooring.dev/move-to"
	// ReplaceAnnotation with the value "true", beside MoveToAnnotation, lets the address take the place of the node's present one.
	ReplaceAnnotation = "mooring.dev/replace"
	// GiveAnnotation with the value "true" asks for the address to be detached and left for another cluster. Mooring removes it.
	GiveAnnotation = "mooring.dev/give"
	// ExpectAnnotation has the time at which another cluster gave the address up. For two minutes, Mooring lists the cloud every second until it has the address.
	ExpectAnnotation = "mooring.dev/expect"
	// ReverseNameAnnotation on a PublicAddress is the PTR name that Mooring has set. Its A record stays for as long as this does.
	ReverseNameAnnotation = "mooring.dev/reverse-name"
	// PodHostnameAnnotation on a pod is the name of its address, if its pool has dns.perAddress.reverse.
	PodHostnameAnnotation = "mooring.dev/hostname"
	// ConfirmReleaseAnnotation with the value "true" ends a hold: on an AddressPool for all its held
	// addresses, and on a PublicAddress for that address. Mooring removes it.
	ConfirmReleaseAnnotation = "mooring.dev/confirm-release"
	// PTRNameAnnotation on a PublicAddress is the reverse DNS name that it last had on a GCP
	// instance. Mooring writes it, and sets that name wherever it attaches the address.
	PTRNameAnnotation = "mooring.dev/ptr-name"
	// HolderAnnotationAnnotation on an AddressPool names an annotation that its
	// holders get, with their address as the value.
	HolderAnnotationAnnotation = "mooring.dev/holder-annotation"
	// PoolFinalizer keeps a deleted pool until its marks are off the nodes.
	PoolFinalizer = "mooring.dev/address-pool"
)

// Annotations on Services and Ingresses.
const (
	// HostnamesAnnotation is a comma list of the names to publish.
	HostnamesAnnotation = "mooring.dev/hostnames"
	// TTLAnnotation is their TTL in seconds.
	TTLAnnotation = "mooring.dev/ttl"
	// DNSZoneAnnotation chooses among the zones, also on an AddressPool: a comma list of IDs, "public" or "private".
	DNSZoneAnnotation = "mooring.dev/dns-zone"
	// DNSShareAnnotation is a comma list of the other namespaces that may have the object's names, and those under its wildcards.
	DNSShareAnnotation = "mooring.dev/dns-share"
)

// Condition types.
const (
	// ConditionReady says that a pool is valid, could be listed and has addresses.
	ConditionReady = "Ready"
	// ConditionNodesWaiting says that selected nodes lack an address, and why.
	ConditionNodesWaiting = "NodesWaiting"
	// ConditionFailoverPaused says that too many holders are not Ready to believe it.
	ConditionFailoverPaused = "FailoverPaused"
	// ConditionDegraded says that something keeps a pool's addresses from serving.
	ConditionDegraded = "Degraded"
	// ConditionReleaseHeld says that holders which the pool no longer selects keep their addresses
	// for now. On a PublicAddress, its transition time is when the hold began.
	ConditionReleaseHeld = "ReleaseHeld"
	// ConditionReserved says whether a pool has as many addresses as reserve.count asks for, and why not.
	ConditionReserved = "Reserved"

	// ConditionApproved says whether an address matches its pool's approved, if the pool has that.
	ConditionApproved = "Approved"
	// ConditionServing says whether an address is on a Ready node and, if its pool has pods, has a Ready one there.
	// On a pool, it says that some address serves, and that none is waited for.
	ConditionServing = "Serving"
	// ConditionReachable says whether an address's holder answers the leader's probes.
	ConditionReachable = "Reachable"
	// ConditionFailoverPending says since when an address's holder is silent or not Ready, and what Mooring waits for.
	ConditionFailoverPending = "FailoverPending"
	// ConditionLost says that something other than Mooring, or a move that failed for good, took the address off its holder, and that no node has had it since.
	ConditionLost = "Lost"
	// ConditionCutOff says that a node could not be given back its ephemeral IP, or this address.
	ConditionCutOff = "CutOff"
	// ConditionRecorded names the UID of the PublicAddress for which the status was written.
	ConditionRecorded = "Recorded"
	// ConditionAttached says whether an address is on its target, and why.
	ConditionAttached = "Attached"
	// ConditionRetiring says that an address no longer matches its pool.
	ConditionRetiring = "Retiring"
	// ConditionEvicted says that a pod has been evicted from the holder since that began to leave.
	ConditionEvicted = "Evicted"
	// ConditionMoveRefused says why the last requested move was not made.
	ConditionMoveRefused = "MoveRefused"
)

// The reasons of a Reserved condition that is false because the cloud has said no.
const (
	ReasonQuotaExceeded = "QuotaExceeded"
	ReasonRefused       = "Refused"
)
