package app

import (
	"strings"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// Options are the manager's settings. Each has a flag and a MOORING_* variable.
type Options struct {
	Controllers List `long:"controllers" env:"MOORING_CONTROLLERS" default:"address" description:"Controllers to run, as a comma list: NAME turns one on, -NAME turns it off, and * turns on all but reserve"`
	Workers     int  `long:"workers" env:"MOORING_WORKERS" default:"64" description:"Workers for each queue"`
	DryRun      Bool `long:"dry-run" env:"MOORING_DRY_RUN" optional:"yes" optional-value:"true" description:"Log what would be done; write nothing and take no lease"`

	HealthProbeAddress string `long:"health-probe-address" env:"MOORING_HEALTH_PROBE_ADDRESS" default:":8081" description:"Where to serve /healthz, /readyz and /metrics"`
	Profiling          Bool   `long:"profiling" env:"MOORING_PROFILING" optional:"yes" optional-value:"true" description:"Also serve /debug/pprof there"`
	Version            Bool   `long:"version" optional:"yes" optional-value:"true" description:"Print the version and exit"`

	Kubernetes     KubernetesOptions     `group:"Kubernetes"`
	Cloud          CloudOptions          `group:"Cloud"`
	Address        AddressOptions        `group:"The address controller"`
	PodCIDR        PodCIDROptions        `group:"The podcidr controller"`
	Label          LabelOptions          `group:"The label controller"`
	DNS            DNSOptions            `group:"The dns controller"`
	Drift          DriftOptions          `group:"The drift controller"`
	Cycle          CycleOptions          `group:"The cycle controller"`
	Notify         NotifyOptions         `group:"The notify controller"`
	LeaderElection LeaderElectionOptions `group:"Leader election"`
	Logging        LoggingOptions        `group:"Logging"`

	// Takeover is set by "mooring as TOOL". It has no flag.
	Takeover Takeover `no-flag:"yes"`
}

// Takeover is how Mooring stands in for another tool.
type Takeover struct {
	// Tool is that tool's name. If it is set, Mooring fits itself to the RBAC that it finds.
	Tool string
	// Address, if set, is a second place to serve probes and metrics. LivenessPath is a second name for /healthz.
	Address, LivenessPath string
}

// KubernetesOptions say how to reach the API server.
type KubernetesOptions struct {
	Kubeconfig string  `long:"kubeconfig" env:"MOORING_KUBECONFIG" description:"Path of a kubeconfig (default: KUBECONFIG, ~/.kube/config, then in-cluster)"`
	APIServer  string  `long:"apiserver" env:"MOORING_APISERVER" description:"URL of the API server, in place of the kubeconfig's"`
	QPS        float32 `long:"kube-api-qps" env:"MOORING_KUBE_API_QPS" default:"300" description:"Requests a second to the API server; negative for no limit"`
	Burst      int     `long:"kube-api-burst" env:"MOORING_KUBE_API_BURST" default:"500" description:"Burst of requests to the API server"`

	ClusterName string `long:"cluster-name" env:"MOORING_CLUSTER_NAME" description:"Marks the DNS records that this cluster owns (default: the UID of kube-system), and its notifications"`
}

// CloudOptions say which cloud to use, and how much. NewParser completes them from the list of clouds.
type CloudOptions struct {
	Name   Word    `long:"cloud" env:"MOORING_CLOUD"`
	Region Word    `long:"region" env:"MOORING_REGION" description:"Region of the addresses (default: the SDK's usual rules)"`
	QPS    float64 `long:"cloud-qps" env:"MOORING_CLOUD_QPS" description:"Calls a second for each action (default: the cloud's documented limit)"`
	Burst  int     `long:"cloud-burst" env:"MOORING_CLOUD_BURST" description:"Burst of calls for each action (default: the cloud's documented limit)"`

	SettleTime time.Duration `long:"cloud-settle-time" env:"MOORING_CLOUD_SETTLE_TIME" description:"How long a read of the cloud may lag behind a change, and an unanswered call may take to show (default: --resync-period)"`

	// Flags has the values of the flags that are for one cloud only, by name.
	Flags map[string]string `no-flag:"yes"`
}

// AddressOptions are the address controller's.
type AddressOptions struct {
	ResyncPeriod  time.Duration `long:"resync-period" env:"MOORING_RESYNC_PERIOD" default:"30s" description:"How often Mooring lists the cloud's addresses and compares them with its records"`
	LeavingTaints List          `long:"leaving-taints" env:"MOORING_LEAVING_TAINTS" description:"Taint keys that mark a node as leaving, as a comma list (default: those of Karpenter, the cluster autoscaler and the spot termination handlers)"`

	// Pool, if set, is kept in existence with these selectors. It has no flag.
	Pool *v1alpha1.AddressPool `no-flag:"yes"`
}

// PodCIDROptions are the podcidr controller's.
type PodCIDROptions struct {
	ServiceRanges Prefixes `long:"service-cluster-ip-range" env:"MOORING_SERVICE_CLUSTER_IP_RANGE" description:"Service ranges that no node may get, as a comma list; those of ServiceCIDR objects are added"`
}

// LabelOptions are the label controller's.
type LabelOptions struct {
	Dir string `long:"label-dir" env:"MOORING_LABEL_DIR" default:"labels" description:"Folder of rules; a file's path is the key of the label that it sets"`

	// Adopt takes over labels that another tool left. It has no flag.
	Adopt bool `no-flag:"yes"`
}

// DNSOptions are the dns controller's.
type DNSOptions struct {
	Provider     Word          `long:"dns-provider" env:"MOORING_DNS_PROVIDER"`
	Zones        List          `long:"dns-zone" env:"MOORING_DNS_ZONE" description:"Hosted zone ID or managed zone name; repeat it, or give a comma list"`
	ResyncPeriod time.Duration `long:"dns-resync-period" env:"MOORING_DNS_RESYNC_PERIOD" default:"5m" description:"How often each zone is listed, to repair changes made by hand"`
	Adopt        Bool          `long:"dns-adopt" env:"MOORING_DNS_ADOPT" optional:"yes" optional-value:"true" description:"Take over a name that has no owner and already has the wanted values"`

	// Estafette also serves that tool's annotations. It has no flag.
	Estafette bool `no-flag:"yes"`
}

// DriftOptions are the drift controller's.
type DriftOptions struct {
	Namespaces        List          `long:"drift-namespaces" env:"MOORING_DRIFT_NAMESPACES" default:"kube-system" description:"Namespaces in which an outdated pod of an OnDelete DaemonSet makes its node outdated, as a comma list"`
	CheckInterval     time.Duration `long:"drift-check-interval" env:"MOORING_DRIFT_CHECK_INTERVAL" default:"5m" description:"Time between checks for outdated nodes"`
	WaitInterval      time.Duration `long:"drift-wait-interval" env:"MOORING_DRIFT_WAIT_INTERVAL" default:"2m" description:"How long nodes must stay outdated before drift creates a request"`
	PrometheusAddress string        `long:"prometheus-address" env:"MOORING_PROMETHEUS_ADDRESS" description:"URL of a Prometheus that scrapes the cluster autoscaler; no request is made while that scales up"`
	ScrapeInterval    time.Duration `long:"prometheus-scrape-interval" env:"MOORING_PROMETHEUS_SCRAPE_INTERVAL" default:"40s" description:"The autoscaler counts as scaling up if its last scale-down pass is older than this"`
	NodeStartupTime   time.Duration `long:"node-startup-time" env:"MOORING_NODE_STARTUP_TIME" default:"2m" description:"How long to wait after the autoscaler has scaled up"`

	// FirstLookAfter delays the first check, and Once ends the process after it. They have no flags.
	FirstLookAfter time.Duration `no-flag:"yes"`
	Once           bool          `no-flag:"yes"`
}

// CycleOptions are the cycle controller's.
type CycleOptions struct {
	Namespace         Word          `long:"cycle-namespace" env:"MOORING_CYCLE_NAMESPACE" default:"kube-system" description:"Namespace in which drift makes its CycleNodeRequests"`
	RequestNamespaces List          `long:"cycle-request-namespaces" env:"MOORING_CYCLE_REQUEST_NAMESPACES" description:"Namespaces whose CycleNodeRequests are honoured, as a comma list (default: --cycle-namespace)"`
	BootTimeout       time.Duration `long:"cycle-boot-timeout" env:"MOORING_CYCLE_BOOT_TIMEOUT" default:"20m" description:"How long a replacement may take to be launched, and again to get Ready"`
}

func (o CycleOptions) requestNamespaces() []string {
	if len(o.RequestNamespaces) == 0 {
		return []string{string(o.Namespace)}
	}
	return o.RequestNamespaces.lower()
}

// NotifyOptions are the notify controller's.
type NotifyOptions struct {
	URL    string `long:"notify-url" env:"MOORING_NOTIFY_URL" default-mask:"-" description:"Webhook to post to; it is never logged, and is best given as the variable"`
	Format Word   `long:"notify-format" env:"MOORING_NOTIFY_FORMAT" default:"slack" description:"slack or json"`
}

// url drops what a file adds to a Secret's value.
func (o NotifyOptions) url() string { return strings.TrimSpace(strings.TrimPrefix(o.URL, "\uFEFF")) }

// LeaderElectionOptions set up the Lease.
type LeaderElectionOptions struct {
	Enabled       Bool          `long:"enable-leader-election" env:"MOORING_ENABLE_LEADER_ELECTION" default:"true" optional:"yes" optional-value:"true" description:"Work only while holding the lease"`
	LeaseDuration time.Duration `long:"leader-elect-lease-duration" env:"MOORING_LEADER_ELECT_LEASE_DURATION" default:"15s" description:"How long a standby waits for a silent leader"`
	RenewDeadline time.Duration `long:"leader-elect-renew-deadline" env:"MOORING_LEADER_ELECT_RENEW_DEADLINE" default:"10s" description:"How long a leader tries to renew before it exits"`
	RetryPeriod   time.Duration `long:"leader-elect-retry-period" env:"MOORING_LEADER_ELECT_RETRY_PERIOD" default:"2s" description:"Time between attempts to take or renew the lease"`
	ResourceLock  Word          `long:"leader-elect-resource-lock" env:"MOORING_LEADER_ELECT_RESOURCE_LOCK" default:"leases" description:"Kind of lock; only leases"`
	ResourceName  Word          `long:"leader-elect-resource-name" env:"MOORING_LEADER_ELECT_RESOURCE_NAME" default:"mooring" description:"Name of the Lease"`
	Namespace     Word          `long:"leader-elect-namespace" env:"MOORING_LEADER_ELECT_NAMESPACE" description:"Namespace of the Lease (default: the pod's own, or else the kubeconfig's)"`

	// Host, if set, begins this replica's identity in place of its host name. It has no flag.
	Host string `no-flag:"yes"`
}

// LoggingOptions are component-base's.
type LoggingOptions struct {
	Verbosity      uint32        `short:"v" long:"v" env:"MOORING_V" description:"Verbosity: 2 logs every change, 4 every cloud call"`
	VModule        string        `long:"vmodule" env:"MOORING_VMODULE" description:"Verbosity by file, as pattern=N,..."`
	Format         Word          `long:"logging-format" env:"MOORING_LOGGING_FORMAT" default:"text" description:"text or json"`
	FlushFrequency time.Duration `long:"log-flush-frequency" env:"MOORING_LOG_FLUSH_FREQUENCY" default:"5s" description:"Longest time between log flushes"`
}
