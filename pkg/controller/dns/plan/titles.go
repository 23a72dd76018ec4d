package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// titleOutlasts is how long a name stays with a namespace that has stopped asking for it. That is
// time enough to make an object again, or to fill a rebuilt cluster.
const titleOutlasts = time.Hour

// Title says which namespace a name belongs to. A name has one from the moment that it is asked for, with or without records.
type Title struct {
	// Owner is the object that asks for the name, or did so last.
	Owner Owner `json:"owner"`
	// Share has the other namespaces that may have the name, and those under it if it is a wildcard.
	Share []string `json:"share,omitempty"`
	// Until is when the title lapses. It is zero while the namespace asks.
	Until time.Time `json:"until,omitzero"`
	// Unseen is true if this cluster knows the owner only from records that an earlier cluster of the same name wrote.
	Unseen bool `json:"unseen,omitempty"`

	// Published is true if an ownership record in the zone says the same.
	Published bool `json:"-"`
	// Contested is true if another namespace has been refused because of the title.
	Contested bool `json:"-"`
	// lapsed is true for a title that is kept only until its records have gone. elsewhere is true if the owner publishes in another zone.
	lapsed, elsewhere bool
	// staleSince is when the records were first seen to point where the owner no longer is.
	staleSince time.Time
}

// admits reports whether the object may have the title's own name, or else one under it. Pools go before namespaces.
func (t *Title) admits(o Owner, ownName bool) bool {
	shared := slices.Contains(t.Share, o.Namespace) && (!ownName || t.elsewhere || !t.Until.IsZero())
	return t.lapsed || o.Namespace == "" || o.Namespace == t.Owner.Namespace || shared
}

// reviewTitles carries the last plan's titles over, and brings them in line with the zone and the claims.
func (p *planner) reviewTitles(claims map[string][]Claim) {
	for name, last := range p.LastTitles {
		title := *last
		title.Published, title.Contested = false, false
		p.Titles[name] = &title
	}
	for name := range claims {
		current, ok := p.ownershipOf(name)
		if !ok {
			continue
		}
		if title := p.Titles[name]; title == nil || title.Owner.Namespace != current.owner.Namespace {
			p.Titles[name] = &Title{Owner: current.owner, Unseen: p.Incarnation != "" && current.incarnation != p.Incarnation}
		}
		p.Titles[name].Owner, p.Titles[name].Published = current.owner, true
	}
	for name, title := range p.Titles {
		i := slices.IndexFunc(claims[name], func(c Claim) bool { return c.Owner == title.Owner })
		if i < 0 {
			i = slices.IndexFunc(claims[name], func(c Claim) bool { return c.Namespace == title.Owner.Namespace })
		}
		switch {
		case p.Frozen(title.Owner):
			title.Until = time.Time{}
		case i >= 0:
			title.give(claims[name][i])
		case title.Until.IsZero():
			title.Until = p.Now.Add(titleOutlasts)
		}
		if title.lapsed = !title.Until.IsZero() && p.due(title.Until); title.lapsed && !title.Published {
			delete(p.Titles, name)
		}
	}
}

func (t *Title) give(c Claim) {
	t.Owner, t.Share, t.Until, t.Unseen, t.elsewhere = c.Owner, c.Share, time.Time{}, false, c.Want == Elsewhere
}

// entitle gives the names that nobody has to those who ask, in the order of the claims. It returns the claims that may go ahead, by name.
func (p *planner) entitle() map[string][]Claim {
	entitled := map[string][]Claim{}
	for _, claim := range p.Claims {
		if p.isForeign(claim.Hostname) {
			// The name has no title. Whether it can be adopted depends on its records.
			entitled[claim.Hostname] = append(entitled[claim.Hostname], claim)
			continue
		}
		if name, title := p.titleOver(claim); title != nil && !title.admits(claim.Owner, name == claim.Hostname) {
			if title.Contested = true; claim.Want == Publish || claim.Want == Reserve {
				p.Problems = append(p.Problems, Problem{claim.Owner, ReasonTaken, whyTaken(claim.Hostname, name, title), claim.Hostname})
			}
			continue
		}
		entitled[claim.Hostname] = append(entitled[claim.Hostname], claim)
		switch title := p.Titles[claim.Hostname]; {
		case title == nil:
			p.Titles[claim.Hostname] = &Title{}
			p.Titles[claim.Hostname].give(claim)
		case !title.Published && (!title.Until.IsZero() || (claim.Namespace == "" && title.Owner.Namespace != "")):
			title.give(claim)
		}
	}
	return entitled
}

// titleOver returns the title to the claim's name, or else to the wildcard that answers for it; nil if there is none.
func (p *planner) titleOver(claim Claim) (string, *Title) {
	name := claim.Hostname
	if title := p.Titles[name]; title != nil {
		return name, title
	}
	// A wildcard directly under the apex would cover the whole zone, so it covers nothing.
	for _, name, _ = strings.Cut(name, "."); len(name) > len(p.Zone.Name); _, name, _ = strings.Cut(name, ".") {
		if title := p.Titles["*."+name]; title != nil {
			return "*." + name, title
		}
		// No wildcard further up answers for what is below a name that exists.
		if title := p.Titles[name]; title != nil && title.Owner.Namespace == claim.Namespace {
			break
		}
	}
	return "", nil
}

func whyTaken(asked, titled string, title *Title) string {
	why := fmt.Sprintf("%s belongs to %s", asked, title.Owner)
	if titled != asked {
		why = fmt.Sprintf("%s is under %s, which belongs to %s", asked, titled, title.Owner)
	}
	if !title.Until.IsZero() {
		return why + " until " + title.Until.UTC().Format(time.RFC3339)
	}
	if titled != asked {
		why += "; that object can list this namespace in " + v1alpha1.DNSShareAnnotation
	}
	return why
}

// ownershipOf returns the name's ownership record, and whether it is this cluster's.
func (p *planner) ownershipOf(name string) (ownership, bool) {
	if records := p.Records[OwnerPrefix+name]; len(records) == 1 {
		current, ok := parseOwnership(records[0])
		return current, ok && (current.cluster == p.Cluster || current.cluster == p.FormerCluster)
	}
	return ownership{}, false
}

func (p *planner) isForeign(name string) bool {
	_, ours := p.ownershipOf(name)
	return !ours && (len(p.Records[OwnerPrefix+name]) > 0 || slices.ContainsFunc(p.Records[name], isAddress))
}
