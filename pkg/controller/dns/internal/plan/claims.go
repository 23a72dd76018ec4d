package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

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

// Source is an object's wishes, as its author typed them.
type Source struct {
	Owner
	Created time.Time
	// Hostnames and Zones are comma lists. TTL and Zones may be empty.
	Hostnames, TTL, Zones string
	// AnyTTL accepts the TTL that a record has, unless TTL is set.
	AnyTTL bool
	// KeepOnly asks for no record, and is told of no problem. It keeps those that it has.
	KeepOnly bool

	// IPs win over Target, a hostname. With neither, the last records stay.
	IPs    []netip.Addr
	Target string
}

// Claim is one object's wish for one name in one zone.
type Claim struct {
	Owner
	Hostname string
	// Sets are empty if the name is only to be kept as it is.
	Sets   []cloud.RecordSet
	AnyTTL bool
}

// Problem is why an object does not get a name.
type Problem struct {
	Owner           Owner
	Reason, Message string
	// Hostname is set if the problem lies in a zone.
	Hostname string
}

// Wishes are what all sources want.
type Wishes struct {
	// Claims are by zone ID, the oldest object's first.
	Claims map[string][]Claim
	// Frozen objects keep every record, because what they want cannot be told.
	Frozen   map[Owner]bool
	Problems []Problem
}

// Gather places each source's names in the zones.
func Gather(sources []Source, zones []cloud.Zone, traits cloud.DNSTraits) *Wishes {
	w := &Wishes{Claims: map[string][]Claim{}, Frozen: map[Owner]bool{}}
	sources = slices.Clone(sources)
	slices.SortFunc(sources, func(a, b Source) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, source := range sources {
		g := gatherer{Wishes: w, Source: source, zones: zones, traits: traits}
		g.gather()
	}
	return w
}

// gatherer works on one source.
type gatherer struct {
	*Wishes
	Source
	zones  []cloud.Zone
	traits cloud.DNSTraits
}

func (g *gatherer) problem(reason, message string) {
	g.Problems = append(g.Problems, Problem{Owner: g.Owner, Reason: reason, Message: message})
}

func (g *gatherer) gather() {
	if g.KeepOnly {
		g.Frozen[g.Owner] = true
		return
	}
	entries := splitList(g.Hostnames)
	ttl, chosen, err := g.settings()
	if len(entries) > maxHostnames {
		err = fmt.Errorf("%d hostnames are more than the %d that one object may have", len(entries), maxHostnames)
	}
	if err != nil {
		g.Frozen[g.Owner] = true
		g.problem(ReasonBadSetting, "No record is changed: "+err.Error())
		return
	}
	for _, entry := range entries {
		name, err := normalise(entry)
		if err == nil {
			g.place(name, ttl, chosen)
			continue
		}
		g.problem(ReasonInvalid, fmt.Sprintf("%.260q is not a hostname: %v", entry, err))
		for _, name := range namesWithin(entry) {
			g.keep(name)
		}
	}
}

// settings returns the TTL, and the zones that the source has chosen; nil if it has not.
func (g *gatherer) settings() (ttl int64, chosen []cloud.Zone, err error) {
	text := cmp.Or(strings.TrimSpace(g.TTL), strconv.Itoa(defaultTTL))
	if ttl, err = strconv.ParseInt(text, 10, 64); err != nil || ttl < 1 || ttl > maxTTL {
		return 0, nil, fmt.Errorf("the TTL %.40q is not a number of seconds from 1 to %d", text, maxTTL)
	}
	for _, word := range splitList(strings.ToLower(g.Zones)) {
		before := len(chosen)
		for _, zone := range g.zones {
			if strings.EqualFold(strings.TrimPrefix(word, "/hostedzone/"), zone.ID) || word == visibility(zone) {
				chosen = append(chosen, zone)
			}
		}
		if len(chosen) == before {
			return 0, nil, fmt.Errorf("the zone %.80q is none of %s", word, describe(g.zones))
		}
	}
	return ttl, chosen, nil
}

func (g *gatherer) place(name string, ttl int64, chosen []cloud.Zone) {
	candidates := chosen
	if chosen == nil {
		candidates = g.zones
	}
	best := longestSuffix(name, candidates)
	switch {
	case len(best) == 0:
		g.problem(ReasonNoZone, fmt.Sprintf("%s is outside the zones %s", name, describe(candidates)))
		g.keep(name)
	case len(best) > 1 && chosen == nil:
		g.problem(ReasonNoZone, fmt.Sprintf("%s fits %s: choose with the annotation mooring.dev/dns-zone", name, describe(best)))
		g.keep(name)
	case len(g.IPs) == 0 && g.Target == "":
		g.keep(name)
	default:
		for _, zone := range best {
			claim := Claim{Owner: g.Owner, Hostname: name, Sets: g.sets(name, ttl, zone), AnyTTL: g.AnyTTL && strings.TrimSpace(g.TTL) == ""}
			g.Claims[zone.ID] = append(g.Claims[zone.ID], claim)
		}
	}
}

// keep leaves the source's records of that name as they are, in whichever zone.
func (g *gatherer) keep(name string) {
	for _, zone := range g.zones {
		if within(name, zone.Name) {
			g.Claims[zone.ID] = append(g.Claims[zone.ID], Claim{Owner: g.Owner, Hostname: name})
		}
	}
}

func (g *gatherer) sets(name string, ttl int64, zone cloud.Zone) (sets []cloud.RecordSet) {
	if len(g.IPs) == 0 {
		return g.pointer(name, ttl, zone)
	}
	values := map[string][]string{}
	for _, ip := range slices.Compact(slices.SortedFunc(slices.Values(g.IPs), netip.Addr.Compare)) {
		kind := "A"
		if ip.Is6() {
			kind = "AAAA"
		}
		values[kind] = append(values[kind], ip.String())
	}
	for _, kind := range []string{"A", "AAAA"} {
		if limit := g.traits.ValuesPerSet; len(values[kind]) > limit {
			g.problem(ReasonRefused, fmt.Sprintf("%s lists only the lowest %d addresses, which is the provider's limit", name, limit))
			values[kind] = values[kind][:limit]
		}
		if len(values[kind]) > 0 {
			sets = append(sets, cloud.RecordSet{Name: name, Type: kind, TTL: ttl, Values: values[kind]})
		}
	}
	return sets
}

func (g *gatherer) pointer(name string, ttl int64, zone cloud.Zone) []cloud.RecordSet {
	target, err := normalise(g.Target)
	switch alias := g.traits.Alias(target); {
	case err != nil || target == name:
		g.problem(ReasonRefused, fmt.Sprintf("%s cannot point to %.260q", name, g.Target))
	case name != zone.Name:
		return []cloud.RecordSet{{Name: name, Type: "CNAME", TTL: ttl, Values: []string{target + "."}}}
	case alias.Hostname != "":
		return []cloud.RecordSet{{Name: name, Type: "A", Alias: alias}}
	default:
		g.problem(ReasonRefused, fmt.Sprintf("%s is a zone's apex, which cannot be a CNAME, and the provider has no alias for %s", name, target))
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
