package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/cloud"
)

// history is a zone through several plans.
type history struct {
	t           *testing.T
	records     Records
	last        Plan
	now         time.Time
	incarnation string
}

func newHistory(t *testing.T) *history {
	return &history{t: t, records: Records{}, now: time.Unix(1e9, 0)}
}

// ask returns a Service that is older than any with a higher host number, at 192.0.2.HOST. A negative host has no address.
func ask(namespace string, host int, hostnames string) Source {
	s := Source{Owner: Owner{"Service", namespace, "web"}, Hostnames: hostnames, Created: time.Unix(int64(max(host, -host)), 0), OwnTargets: []string{}}
	if host > 0 {
		s.IPs = []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, byte(host)})}
		s.OwnTargets = []string{s.IPs[0].String()}
	}
	return s
}

// after lets time pass, plans, and requires the zone's address records, such as "www=1".
func (h *history) after(passed time.Duration, want string, sources ...Source) {
	h.t.Helper()
	h.now = h.now.Add(passed)
	for range 2 {
		state, _ := stateFor(h.records, sources...)
		state.Now, state.LastTitles, state.Incarnation = h.now, h.last.Titles, h.incarnation
		h.last = Make(state)
		for _, change := range h.last.Changes {
			h.records.Apply(change)
		}
	}
	var got []string
	for _, name := range slices.Sorted(maps.Keys(h.records)) {
		for _, set := range h.records[name] {
			if isAddress(set) {
				got = append(got, strings.TrimSuffix(name, ".example.com")+"="+strings.ReplaceAll(strings.Join(set.Values, ","), "192.0.2.", ""))
			}
		}
	}
	if strings.Join(got, " ") != want || len(h.last.Changes) > 0 {
		h.t.Errorf("the zone has %q, want %q; changes %v, problems %v", got, want, h.last.Changes, h.last.Problems)
	}
}

func (h *history) wantProblem(text string) {
	h.t.Helper()
	if !strings.Contains(fmt.Sprint(h.last.Problems), text) {
		h.t.Errorf("no problem has %q: %v", text, h.last.Problems)
	}
}

func TestAWildcardCoversTheNamesUnderIt(t *testing.T) {
	h, owner := newHistory(t), ask("a", 5, "*.apps.example.com,*.example.com")
	h.after(0, "early.apps=1", ask("b", 1, "early.apps.example.com"))
	tenant := ask("b", 1, "early.apps.example.com,x.early.apps.example.com,www.example.com,x.apps.example.com,*.y.apps.example.com")
	h.after(0, "*.apps=5 *=5 early.apps=1", owner, ask("b", 1, "early.apps.example.com"))
	h.after(0, "*.apps=5 *=5 early.apps=1 www=1 x.early.apps=1", owner, tenant)
	h.wantProblem("x.apps.example.com is under *.apps.example.com, which belongs to Service/a/web; that object can list this namespace in mooring.dev/dns-share")
	owner.Share = " B ,c"
	h.after(0, "*.apps=5 *=5 *.y.apps=1 early.apps=1 www=1 x.apps=1 x.early.apps=1", owner, tenant)
	owner.Share = ""
	h.after(0, "*.apps=5 *=5 *.y.apps=1 early.apps=1 www=1 x.apps=1 x.early.apps=1", owner, tenant)
}

func TestANameBelongsToWhoAsksFirst(t *testing.T) {
	h, older := newHistory(t), ask("b", 1, "www.example.com")
	h.after(0, "", ask("a", -5, "www.example.com"))
	h.after(2*time.Hour, "", ask("a", -5, "www.example.com"), older)
	h.wantProblem("www.example.com belongs to Service/a/web")
	h.after(0, "www=5", ask("a", 5, "www.example.com"), older)

	h.after(0, "", older)
	h.after(59*time.Minute, "www=6", ask("a", 6, "www.example.com"), older)
	h.after(0, "", older)
	if want := h.now.Add(time.Hour); !h.last.RequeueAt.Equal(want) {
		t.Errorf("the next plan is at %v, want %v", h.last.RequeueAt, want)
	}
	h.after(59*time.Minute, "", older)
	h.after(time.Minute, "www=1", older)
}

