// Package plan decides which DNS records to change. It calls nothing and logs nothing.
package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
)

// Records are a zone's sets by name.
type Records map[string][]cloud.RecordSet

// Apply makes a change that the provider has accepted.
func (r Records) Apply(change Change) {
	for _, old := range change.Remove {
		r.Set(old.Name, slices.DeleteFunc(slices.Clone(r[old.Name]), func(set cloud.RecordSet) bool { return set.Type == old.Type }))
	}
	for _, set := range change.Add {
		r[set.Name] = append(slices.Clip(r[set.Name]), set)
	}
}

// Set replaces a name's sets.
func (r Records) Set(name string, sets []cloud.RecordSet) {
	if r[name] = sets; len(sets) == 0 {
		delete(r, name)
	}
}

// State is all that one zone's plan depends on.
type State struct {
	Zone    cloud.Zone
	Records Records
	Claims  []Claim
	Cluster string
	// FormerCluster, if set, is another name under which this cluster may own records.
	FormerCluster string
	// Incarnation, if set, tells this cluster from earlier ones of the same name.
	Incarnation string
	// Adopt takes a name that has no owner and already has the wanted values.
	Adopt bool
	// Frozen reports whether an object's records must stay although it claims nothing.
	Frozen func(Owner) bool
	// Targets are those of Desired.
	Targets map[Owner]sets.Set[string]
	// Holdings say which names of other clusters have come to this cluster.
	Holdings Holdings
	// LastTitles are those of the last plan.
	LastTitles map[string]*Title
	Now        time.Time
}

// Change has all changes to one name. It always removes or adds the ownership
// record, so the provider refuses it if someone else has taken the name in the meantime.
type Change struct {
	Owner       Owner
	Hostname    string
	Remove, Add []cloud.RecordSet
}

// Decision is a decision to claim, adopt or refuse a name.
type Decision struct{ Hostname, Action string }

// Plan is what to do in one zone.
type Plan struct {
	Changes  []Change
	Problems []Problem
	// NeedFreshRead has the decisions that would be wrong if the cached records were stale, and that the
	// provider would not catch. The caller reads those names again before it acts on them.
	NeedFreshRead []Decision
	// Owned counts the names that are this cluster's.
	Owned int
	// Titles are by name.
	Titles map[string]*Title
	// RequeueAt, unless zero, is when time alone changes the plan.
	RequeueAt time.Time
}

// Make plans one zone. Its output is sorted by name.
func Make(state State) Plan {
	claims := map[string][]Claim{}
	for owned := range state.Records {
		if name, ok := strings.CutPrefix(owned, OwnerPrefix); ok {
			claims[name] = nil
		}
	}
	for _, claim := range state.Claims {
		claims[claim.Hostname] = append(claims[claim.Hostname], claim)
	}
	p := planner{State: state, Plan: Plan{Titles: map[string]*Title{}}}
	p.reviewTitles(claims)
	entitled := p.entitle()
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		p.decide(name, slices.DeleteFunc(entitled[name], func(c Claim) bool { return c.Want == Elsewhere }))
	}
	return p.Plan
}

type planner struct {
	State
	Plan
}

// due reports whether the time has come, and has the plan made again when it does.
func (p *planner) due(at time.Time) bool {
	if at.After(p.Now) && (p.RequeueAt.IsZero() || at.Before(p.RequeueAt)) {
		p.RequeueAt = at
	}
	return !at.After(p.Now)
}

