package dns

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/controller/dns/plan"
)

const (
	// titlesAnnotation on the Lease passes the titles that no zone shows to the next leader. They cannot be TXT
	// records: one below a name would stop a wildcard from answering for it.
	titlesAnnotation = "mooring.dev/dns-titles"
	// maxTitleBytes bounds that annotation, which is sent with each renewal of the Lease.
	maxTitleBytes = 16 << 10
)

type storedTitle struct {
	Zone string `json:"zone"`
	Name string `json:"name"`
	*plan.Title
}

// loadTitles gives each zone what the last leader stored. Without that, a name that is not published goes to the oldest object that asks.
func (c *dnsController) loadTitles(ctx context.Context) {
	var stored []storedTitle
	if err := json.Unmarshal([]byte(cmp.Or(c.Term.Reported(titlesAnnotation), "[]")), &stored); err != nil {
		klog.FromContext(ctx).Error(err, "Ignoring an annotation of the Lease", "annotation", titlesAnnotation)
		return
	}
	for _, title := range stored {
		if z := c.zones[title.Zone]; z != nil && title.Title != nil {
			z.titles[title.Name] = title.Title
		}
	}
	for id, z := range c.zones {
		c.noteTitles(id, z.titles)
	}
}

func (c *dnsController) noteTitles(zoneID string, titles map[string]*plan.Title) {
	var unlisted []storedTitle
	for name, title := range titles {
		if !title.Published || !title.Until.IsZero() {
			unlisted = append(unlisted, storedTitle{zoneID, name, title})
		}
	}
	c.reportMu.Lock()
	defer c.reportMu.Unlock()
	c.titles[zoneID] = unlisted
}

// storeTitles stores as many as fit: the contested ones first, then those that lapse, the newest first.
func (c *dnsController) storeTitles(ctx context.Context) error {
	c.reportMu.Lock()
	titles := slices.Concat(slices.Collect(maps.Values(c.titles))...)
	c.reportMu.Unlock()
	slices.SortFunc(titles, func(a, b storedTitle) int {
		switch {
		case a.Contested && !b.Contested:
			return -1
		case b.Contested && !a.Contested:
			return 1
		}
		return cmp.Or(b.Until.Compare(a.Until), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Zone, b.Zone))
	})
	for ; len(titles) > 0; titles = titles[:len(titles)*3/4] {
		text, err := json.Marshal(titles)
		if err != nil {
			return err
		}
		if len(text) <= maxTitleBytes {
			return c.Term.Report(ctx, titlesAnnotation, string(text))
		}
	}
	if c.Term.Reported(titlesAnnotation) == "" {
		return nil
	}
	return c.Term.Report(ctx, titlesAnnotation, "")
}
