package dns

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/dns/plan"
)

// maxLookups is the most stale names that are read one by one. For more, listing the whole zone is cheaper.
const maxLookups = 8

// recordCache holds one zone's records as they were last read or written.
type recordCache struct {
	provider cloud.DNS
	zone     cloud.Zone

	// records is nil until the first listing is complete.
	records plan.Records
	// stale has the names whose cached records may be wrong. They are read again before they are changed or reported.
	stale sets.Set[string]
	// listing is the listing in progress, or nil. After an error it resumes at the same page, so it finishes even under throttling.
	listing *listing
}

type listing struct {
	records plan.Records
	cursor  string
	// staleAtStart has the names that were stale when the listing began. Finishing it makes them fresh.
	staleAtStart sets.Set[string]
	// updated has the names that were read or written since it began. For those, the cache is newer than the listing.
	updated sets.Set[string]
}

func (c *recordCache) beginListing() {
	if c.listing == nil {
		c.listing = &listing{records: plan.Records{}, staleAtStart: c.stale.Clone(), updated: sets.New[string]()}
	}
}

// readPage reads the listing's next page. After the last one, it replaces the cached records and returns true.
func (c *recordCache) readPage(ctx context.Context) (complete bool, err error) {
	l := c.listing
	page, next, err := c.provider.Page(ctx, c.zone, l.cursor)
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
	if len(l.records[c.zone.Name]) == 0 {
		l.records = plan.Records{}
		return false, errors.New("the listing lacks the zone's own SOA and NS records, and is not believed")
	}
	for name := range l.updated {
		for _, name := range []string{name, plan.OwnerPrefix + name} {
			l.records.Set(name, c.records[name])
		}
	}
	c.records, c.stale, c.listing = l.records, c.stale.Difference(l.staleAtStart), nil
	return true, nil
}

// refresh reads the stale names again. If there are many, it starts a listing instead.
func (c *recordCache) refresh(ctx context.Context) error {
	if len(c.stale) > maxLookups {
		c.beginListing()
		return nil
	}
	for stale := range c.stale {
		for _, name := range []string{stale, plan.OwnerPrefix + stale} {
			found, err := c.provider.Lookup(ctx, c.zone, name)
			if err != nil {
				return err
			}
			c.records.Set(name, found)
		}
		c.markFresh(stale)
	}
	return nil
}

func (c *recordCache) applied(change plan.Change) {
	c.records.Apply(change)
	c.markFresh(change.Hostname)
}

func (c *recordCache) markFresh(name string) {
	c.stale.Delete(name)
	if c.listing != nil {
		c.listing.updated.Insert(name)
		c.listing.staleAtStart.Delete(name)
	}
}
