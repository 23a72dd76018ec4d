package plan

import (
	"slices"
	"strings"

	"mooring.dev/mooring/pkg/cloud"
)

// dualStack is what Route 53's console puts before a load balancer's name.
const dualStack = "dualstack."

// keepAliases returns the sets for a claim on a name that has the existing ones. If those are all aliases, so is the
// result, with their types and their health setting. Otherwise it is what the claim asks for.
func keepAliases(claim Claim, existing []cloud.RecordSet) []cloud.RecordSet {
	plain := func(set cloud.RecordSet) bool { return set.Alias.Hostname == "" || set.Routed || set.Type == "CNAME" }
	if claim.Target.Hostname == "" || len(existing) == 0 || slices.ContainsFunc(existing, plain) {
		return claim.Sets
	}
	sets := byType(existing)
	for i, set := range sets {
		hostname, prefixed := strings.CutPrefix(set.Alias.Hostname, dualStack)
		if hostname == strings.TrimPrefix(claim.Target.Hostname, dualStack) {
			continue
		}
		if claim.Target.ZoneID == "" {
			return claim.Sets
		}
		sets[i].Alias.Hostname, sets[i].Alias.ZoneID = claim.Target.Hostname, claim.Target.ZoneID
		// The same zone means the same kind of load balancer, which then has that name too.
		if prefixed && set.Alias.ZoneID == claim.Target.ZoneID {
			sets[i].Alias.Hostname = dualStack + strings.TrimPrefix(claim.Target.Hostname, dualStack)
		}
	}
	return sets
}

// withIPv6Alias returns the claim's sets, with an AAAA alias beside a lone A alias if the load balancer has both families.
func withIPv6Alias(claim Claim) []cloud.RecordSet {
	if !claim.DualStack || len(claim.Sets) != 1 || claim.Sets[0].Type != "A" || claim.Sets[0].Alias.Hostname == "" {
		return claim.Sets
	}
	ipv6 := claim.Sets[0]
	ipv6.Type = "AAAA"
	return []cloud.RecordSet{claim.Sets[0], ipv6}
}
