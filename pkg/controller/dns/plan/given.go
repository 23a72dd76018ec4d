package plan

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
)

// Clusters that share a pool and a zone pass a name on with its addresses, so that the name is never without its record:
//
//   - The owner goes on listing the addresses that it has given away, and says so in the ownership record.
//   - The other cluster takes the name over once it holds one of the listed addresses, and the owner has none of them left.
//   - If the owner stops asking for such a name, it leaves the record for the other cluster, until the title lapses.

// The values of an ownership record's field "given".
const (
	someGiven = "some"
	allGiven  = "all"
)

// Holdings are the IPs of a cluster's pools.
type Holdings struct {
	// Attached are on the cluster's nodes, and Free are on nothing.
	Attached, Free sets.Set[netip.Addr]
	// SomeForeign is true if something outside the cluster uses one of the pools' addresses.
	SomeForeign bool
}

// listedAt returns the IPs of the name's A record.
func (p *planner) listedAt(name string) (ips []netip.Addr) {
	for _, set := range p.Records[name] {
		for _, value := range set.Values {
			if ip, err := netip.ParseAddr(value); err == nil && set.Type == "A" {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}

// inherits reports whether another cluster's name has come to this cluster along with its addresses.
func (p *planner) inherits(name string, current ownership, claims []Claim) bool {
	if !current.owner.isPool() || len(claims) == 0 || !claims[0].isPool() {
		return false
	}
	listed := p.listedAt(name)
	usedElsewhere := func(ip netip.Addr) bool { return !p.Holdings.Attached.Has(ip) && !p.Holdings.Free.Has(ip) }
	switch {
	case !slices.ContainsFunc(listed, p.Holdings.Attached.Has):
		return false
	case current.given == allGiven:
		return true
	case current.given == someGiven:
		// The owner may still have an address that is not listed, because it does not serve at the moment.
		return !p.Holdings.SomeForeign
	default:
		return !slices.ContainsFunc(listed, usedElsewhere)
	}
}

// isServedByOtherCluster reports whether another cluster's pool already lists all that the claim asks for.
func (p *planner) isServedByOtherCluster(claim Claim, current ownership) bool {
	listed := p.listedAt(claim.Hostname)
	isMissing := func(value string) bool { return !slices.Contains(listed, netip.MustParseAddr(value)) }
	return claim.isPool() && current.owner.isPool() && (claim.onlyGiven || !slices.ContainsFunc(claim.Sets[0].Values, isMissing))
}

// OwnerCluster takes the sets at a name's ownership record, and returns the cluster that they name, or "".
func OwnerCluster(sets []cloud.RecordSet) string {
	for _, set := range sets {
		if current, ok := parseOwnership(set); ok {
			return current.cluster
		}
	}
	return ""
}

// leaveForOtherCluster offers a name that its owner no longer asks for.
func (p *planner) leaveForOtherCluster(name string, current ownership) {
	if current.given == allGiven {
		return
	}
	next := p.nextOwnership(current, current.owner)
	next.types, next.given = current.types, allGiven
	p.Changes = append(p.Changes, Change{Owner: current.owner, Hostname: name, Remove: p.Records[OwnerPrefix+name], Add: []cloud.RecordSet{next.record(name)}})
}