func (p *planner) decide(name string, claims []Claim) {
	active := slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return len(c.Sets) == 0 })
	ownerRecords := p.Records[OwnerPrefix+name]
	var current ownership
	if len(ownerRecords) > 0 {
		var ok bool
		if current, ok = parseOwnership(ownerRecords[0]); !ok || len(ownerRecords) > 1 {
			p.refuse(active, "has a record at "+OwnerPrefix+name+" that Mooring cannot read")
			return
		}
		if current.cluster != p.Cluster && current.cluster != p.FormerCluster {
			p.decideForeign(name, current, active)
			return
		}
		p.Owned++
	} else {
		// The other cluster may have removed the name on purpose.
		active = slices.DeleteFunc(active, func(c Claim) bool { return c.onlyGiven })
	}

	ours, others := p.splitRecords(name, current)

	// The current owner keeps the name for as long as it asks for it. Otherwise the oldest object that can have the name gets it.
	owner := current.owner
	ownerKeeps := len(ownerRecords) > 0 && (p.Frozen(owner) || slices.ContainsFunc(claims, func(c Claim) bool { return c.Owner == owner }))
	taken, published := ownerKeeps, false
	for _, claim := range active {
		switch {
		case taken && claim.Owner != owner:
			p.Problems = append(p.Problems, Problem{claim.Owner, ReasonTaken, fmt.Sprintf("%s belongs to %s", name, owner), name})
		case !published && p.publish(claim, current, slices.Clone(ours), others):
			owner, taken, published = claim.Owner, true, true
		}
	}
	switch title := p.Titles[name]; {
	case published && title != nil:
		title.staleSince = time.Time{}
	case published || len(ownerRecords) == 0:
	case ownerKeeps:
		p.prune(name, current, ours)
	case current.given != "" && !title.lapsed:
		p.leaveForOtherCluster(name, current)
	case !title.Unseen || title.lapsed:
		p.Changes = append(p.Changes, Change{Owner: current.owner, Hostname: name, Remove: slices.Concat(ownerRecords, ours)})
	}
}

// decideForeign is for a name that another cluster owns.
func (p *planner) decideForeign(name string, current ownership, claims []Claim) {
	if p.inherits(name, current, claims) {
		covered, others := p.splitRecords(name, current)
		p.publish(claims[0], current, covered, others)
		return
	}
	for _, claim := range claims {
		if p.isServedByOtherCluster(claim, current) {
			// The cached record may be older than the other cluster's last change.
			p.NeedFreshRead = append(p.NeedFreshRead, Decision{name, fmt.Sprint("leave ", claim.Sets)})
		} else {
			p.refuse([]Claim{claim}, fmt.Sprintf("belongs to %.330s in the cluster %.260q", current.owner, current.cluster))
		}
	}
}

// splitRecords returns the name's sets that the ownership record covers, and the others.
func (p *planner) splitRecords(name string, current ownership) (covered, others []cloud.RecordSet) {
	for _, set := range p.Records[name] {
		if current.covers(set) && !set.Routed {
			covered = append(covered, set)
		} else {
			others = append(others, set)
		}
	}
	return covered, others
}

func (p *planner) nextOwnership(current ownership, owner Owner) ownership {
	return ownership{cluster: p.Cluster, incarnation: p.Incarnation, owner: owner, serial: current.serial + 1}
}

