package gcp

import (
	"cmp"
	"context"
	"strings"
	"time"

	"mooring.dev/mooring/pkg/cloud"
)

const projectFlag, dnsProjectFlag, endpointFlag = "gcp-project", "dns-gcp-project", "gcp-endpoint"

var timing = cloud.Timing{
	// An access config is deleted by its name, which a newer one can have too.
	MaxInstanceAge: 2 * time.Second,
	// Each instance takes a call of its own, so reading ahead saves nothing.
	RefreshBatch:  1,
	DescribeBatch: 4 * parallelReads,
	// Google states no bound. This leaves a margin beyond the time for which an operation is followed.
	LongestCallDelay: longestOperation + 5*time.Minute,
	// Three operations, one after the other.
	UsualMove: 40 * time.Second,
}

// Provider describes GCP.
func Provider() cloud.Provider {
	return cloud.Provider{
		Name: "gcp", DNSName: "clouddns",
		Flags: []cloud.Flag{
			{Name: projectFlag, Description: "Project of the addresses (default: the SDK's usual rules)", IgnoreCase: true},
			{Name: dnsProjectFlag, Description: "Project of the Cloud DNS zones (default: that of the addresses)", IgnoreCase: true},
			{Name: endpointFlag, Description: "Base URL in place of Google's; for AWS set AWS_ENDPOINT_URL"},
		},
		Recognise: func(providerID string) (map[string]string, bool) {
			id, ok := strings.CutPrefix(providerID, "gce://")
			return map[string]string{projectFlag: parseVM(cloud.InstanceID(id)).project}, ok
		},
		NewAddresses: func(ctx context.Context, c cloud.Config) (cloud.Addresses, error) {
			return NewAddresses(ctx, configOf(c), c.Caller)
		},
		NewDNS: func(ctx context.Context, c cloud.Config) (cloud.DNS, error) {
			config := configOf(c)
			config.Project = cmp.Or(c.Flags[dnsProjectFlag], config.Project)
			return NewDNS(ctx, config, c.Caller)
		},
	}
}

func configOf(c cloud.Config) Config {
	return Config{Project: c.Flags[projectFlag], Region: c.Region, Endpoint: c.Flags[endpointFlag]}
}
