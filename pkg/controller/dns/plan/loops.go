package plan

import (
	"slices"
	"strings"

	"mooring.dev/mooring/pkg/cloud"
)

// longestChain is more CNAMEs than resolvers follow.
const longestChain = 16

// loops reports whether the claim is for a CNAME that would resolve through itself.
func (p *planner) loops(claim Claim) bool {
	sets := claim.Sets
	for range longestChain {
		i := slices.IndexFunc(sets, func(set cloud.RecordSet) bool { return set.Type == "CNAME" && len(set.Values) > 0 })
		if i < 0 {
			return false
		}
		name := p.answeringName(targetKey(sets[i].Values[0]), claim.Hostname)
		if name == claim.Hostname {
			return true
		}
		sets = p.Records[name]
	}
	return false
}

// answeringName returns the name whose records would answer for the target, once the claimed name exists.
// That is the target itself, or else the wildcard under its closest ancestor that exists.
func (p *planner) answeringName(target, claimed string) string {
	exists := func(name string) bool {
		if within(claimed, name) {
			return true
		}
		for other := range p.Records {
			if within(other, name) {
				return true
			}
		}
		return false
	}
	if !within(target, p.Zone.Name) || exists(target) {
		return target
	}
	_, ancestor, _ := strings.Cut(target, ".")
	for !exists(ancestor) {
		_, ancestor, _ = strings.Cut(ancestor, ".")
	}
	return "*." + ancestor
}
