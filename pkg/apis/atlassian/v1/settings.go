package v1

// Groups names Auto Scaling groups. Both fields count.
type Groups struct {
	// NodeGroupName is the name of an Auto Scaling group.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	NodeGroupName string `json:"nodeGroupName"`
	// NodeGroupsList names further Auto Scaling groups.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=255
	NodeGroupsList []string `json:"nodeGroupsList,omitempty"`
}

// Settings say how nodes are replaced. A NodeGroup passes them on to its requests.
type Settings struct {
	// CycleSettings say how many nodes are worked on, and how they are emptied.
	CycleSettings CycleSettings `json:"cycleSettings"`
	// HealthChecks must pass on each replacement, and at the start on the old nodes.
	// +kubebuilder:validation:MaxItems=16
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`
	// PreTerminationChecks run in order on each old node, once it is cordoned.
	// +kubebuilder:validation:MaxItems=16
	PreTerminationChecks []PreTerminationCheck `json:"preTerminationChecks,omitempty"`
	// SkipInitialHealthChecks lets unhealthy nodes be replaced.
	SkipInitialHealthChecks bool `json:"skipInitialHealthChecks,omitempty"`
	// SkipPreTerminationChecks turns the preTerminationChecks off.
	SkipPreTerminationChecks bool `json:"skipPreTerminationChecks,omitempty"`
	// ValidationOptions relax what a request demands.
	// +optional
	ValidationOptions ValidationOptions `json:"validationOptions,omitzero"`
}

// Method is how a node is emptied.
//
// +kubebuilder:validation:Enum=Drain;Wait
type Method string

// The methods.
const (
	MethodDrain Method = "Drain"
	MethodWait  Method = "Wait"
)

// MoveAddress is when a node's address moves to its replacement.
//
// +kubebuilder:validation:Enum=BeforeDrain;AfterDrain
type MoveAddress string

// The times at which an address can move.
const (
	MoveBeforeDrain MoveAddress = "BeforeDrain"
	MoveAfterDrain  MoveAddress = "AfterDrain"
)

// Duration is a length of time such as 90s or 1h30m. It is kept as text, so that
// a malformed one, which cyclops's CRDs let through, spoils only its own object.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^([0-9]+([.][0-9]+)?(ms|s|m|h))+$`
type Duration string

// CycleSettings say how many nodes are worked on, and how they are emptied.
type CycleSettings struct {
	// Method Drain evicts the pods. Wait first waits for those annotated cyclops.atlassian.com/do-not-disrupt.
	Method Method `json:"method"`
	// Concurrency is how many nodes are replaced at once. With 0 or none, a new request takes one at a time, and a NodeGroup makes no request. Changing it to 0 in a running request begins no further node.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	Concurrency int64 `json:"concurrency,omitempty"`
	// LabelsToRemove are taken off each pod once its eviction is granted, to take it out of its Services.
	// +kubebuilder:validation:MaxItems=64
	LabelsToRemove []string `json:"labelsToRemove,omitempty"`
	// IgnorePodsLabels maps a label to values. Wait neither waits for nor evicts a pod that has one.
	IgnorePodsLabels map[string][]string `json:"ignorePodsLabels,omitempty"`
	// IgnoreNamespaces are namespaces whose pods the method Wait neither waits for nor evicts.
	IgnoreNamespaces []string `json:"ignoreNamespaces,omitempty"`
	// CyclingTimeout is how long a node may take from its cordon to its termination; 3h if absent.
	CyclingTimeout Duration `json:"cyclingTimeout,omitempty"`
	// MoveAddress is AfterDrain, the default, which lets the pods finish their calls on the address, or BeforeDrain.
	MoveAddress MoveAddress `json:"moveAddress,omitempty"`
	// SkipLifecycleHooks replaces nodes although their group has termination lifecycle hooks. Those do not run, because an instance leaves its group first.
	SkipLifecycleHooks bool `json:"skipLifecycleHooks,omitempty"`
	// DeleteUnhealthyPodsAfter deletes a pod that has been unready for this long, if its eviction is refused.
	DeleteUnhealthyPodsAfter Duration `json:"deleteUnhealthyPodsAfter,omitempty"`
}

// HealthCheck is an HTTP GET that must pass.
type HealthCheck struct {
	// Endpoint is a URL, in which {{ .NodeIP }} stands for the private IP that EC2 reports for the node.
	// +kubebuilder:validation:MaxLength=2048
	Endpoint string `json:"endpoint"`
	// WaitPeriod is how long it may take to pass; 5m if absent.
	WaitPeriod Duration `json:"waitPeriod,omitempty"`
	// ValidStatusCodes are the HTTP status codes that pass the check; 200 if absent.
	// +kubebuilder:validation:items:Minimum=-2147483648
	// +kubebuilder:validation:items:Maximum=2147483647
	ValidStatusCodes []int32 `json:"validStatusCodes,omitempty"`
	// RegexMatch must match in the first MiB of the body.
	// +kubebuilder:validation:MaxLength=2048
	RegexMatch string `json:"regexMatch,omitempty"`
	// TLS has the certificates for an https endpoint.
	// +optional
	TLS TLSConfig `json:"tls,omitzero"`
}

// PreTerminationCheck tells a node that it will go, and waits until it is ready to.
type PreTerminationCheck struct {
	// TriggerEndpoint gets an HTTP POST, at least once.
	// +kubebuilder:validation:MaxLength=2048
	TriggerEndpoint string `json:"triggerEndpoint"`
	// ValidStatusCodes are the HTTP status codes that mean the trigger was accepted; 200 if absent.
	// +kubebuilder:validation:items:Minimum=-2147483648
	// +kubebuilder:validation:items:Maximum=2147483647
	ValidStatusCodes []int32 `json:"validStatusCodes,omitempty"`
	// TLS has the certificates for an https triggerEndpoint.
	// +optional
	TLS TLSConfig `json:"tls,omitzero"`
	// HealthCheck must pass after the trigger.
	HealthCheck HealthCheck `json:"healthCheck"`
}

// TLSConfig names environment variables of Mooring's that hold PEM text.
type TLSConfig struct {
	// RootCA names the environment variable that has the authorities to trust, in place of the system's.
	RootCA string `json:"rootCA,omitempty"`
	// Certificate names the environment variable that has the client's certificate.
	Certificate string `json:"crt,omitempty"`
	// Key names the environment variable that has the client's key.
	Key string `json:"key,omitempty"`
}

// ValidationOptions relax what a request demands.
type ValidationOptions struct {
	// SkipMissingNamedNodes passes over a named node that is not in the groups, instead of failing.
	SkipMissingNamedNodes bool `json:"skipMissingNamedNodes,omitempty"`
}
