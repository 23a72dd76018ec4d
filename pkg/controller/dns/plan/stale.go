package plan

import (
	"slices"
	"strings"
	"time"

	"mooring.dev/mooring/pkg/cloud"
)

// staleAfter is how long records outlast their load balancer. Its controller may clear the status for a moment, as when it restarts.
const staleAfter = 5 * time.Minute

// prune takes the values that are no longer the owner's out of a name that it keeps, since anyone may get such an IP next.
// The ownership record stays, and with it the name.
func (p *planner) prune(name string, current ownership, ours []cloud.RecordSet) {
	title := p.Titles[name]
	targets, known := p.Targets[current.owner]
	if !known || title == nil {
		return
	}
	isStale := func(value string) bool { return !targets.Has(targetKey(value)) }
	change, next := Change{Owner: current.owner, Hostname: name}, p.nextOwnership(current, current.owner)
	for _, set := range ours {
		rest := set
		rest.Values = slices.DeleteFunc(slices.Clone(set.Values), isStale)
		switch {
		case set.Alias.Hostname != "" && isStale(set.Alias.Hostname), set.Alias.Hostname == "" && len(rest.Values) == 0:
			change.Remove = append(change.Remove, set)
			continue
		case len(rest.Values) < len(set.Values):
			change.Remove, change.Add = append(change.Remove, set), append(change.Add, rest)
		}
		next.types = append(next.types, set.Type)
	}
	if len(change.Remove) == 0 {
		title.staleSince = time.Time{}
		return
	}
	if title.staleSince.IsZero() {
		title.staleSince = p.Now
	}
	// A pool's addresses come from its records, which do not flicker.
	if current.owner.isPool() || p.due(title.staleSince.Add(staleAfter)) {
		change.Remove, change.Add = slices.Concat(p.Records[OwnerPrefix+name], change.Remove), append(change.Add, next.record(name))
		p.Changes = append(p.Changes, change)
	}
}

// targetKey is the one spelling of an IP, or of a load balancer's hostname.
func targetKey(value string) string {
	return strings.TrimPrefix(canonical([]string{value})[0], dualStack)
}
