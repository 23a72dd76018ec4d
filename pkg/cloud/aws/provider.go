package aws

import (
	"context"
	"strings"
	"time"

	"mooring.dev/mooring/pkg/cloud"
)

var timing = cloud.Timing{
	// EC2 silently replaces an Elastic IP that someone has attached to the instance since it was described.
	MaxInstanceAge: 2 * time.Second,
	// Twice the attachments that the rate limit lets through in that time.
	RefreshBatch:  20,
	DescribeBatch: maxFilterValues,
	// AWS refuses a signature that is older.
	LongestCallDelay: 15 * time.Minute,
	// Two calls, with a margin.
	UsualMove: 2 * time.Second,
}

// Provider describes AWS.
func Provider() cloud.Provider {
	return cloud.Provider{
		Name: "aws", DNSName: "route53",
		Recognise: func(providerID string) (map[string]string, bool) {
			return nil, strings.HasPrefix(providerID, providerIDScheme) || instanceIDPattern.MatchString(providerID)
		},
		NewAddresses: func(ctx context.Context, c cloud.Config) (cloud.Addresses, error) {
			return NewAddresses(ctx, c.Region, c.Caller)
		},
		NewDNS: func(ctx context.Context, c cloud.Config) (cloud.DNS, error) { return NewDNS(ctx, c.Region, c.Caller) },
		NewGroups: func(ctx context.Context, c cloud.Config) (cloud.Groups, error) {
			return NewGroups(ctx, c.Region, c.Caller)
		},
	}
}
