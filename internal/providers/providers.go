// Package providers picks the implementation of a cloud interface.
package providers

import (
	"context"
	"fmt"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/cloud/aws"
	"mooring.dev/mooring/pkg/cloud/gcp"
)

// Config names a cloud. Empty fields follow the SDK's usual rules.
type Config struct {
	Cloud, Region           string
	GCPProject, GCPEndpoint string
	Caller                  *cloud.Caller
}

// Addresses returns the cloud's reserved addresses.
func Addresses(ctx context.Context, config Config) (cloud.Addresses, error) {
	switch config.Cloud {
	case "aws":
		return aws.NewAddresses(ctx, config.Region, config.Caller)
	case "gcp":
		return gcp.NewAddresses(ctx, config.gcp(), config.Caller)
	default:
		return nil, fmt.Errorf("unknown cloud %q: use aws or gcp", config.Cloud)
	}
}

// DNS returns the named provider, route53 or clouddns; if that is empty, the cloud's own.
func DNS(ctx context.Context, provider string, config Config) (cloud.DNS, error) {
	if provider == "clouddns" || (provider == "" && config.Cloud == "gcp") {
		return gcp.NewDNS(ctx, config.gcp(), config.Caller)
	}
	if config.Cloud != "aws" {
		config.Region = ""
	}
	return aws.NewDNS(ctx, config.Region, config.Caller)
}

// Groups returns the cloud's scaling groups, which only AWS has here.
func Groups(ctx context.Context, config Config) (cloud.Groups, error) {
	return aws.NewGroups(ctx, config.Region, config.Caller)
}

func (c Config) gcp() gcp.Config {
	return gcp.Config{Project: c.GCPProject, Region: c.Region, Endpoint: c.GCPEndpoint}
}
