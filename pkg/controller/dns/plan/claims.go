package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

const (
	defaultTTL = 300
	maxTTL     = 1<<31 - 1
)

// The reasons of Problems, as Events have them.
const (
	ReasonInvalid    = "InvalidHostname"
	ReasonBadSetting = "InvalidDNSSetting"
	ReasonNoZone     = "NoDNSZone"
	ReasonTaken      = "HostnameTaken"
	ReasonRefused    = "DNSRecordRefused"
)

// Source is what one object asks for, not yet validated.
type Source struct {
	Owner
	Created time.Time
	// Hostnames, Zones and Share are comma lists. All but Hostnames may be empty.
	Hostnames, TTL, Zones, Share string
	// AnyTTL accepts the TTL that a record has, unless TTL is set.
	AnyTTL bool
	// KeepOnly keeps the object's existing records, creates none, and reports no problems.
	KeepOnly bool

	// IPs are used if there are any, and otherwise the hostname in Target.
	IPs    []netip.Addr
	Target string
	// Given are IPs that the pool has given to another cluster. They are listed beside IPs, in a record that the pool has anyway.
	Given []netip.Addr
	// KeepsSome is true if the name is also for an address that the pool has not given away, whether that serves now or not.
	KeepsSome bool
	// DualStack is true if Target has IPv6 addresses too.
	DualStack bool
	// OwnTargets are all the IPs and hostnames that the object's records may point to. It is nil if they are not known.
	OwnTargets []string
}

// Want is what a claim asks for.
type Want int

// The kinds of claim. Each asks for the title to its name.
const (
	// Publish asks for the claim's Sets.
	Publish Want = iota
	// Reserve is from an object that has no address. Its records stay until they are stale.
	Reserve
	// Keep is like Reserve, for a name that bad input may have meant.
	Keep
	// Elsewhere asks for no records, since the name is published in another zone. Others could otherwise shadow it from this one.
	Elsewhere
)

// Claim is one object's request for one name in one zone.
type Claim struct {
	Owner
	Hostname string
	Want     Want
	Share    []string
	// Sets are empty if the name is only to be kept as it is.
	Sets              []cloud.RecordSet
	AnyTTL, DualStack bool
	// Target is set if Sets point to a hostname. It has no ZoneID if the provider knows no alias for that.
	Target cloud.Alias
	// given is what the ownership record is to say, and onlyGiven is true if Sets have nothing but given addresses.
	given     string
	onlyGiven bool
}

// Problem is why an object does not get a name.
type Problem struct {
	Owner           Owner
	Reason, Message string
	// Hostname is set if the problem lies in a zone.
	Hostname string
}

// Desired is what all sources ask for.
type Desired struct {
	// Claims are by zone ID: the pools' first, and then the oldest object's.
	Claims map[string][]Claim
	// Frozen objects keep all their records, because Mooring cannot tell what they ask for.
	Frozen map[Owner]bool
	// Targets has each object's OwnTargets, if they are known.
	Targets  map[Owner]sets.Set[string]
	Problems []Problem
}

