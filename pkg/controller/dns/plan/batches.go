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

// Refusals has the changes that were in a refused batch, by name. A provider does not say
// which change it objects to, so they are retried in smaller and smaller batches until that one is alone.
type Refusals map[string]*refusal

type refusal struct {
	change Change
	at     time.Time
	// batchSize is the size of the refused batch. If it is 1, this change caused err, and is retried after wait.
	batchSize int
	err       error
	wait      time.Duration
}

// Review forgets the changes that are no longer in the plan. It returns a problem for each change that was refused on its own.
func (r Refusals) Review(changes []Change) (problems []Problem) {
	stillPlanned := map[string]bool{}
	for _, change := range changes {
		if old := r[change.Hostname]; old != nil && reflect.DeepEqual(old.change, change) {
			if stillPlanned[change.Hostname] = true; old.batchSize == 1 {
				problems = append(problems, Problem{change.Owner, ReasonRefused, fmt.Sprintf("%s: %v", change.Hostname, old.err), change.Hostname})
			}
		}
	}
	maps.DeleteFunc(r, func(name string, _ *refusal) bool { return !stillPlanned[name] })
	return problems
}

// Choose returns the changes to send next. In order of preference, those are: all that were never refused,
// half of the batch that was refused last, or one that was refused on its own and is due for a retry.
func (r Refusals) Choose(changes []Change, now time.Time) []Change {
	var untried, suspects, due []Change
	var last *refusal
	for _, change := range changes {
		switch old := r[change.Hostname]; {
		case old == nil:
			untried = append(untried, change)
		case old.batchSize == 1 && !now.Before(old.at.Add(old.wait)) && (due == nil || old.at.Before(r[due[0].Hostname].at)):
			due = []Change{change}
		case old.batchSize == 1:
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
		return suspects[:min(len(suspects), (last.batchSize+1)/2)]
	default:
		return due
	}
}

// Refused records a refused batch. It returns the name of a change that was refused on its own for the first time.
func (r Refusals) Refused(batch []Change, err error, now time.Time, maxWait time.Duration) (identified []string) {
	for _, change := range batch {
		// The wait grows with the number of refused changes, so that their retries use little of the account's rate limit.
		wait := time.Duration(len(r)+1) * time.Second
		if old := r[change.Hostname]; old != nil && old.batchSize == 1 {
			wait = 2 * old.wait
		} else if len(batch) == 1 {
			identified = append(identified, change.Hostname)
		}
		r[change.Hostname] = &refusal{change, now, len(batch), err, min(wait, maxWait)}
	}
	return identified
}

// NextRetry returns when the next change that was refused on its own is due for a retry, or the zero time.
func (r Refusals) NextRetry() (next time.Time) {
	for _, old := range r {
		if due := old.at.Add(old.wait); old.batchSize == 1 && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next
}
