package plan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"mooring.dev/mooring/pkg/cloud"
)

// NextBatch returns the first changes that fit into one call; at least one.
func NextBatch(changes []Change, traits cloud.DNSTraits) []Change {
	values, bytes := 0, 0
	for i, change := range changes {
		for _, set := range slices.Concat(change.Remove, change.Add) {
			values += max(len(set.Values), 1)
			bytes += len(strings.Join(set.Values, ""))
		}
		if i > 0 && (values > traits.ValuesPerChange || bytes > traits.BytesPerChange) {
			return changes[:i]
		}
	}
	return changes
}

// Refusals are the changes that were in a refused batch, by name. A provider does
// not say which one is to blame, so they go again in ever smaller batches.
type Refusals map[string]*refusal

type refusal struct {
	change Change
	at     time.Time
	// among is the size of that batch. If it is 1, err is the change's own, and it rests for wait.
	among int
	err   error
	wait  time.Duration
}

// Review forgets the changes that are no longer planned as they were, and returns the problems of those to blame.
func (r Refusals) Review(changes []Change) (problems []Problem) {
	standing := map[string]bool{}
	for _, change := range changes {
		if old := r[change.Hostname]; old != nil && reflect.DeepEqual(old.change, change) {
			if standing[change.Hostname] = true; old.among == 1 {
				problems = append(problems, Problem{change.Owner, ReasonRefused, fmt.Sprintf("%s: %v", change.Hostname, old.err), change.Hostname})
			}
		}
	}
	maps.DeleteFunc(r, func(name string, _ *refusal) bool { return !standing[name] })
	return problems
}

// Choose returns the changes that were never refused; or else half of the batch
// that was refused last; or else one that is to blame and has rested.
func (r Refusals) Choose(changes []Change, now time.Time) []Change {
	var untried, suspects, rested []Change
	var last *refusal
	for _, change := range changes {
		switch old := r[change.Hostname]; {
		case old == nil:
			untried = append(untried, change)
		case old.among == 1 && !now.Before(old.at.Add(old.wait)) && (rested == nil || old.at.Before(r[rested[0].Hostname].at)):
			rested = []Change{change}
		case old.among == 1:
		case last == nil || old.at.After(last.at):
			last, suspects = old, []Change{change}
		case old.at.Equal(last.at):
			suspects = append(suspects, change)
		}
	}
	switch {
	case untried != nil:
		return untried
	case suspects != nil:
		return suspects[:min(len(suspects), (last.among+1)/2)]
	default:
		return rested
	}
}

// Refused takes a refused batch, and returns the names that are newly to blame.
func (r Refusals) Refused(batch []Change, err error, now time.Time, maxWait time.Duration) (blamed []string) {
	for _, change := range batch {
		// The more there are, the longer each rests, so that together they take little of the account's rate.
		wait := time.Duration(len(r)+1) * time.Second
		if old := r[change.Hostname]; old != nil && old.among == 1 {
			wait = 2 * old.wait
		} else if len(batch) == 1 {
			blamed = append(blamed, change.Hostname)
		}
		r[change.Hostname] = &refusal{change, now, len(batch), err, min(wait, maxWait)}
	}
	return blamed
}

// NextRetry is when the first of those to blame has rested; zero if there is none.
func (r Refusals) NextRetry() (next time.Time) {
	for _, old := range r {
		if due := old.at.Add(old.wait); old.among == 1 && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next
}
