package dns

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/dns/internal/plan"
)

// maxLookups is how many names are read one by one before listing the zone is the cheaper way.
const maxLookups = 8

// mirror is the copy of one zone's records.
type mirror struct {
	provider cloud.DNS
	zone     cloud.Zone

	// records is nil until the first listing is complete.
	records plan.Records
	// stale names must be read again before anything is done or said about them.
	stale sets.Set[string]
	// listing is the one under way. It survives a failed page, so that it gets through a throttled account.
	listing *listing
}

type listing struct {
	records plan.Records
	cursor  string
	// answers are the names that were stale when it began; newer are those known better than it does.
	answers, newer sets.Set[string]
}

func (m *mirror) beginListing() {
	if m.listing == nil {
		m.listing = &listing{records: plan.Records{}, answers: m.stale.Clone(), newer: sets.New[string]()}
	}
}

// readPage reports whether it has completed the listing.
func (m *mirror) readPage(ctx context.Context) (complete bool, err error) {
	l := m.listing
	page, next, err := m.provider.Page(ctx, m.zone, l.cursor)
	if errors.Is(err, cloud.ErrRefused) {
		// The cursor may have expired.
		l.records, l.cursor = plan.Records{}, ""
	}
	if err != nil {
		return false, err
	}
	for _, set := range page {
		// A zone that changes between pages can show a set twice.
		l.records[set.Name] = append(slices.DeleteFunc(l.records[set.Name], func(seen cloud.RecordSet) bool { return seen.Type == set.Type }), set)
	}
	if l.cursor = next; next != "" {
		return false, nil
	}
	if len(l.records[m.zone.Name]) == 0 {
		l.records = plan.Records{}
		return false, errors.New("the listing lacks the zone's own SOA and NS records, and is not believed")
	}
	for name := range l.newer {
		for _, name := range []string{name, plan.OwnerPrefix + name} {
			l.records.Set(name, m.records[name])
		}
	}
	m.records, m.stale, m.listing = l.records, m.stale.Difference(l.answers), nil
	return true, nil
}

// refresh reads the stale names, or if they are many has the zone listed.
func (m *mirror) refresh(ctx context.Context) error {
	if len(m.stale) > maxLookups {
		m.beginListing()
		return nil
	}
	for stale := range m.stale {
		for _, name := range []string{stale, plan.OwnerPrefix + stale} {
			found, err := m.provider.Lookup(ctx, m.zone, name)
			if err != nil {
				return err
			}
			m.records.Set(name, found)
		}
		m.learned(stale)
	}
	return nil
}

func (m *mirror) applied(change plan.Change) {
	m.records.Apply(change)
	m.learned(change.Hostname)
}

func (m *mirror) learned(name string) {
	m.stale.Delete(name)
	if m.listing != nil {
		m.listing.newer.Insert(name)
		m.listing.answers.Delete(name)
	}
}