// BuildDesired validates each source's hostnames, and assigns them to zones.
func BuildDesired(sources []Source, zones []cloud.Zone, traits cloud.DNSTraits) *Desired {
	desired := &Desired{Claims: map[string][]Claim{}, Frozen: map[Owner]bool{}, Targets: map[Owner]sets.Set[string]{}}
	sources = slices.Clone(sources)
	slices.SortStableFunc(sources, func(a, b Source) int {
		return cmp.Or(cmp.Compare(min(len(a.Namespace), 1), min(len(b.Namespace), 1)), a.Created.Compare(b.Created), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	asked := map[Owner]sets.Set[string]{}
	for _, source := range sources {
		if asked[source.Owner] == nil {
			asked[source.Owner] = sets.New[string]()
		}
		b := claimBuilder{Desired: desired, Source: source, zones: zones, traits: traits, asked: asked[source.Owner]}
		b.build()
	}
	return desired
}

// claimBuilder adds the claims and problems of one source.
type claimBuilder struct {
	*Desired
	Source
	zones  []cloud.Zone
	traits cloud.DNSTraits
	// asked has the names of the object's earlier sources. A pool is one source for its hostnames, and one for each address.
	asked sets.Set[string]
	share []string
}

func (b *claimBuilder) problem(reason, message string) {
	b.Problems = append(b.Problems, Problem{Owner: b.Owner, Reason: reason, Message: message})
}

func (b *claimBuilder) build() {
	if b.OwnTargets != nil {
		b.Targets[b.Owner] = sets.New[string]()
		for _, target := range b.OwnTargets {
			b.Targets[b.Owner].Insert(targetKey(target))
		}
	}
	if b.KeepOnly {
		b.Frozen[b.Owner] = true
		return
	}
	entries := splitList(b.Hostnames)
	ttl, chosen, err := b.settings()
	if len(entries) > maxHostnames {
		err = fmt.Errorf("%d hostnames are more than the %d that one object may have", len(entries), maxHostnames)
	}
	if err != nil {
		b.Frozen[b.Owner] = true
		b.problem(ReasonBadSetting, "No record is made or updated: "+err.Error())
		for _, entry := range entries[:min(len(entries), maxHostnames)] {
			if name, err := normalise(entry); err == nil {
				b.claimEverywhere(name, Keep, nil)
			}
		}
		return
	}
	b.readShare()
	placed := sets.New[string]()
	for _, entry := range entries {
		switch name, err := normalise(entry); {
		case err != nil:
			b.problem(ReasonInvalid, fmt.Sprintf("%.260q is not a hostname: %v", entry, err))
			for _, name := range namesWithin(entry) {
				b.claimEverywhere(name, Keep, nil)
			}
		case placed.Has(name):
		case b.asked.Has(name):
			b.problem(ReasonTaken, name+" is asked for twice, for different addresses; the second is left out")
		default:
			placed.Insert(name)
			b.asked.Insert(name)
			b.place(name, ttl, chosen)
		}
	}
}

func (b *claimBuilder) readShare() {
	entries := splitList(strings.ToLower(b.Share))
	if len(entries) > maxShared {
		b.problem(ReasonBadSetting, fmt.Sprintf("%s is ignored: it may list %d namespaces, and has %d", v1alpha1.DNSShareAnnotation, maxShared, len(entries)))
		return
	}
	for _, entry := range entries {
		if len(content.IsDNS1123Label(entry)) > 0 {
			b.problem(ReasonBadSetting, fmt.Sprintf("%s lists namespaces with commas between them, and %.80q is none", v1alpha1.DNSShareAnnotation, entry))
		} else {
			b.share = append(b.share, entry)
		}
	}
}

// settings returns the TTL, and the zones that the source has chosen; nil if it has not.
func (b *claimBuilder) settings() (ttl int64, chosen []cloud.Zone, err error) {
	text := cmp.Or(strings.TrimSpace(b.TTL), strconv.Itoa(defaultTTL))
	if ttl, err = strconv.ParseInt(text, 10, 64); err != nil || ttl < 1 || ttl > maxTTL {
		return 0, nil, fmt.Errorf("the TTL %.40q is not a number of seconds from 1 to %d", text, maxTTL)
	}
	for _, word := range splitList(strings.ToLower(b.Zones)) {
		before := len(chosen)
		for _, zone := range b.zones {
			if strings.EqualFold(strings.TrimPrefix(word, "/hostedzone/"), zone.ID) || word == visibility(zone) {
				chosen = append(chosen, zone)
			}
		}
		if len(chosen) == before {
			return 0, nil, fmt.Errorf("the zone %.80q is none of %s", word, describe(b.zones))
		}
	}
	return ttl, chosen, nil
}

func (b *claimBuilder) place(name string, ttl int64, chosen []cloud.Zone) {
	candidates, best := b.zones, longestSuffix(name, b.zones)
	if chosen != nil {
		// A private zone answers for other clients than a public one, so neither stands in for the other.
		candidates, best = chosen, nil
		for _, private := range []bool{false, true} {
			best = append(best, longestSuffix(name, slices.DeleteFunc(slices.Clone(chosen), func(z cloud.Zone) bool { return z.Private != private }))...)
		}
	}
	switch {
	case len(best) == 0:
		b.problem(ReasonNoZone, fmt.Sprintf("%s is outside the zones %s", name, describe(candidates)))
		b.claimEverywhere(name, Keep, nil)
	case len(best) > 1 && chosen == nil:
		b.problem(ReasonNoZone, fmt.Sprintf("%s fits %s: choose with the annotation mooring.dev/dns-zone", name, describe(best)))
		b.claimEverywhere(name, Keep, nil)
	default:
		for _, zone := range best {
			b.Claims[zone.ID] = append(b.Claims[zone.ID], b.claim(name, ttl, zone))
		}
		b.claimEverywhere(name, Elsewhere, best)
	}
}

func (b *claimBuilder) claim(name string, ttl int64, zone cloud.Zone) Claim {
	claim := Claim{Owner: b.Owner, Hostname: name, Want: Reserve, Share: b.share}
	switch {
	case len(b.Given) > 0 && b.KeepsSome:
		claim.given = someGiven
	case len(b.Given) > 0:
		claim.given = allGiven
	case len(b.IPs) == 0 && b.Target == "":
		return claim
	}
	claim.onlyGiven = len(b.Given) > 0 && len(b.IPs) == 0
	claim.Want, claim.Sets, claim.AnyTTL, claim.DualStack = Publish, b.sets(name, ttl, zone), b.AnyTTL && strings.TrimSpace(b.TTL) == "", b.DualStack
	if target, err := normalise(b.Target); err == nil && len(b.IPs) == 0 {
		claim.Target = cmp.Or(b.traits.Alias(target), cloud.Alias{Hostname: target})
	}
	return claim
}

// claimEverywhere adds a claim without records in each zone that the name fits, but for some.
func (b *claimBuilder) claimEverywhere(name string, want Want, except []cloud.Zone) {
	for _, zone := range b.zones {
		if within(name, zone.Name) && !slices.Contains(except, zone) {
			b.Claims[zone.ID] = append(b.Claims[zone.ID], Claim{Owner: b.Owner, Hostname: name, Want: want, Share: b.share})
		}
	}
}

func (b *claimBuilder) sets(name string, ttl int64, zone cloud.Zone) (sets []cloud.RecordSet) {
	ips := slices.Concat(b.IPs, b.Given)
	if len(ips) == 0 {
		return b.cnameOrAlias(name, ttl, zone)
	}
	values := map[string][]string{}
	for _, ip := range slices.Compact(slices.SortedFunc(slices.Values(ips), netip.Addr.Compare)) {
		kind := "A"
		if ip.Is6() {
			kind = "AAAA"
		}
		values[kind] = append(values[kind], ip.String())
	}
	for _, kind := range []string{"A", "AAAA"} {
		if limit := b.traits.ValuesPerSet; len(values[kind]) > limit {
			b.problem(ReasonRefused, fmt.Sprintf("%s lists only the lowest %d addresses, which is the provider's limit", name, limit))
			values[kind] = values[kind][:limit]
		}
		if len(values[kind]) > 0 {
			sets = append(sets, cloud.RecordSet{Name: name, Type: kind, TTL: ttl, Values: values[kind]})
		}
	}
	return sets
}

func (b *claimBuilder) cnameOrAlias(name string, ttl int64, zone cloud.Zone) []cloud.RecordSet {
	target, err := normalise(b.Target)
	switch alias := b.traits.Alias(target); {
	case err != nil || target == name:
		b.problem(ReasonRefused, fmt.Sprintf("%s cannot point to %.260q", name, b.Target))
	case name != zone.Name:
		return []cloud.RecordSet{{Name: name, Type: "CNAME", TTL: ttl, Values: []string{target + "."}}}
	case alias.Hostname != "":
		return []cloud.RecordSet{{Name: name, Type: "A", Alias: alias}}
	default:
		b.problem(ReasonRefused, fmt.Sprintf("%s is a zone's apex, which cannot be a CNAME, and Mooring knows no alias for %s: that takes Route 53, and an Elastic Load Balancer in a region that this release knows", name, target))
	}
	return nil
}

func longestSuffix(name string, zones []cloud.Zone) (best []cloud.Zone) {
	for _, zone := range zones {
		switch {
		case !within(name, zone.Name) || slices.Contains(best, zone):
		case len(best) == 0 || len(zone.Name) > len(best[0].Name):
			best = []cloud.Zone{zone}
		case zone.Name == best[0].Name:
			best = append(best, zone)
		}
	}
	return best
}

func visibility(zone cloud.Zone) string {
	if zone.Private {
		return "private"
	}
	return "public"
}

func describe(zones []cloud.Zone) string {
	var parts []string
	for _, zone := range zones {
		parts = append(parts, fmt.Sprintf("%s (%s, %s)", zone.ID, zone.Name, visibility(zone)))
	}
	return strings.Join(parts, ", ")
}