// publish plans the changes for a claim. It returns false, and adds a problem, if the claim cannot have the name.
func (p *planner) publish(claim Claim, current ownership, ours, others []cloud.RecordSet) bool {
	ownerRecords := p.Records[OwnerPrefix+claim.Hostname]
	theirs := slices.DeleteFunc(slices.Clone(others), func(set cloud.RecordSet) bool { return !isAddress(set) })
	if len(theirs) == 0 && len(others) > 0 && (p.Adopt || len(ownerRecords) > 0) && claim.Target.ZoneID != "" {
		// A CNAME could not stand beside them. external-dns leaves a TXT record at the names that it has had.
		claim.Sets = []cloud.RecordSet{{Name: claim.Hostname, Type: "A", Alias: claim.Target}}
	}
	if len(ownerRecords) == 0 {
		claim.Sets = keepAliases(claim, theirs)
	} else if !slices.Contains(current.types, "CNAME") {
		claim.Sets = keepAliases(claim, ours)
	}
	if len(theirs) == 0 {
		claim.Sets = withIPv6Alias(claim)
	}
	switch matches := slices.EqualFunc(byType(theirs), byType(claim.Sets), sameValues); {
	case matches && p.Adopt:
		p.NeedFreshRead = append(p.NeedFreshRead, Decision{claim.Hostname, fmt.Sprint("adopt ", claim.Sets)})
		ours, others = slices.Concat(ours, theirs), nil
	case matches:
		p.refuse([]Claim{claim}, "has the wanted values, but they are not Mooring's; --dns-adopt would take them over")
		return false
	case len(ownerRecords) == 0 && len(theirs) > 0:
		p.refuse([]Claim{claim}, "has other "+theirs[0].Type+" records, which are not Mooring's")
		return false
	case len(ownerRecords) == 0:
		p.NeedFreshRead = append(p.NeedFreshRead, Decision{claim.Hostname, "claim"})
	}
	if obstacle := p.obstacle(claim, others); obstacle != "" {
		p.refuse([]Claim{claim}, obstacle)
		return false
	}

	if p.loops(claim) {
		p.Problems = append(p.Problems, Problem{claim.Owner, ReasonRefused, fmt.Sprintf(
			"%s is left as it is, because %s has no record of its own, and would resolve through that name", claim.Hostname, claim.Target.Hostname), claim.Hostname})
		return claim.Owner == current.owner
	}

	change, next := Change{Owner: claim.Owner, Hostname: claim.Hostname}, p.nextOwnership(current, claim.Owner)
	next.given = claim.given
	for _, want := range claim.Sets {
		next.types = append(next.types, want.Type)
		i := slices.IndexFunc(ours, func(set cloud.RecordSet) bool { return set.Type == want.Type })
		if i >= 0 && claim.AnyTTL && ours[i].Alias == want.Alias {
			want.TTL = ours[i].TTL
		}
		if i >= 0 && sameValues(ours[i], want) && ours[i].TTL == want.TTL {
			ours = slices.Delete(ours, i, i+1)
		} else {
			change.Add = append(change.Add, want)
		}
	}
	if len(ours)+len(change.Add) > 0 || !current.saysTheSame(next) {
		change.Remove, change.Add = slices.Concat(ownerRecords, ours), append(change.Add, next.record(claim.Hostname))
		p.Changes = append(p.Changes, change)
	}
	return true
}

// obstacle returns why the claim's records cannot be stored or would not resolve, or "".
func (p *planner) obstacle(claim Claim, others []cloud.RecordSet) string {
	for name := claim.Hostname; len(name) > len(p.Zone.Name); _, name, _ = strings.Cut(name, ".") {
		if slices.ContainsFunc(p.Records[name], func(set cloud.RecordSet) bool { return set.Type == "NS" }) {
			return "is in another zone, to which " + name + " is delegated"
		}
	}
	for _, other := range others {
		if slices.ContainsFunc(claim.Sets, func(want cloud.RecordSet) bool {
			return want.Type == other.Type || want.Type == "CNAME" || other.Type == "CNAME"
		}) {
			return "has " + other.Type + " records in the way, which are not Mooring's"
		}
	}
	return ""
}

func (p *planner) refuse(claims []Claim, why string) {
	for _, claim := range claims {
		p.Problems = append(p.Problems, Problem{claim.Owner, ReasonTaken, claim.Hostname + " " + why, claim.Hostname})
		p.NeedFreshRead = append(p.NeedFreshRead, Decision{claim.Hostname, why})
	}
}

func byType(sets []cloud.RecordSet) []cloud.RecordSet {
	return slices.SortedFunc(slices.Values(sets), func(a, b cloud.RecordSet) int { return strings.Compare(a.Type, b.Type) })
}

func sameValues(a, b cloud.RecordSet) bool {
	return a.Type == b.Type && a.Routed == b.Routed && a.Alias == b.Alias && slices.Equal(canonical(a.Values), canonical(b.Values))
}

// canonical normalises and sorts values, because providers may spell the same value differently.
func canonical(values []string) (plain []string) {
	for _, value := range values {
		if ip, err := netip.ParseAddr(value); err == nil {
			value = ip.String()
		}
		plain = append(plain, strings.ToLower(strings.TrimSuffix(value, ".")))
	}
	slices.Sort(plain)
	return plain
}
