package compat

import (
	"cmp"

	"mooring.dev/mooring/pkg/app"
)

var nodeIPAMController = tool{
	name: "node-ipam-controller",
	// Use node-ipam-controller's lease, so that it and Mooring never allocate at the same time.
	defaults: map[string]string{"controllers": "podcidr", "leader-elect-resource-name": "node-ipam-controller", "health-probe-address": ""},
	variables: map[string]string{
		"apiserver":                   "IPAM_API_SERVER_URL",
		"kubeconfig":                  "IPAM_KUBECONFIG",
		"health-probe-address":        "IPAM_HEALTH_PROBE_ADDR",
		"enable-leader-election":      "IPAM_ENABLE_LEADER_ELECTION",
		"leader-elect-lease-duration": "IPAM_LEASE_DURATION",
		"leader-elect-renew-deadline": "IPAM_RENEW_DEADLINE",
		"leader-elect-retry-period":   "IPAM_LEADER_ELECT_RETRY_PERIOD",
		"leader-elect-namespace":      "IPAM_LEADER_ELECT_NAMESPACE",
		"leader-elect-resource-lock":  "IPAM_RESOURCE_LOCK_NAME",
		"leader-elect-resource-name":  "IPAM_RESOURCE_NAME",
	},
	flags: func() ownFlags { return &nodeIPAMFlags{} },
}

type nodeIPAMFlags struct {
	BindAddress string `long:"webserver-bind-address" env:"IPAM_WEBSERVER_BIND_ADDR" default:":8081" description:"Where to serve probes and metrics, unless --health-probe-address is set"`
	Identity    string `long:"leader-elect-id" env:"IPAM_LEADER_ELECT_ID" description:"How the lease names this replica, in place of its host name"`
}

func (f *nodeIPAMFlags) apply(o *app.Options) error {
	o.HealthProbeAddress = cmp.Or(o.HealthProbeAddress, f.BindAddress)
	o.LeaderElection.Host = f.Identity
	return nil
}