func TestABadTTLCostsNoName(t *testing.T) {
	h, owner := newHistory(t), ask("a", 1, "www.example.com")
	owner.TTL = "5m"
	h.after(0, "", owner, ask("b", 2, "www.example.com"))
}

func TestASharedNamePassesAtOnce(t *testing.T) {
	h, owner, heir := newHistory(t), ask("a", 1, "www.example.com"), ask("b", 2, "www.example.com")
	owner.Share = "b"
	waiting := ask("a", -1, "www.example.com")
	waiting.Share = "b"
	h.after(0, "", waiting, heir)
	h.after(0, "www=1", owner, heir)
	h.after(0, "www=2", heir)
}

func TestPoolsGoBeforeNamespaces(t *testing.T) {
	h, pool := newHistory(t), ask("", 9, "www.example.com,sip.apps.example.com,old.example.com")
	waiting, published := ask("a", -1, "www.example.com,*.apps.example.com"), ask("b", 2, "old.example.com")
	h.after(0, "old=2", waiting, published)
	h.after(0, "old=2 sip.apps=9 www=9", waiting, published, pool)
}

func TestRecordsOutlastTheirLoadBalancerByFiveMinutes(t *testing.T) {
	for name, edit := range map[string]func(*Source){
		"no address":                  func(s *Source) { *s = ask("a", -1, s.Hostnames) },
		"another address, a bad TTL":  func(s *Source) { *s = ask("a", 3, s.Hostnames); s.TTL = "5m" },
		"another address, a bad name": func(s *Source) { *s = ask("a", 3, "https://"+s.Hostnames) },
	} {
		t.Run(name, func(t *testing.T) {
			h, owner, tenant := newHistory(t), ask("a", 1, "www.example.com"), ask("b", 2, "www.example.com")
			broken := owner
			edit(&broken)
			h.after(0, "www=1", owner)
			h.after(0, "www=1", broken)
			h.after(4*time.Minute, "www=1", owner)
			h.after(0, "www=1", broken)
			h.after(4*time.Minute, "www=1", broken)
			h.after(time.Minute, "", broken)
			h.last = Plan{}
			h.after(2*time.Hour, "", broken, tenant)
			h.after(0, "www=1", owner, tenant)
		})
	}
}

func TestARebuiltClusterWaitsAnHourForItsObjects(t *testing.T) {
	h, returns := newHistory(t), ask("a", 1, "a.example.com")
	h.incarnation = "first"
	h.after(0, "a=1 b=2", returns, ask("b", 2, "b.example.com"))
	h.incarnation, h.last = "second", Plan{}
	h.after(0, "a=1 b=2", ask("c", 3, "b.example.com"))
	h.after(59*time.Minute, "a=1 b=2", returns)
	// The removal is planned, and the cloud does not take it at first.
	state, _ := stateFor(h.records, returns)
	state.Now, state.LastTitles, state.Incarnation = h.now.Add(time.Minute), h.last.Titles, h.incarnation
	h.last = Make(state)
	h.after(time.Minute, "a=1", returns)
	// The next leader can tell from the record that this cluster has seen the owner.
	h.last = Plan{}
	h.after(0, "")
}

func TestBothVisibilitiesGetARecord(t *testing.T) {
	zones := []cloud.Zone{{ID: "PRIVATE", Name: "example.com", Private: true}, {ID: "PUBLIC", Name: "dev.example.com"}}
	for annotation, want := range map[string][2]Want{"public,private": {Publish, Publish}, "": {Elsewhere, Publish}, "private": {Publish, Elsewhere}} {
		s := source("www.dev.example.com")
		s.Zones = annotation
		claims := BuildDesired([]Source{s}, zones, traits).Claims
		if got := [2]Want{claims["PRIVATE"][0].Want, claims["PUBLIC"][0].Want}; got != want {
			t.Errorf("%q: got %v, want %v", annotation, got, want)
		}
	}
}
