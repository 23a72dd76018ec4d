package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/cloud"
)

var (
	example = cloud.Zone{ID: "Z1", Name: "example.com"}
	traits  = cloud.DNSTraits{ValuesPerSet: 3, ValuesPerChange: 10, BytesPerChange: 1000, Alias: func(hostname string) cloud.Alias {
		if hostname == "lb.example.net" {
			return cloud.Alias{Hostname: hostname, ZoneID: "ZLB"}
		}
		return cloud.Alias{}
	}}
	web = Owner{"Service", "default", "web"}
)

func source(hostnames string) Source {
	return Source{Owner: web, Hostnames: hostnames, IPs: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
}

func stateFor(records Records, sources ...Source) (State, *Desired) {
	w := BuildDesired(sources, []cloud.Zone{example}, traits)
	return State{Zone: example, Records: records, Claims: w.Claims[example.ID], Cluster: "one", Frozen: func(o Owner) bool { return w.Frozen[o] }, Targets: w.Targets, Now: time.Unix(1e9, 0)}, w
}

func TestHostnamesAsPeopleTypeThem(t *testing.T) {
	_, want := stateFor(nil, source("xn--bcher-kva.example.com,*.example.com"))
	for _, typed := range []string{
		" Bücher.Example.COM. , *.EXAMPLE.com,", "\uFEFFbu\u0308cher.example.com\r\n\r\n*.example.com.\r\n", "bücher。example.com,,\u00a0*.example.com",
	} {
		if _, got := stateFor(nil, source(typed)); !reflect.DeepEqual(got, want) || len(got.Claims["Z1"]) != 2 {
			t.Errorf("%q gives %+v", typed, got)
		}
	}
}

func TestBadInputIsNamedAndLosesNothing(t *testing.T) {
	records := Records{}
	state, _ := stateFor(records, source("a.example.com,b.example.com"))
	for _, change := range Make(state).Changes {
		records.Apply(change)
	}
	for want, edit := range map[string]func(*Source){
		"commas go between names": func(s *Source) { s.Hostnames = "a.example.com b.example.com" },
		`"https://a.example.com"`: func(s *Source) { s.Hostnames = "https://a.example.com,b.example.com" },
		"_mooring.a":              func(s *Source) { s.Hostnames += ",_mooring.a.example.com" },
		`\" x`:                    func(s *Source) { s.Hostnames += `,c" x.example.com` },
		"a.*.example.com":         func(s *Source) { s.Hostnames += ",a.*.example.com" },
		"longer than 244":         func(s *Source) { s.Hostnames += "," + strings.Repeat("a.", 120) + "example.com" },
		"outside the zones":       func(s *Source) { s.Hostnames += ",notexample.com" },
		"more than the 1000":      func(s *Source) { s.Hostnames = strings.Repeat("c.example.com,", 1001) },
		`TTL "5m"`:                func(s *Source) { s.TTL = "5m" },
		`zone "private"`:          func(s *Source) { s.Zones = "Private" },
	} {
		s := source("a.example.com,b.example.com")
		edit(&s)
		state, w := stateFor(records, s)
		if changes := Make(state).Changes; len(changes) > 0 || len(w.Problems) != 1 || !strings.Contains(w.Problems[0].Message, want) {
			t.Errorf("%s: changes %v, problems %v", want, changes, w.Problems)
		}
	}
}

func TestOwnershipFormat(t *testing.T) {
	const stored = `"mooring/1 cluster=prod+%22eu%22 object=Service/default/web types=A,AAAA serial=7"`
	want := ownership{`prod "eu"`, "", web, []string{"A", "AAAA"}, 7, ""}
	if got := want.record("a").Values[0]; got != stored {
		t.Errorf("wrote %s", got)
	}
	long := ownership{"c", "4f1c", Owner{Kind: "Ingress", Namespace: "n", Name: strings.Repeat("x", 253)}, []string{"CNAME"}, 7, ""}
	for text, want := range map[string]ownership{stored: want, long.record("a").Values[0]: long} {
		if got, ok := parseOwnership(cloud.RecordSet{Type: "TXT", Values: []string{text}}); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("read %s as %+v", text, got)
		}
	}
	if _, ok := parseOwnership(cloud.RecordSet{Type: "TXT", Values: []string{strings.Replace(stored, "/1", "/2", 1)}}); ok {
		t.Error("a later format was taken for ours")
	}
}

func TestTheOtherFamilyIsLeftAlone(t *testing.T) {
	theirs := cloud.RecordSet{Name: "a.example.com", Type: "AAAA", Values: []string{"2001:db8::1"}}
	records := Records{"a.example.com": {theirs}}
	records.Apply(Change{Add: []cloud.RecordSet{
		{Name: theirs.Name, Type: "A", TTL: 300, Values: []string{"192.0.2.1"}}, ownership{"one", "", web, []string{"A"}, 7, ""}.record(theirs.Name),
	}})
	state, _ := stateFor(records)
	records.Apply(Make(state).Changes[0])
	if !reflect.DeepEqual(records, Records{theirs.Name: {theirs}}) {
		t.Errorf("left %v", records)
	}
}

var names = []string{"example.com", "a.example.com", "b.example.com", "*.example.com", "c.b.example.com", "d.example.com"}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomSources(r *rand.Rand) (sources []Source) {
	for i := range 4 {
		s := Source{
			Owner: Owner{"Service", pick(r, "default", "default", "default", "other"), fmt.Sprint(i)}, Created: time.Unix(r.Int64N(3), 0), TTL: pick(r, "", "", "60", "x"), AnyTTL: r.IntN(4) == 0,
			Hostnames: pick(r, names...) + "," + pick(r, names...), Target: pick(r, "", "lb.example.net", "other.example.net"),
		}
		for range r.IntN(3) {
			s.IPs = append(s.IPs, netip.MustParseAddr(pick(r, "192.0.2.1", "192.0.2.2", "2001:db8::1")))
		}
		if r.IntN(4) > 0 {
			sources = append(sources, s)
		}
	}
	return sources
}

// meddle is a person, or another cluster.
func meddle(r *rand.Rand, records Records) {
	name := pick(r, names...)
	set := pick(r,
		cloud.RecordSet{Name: name, Type: "A", TTL: 300, Values: []string{pick(r, "192.0.2.1", "198.51.100.1")}, Routed: r.IntN(5) == 0},
		cloud.RecordSet{Name: name, Type: "AAAA", TTL: 60, Values: []string{"2001:DB8:0::1"}},
		cloud.RecordSet{Name: name, Type: "CNAME", TTL: 300, Values: []string{"Other.example.net"}},
		cloud.RecordSet{Name: name, Type: pick(r, "MX", "TXT", "NS"), Values: []string{"x"}},
		cloud.RecordSet{Name: OwnerPrefix + name, Type: "TXT", Values: []string{`"hello"`}},
		ownership{"two", "", Owner{"Service", "default", "0"}, []string{"A"}, 7, ""}.record(name))
	records.Set(set.Name, slices.DeleteFunc(slices.Clone(records[set.Name]), func(old cloud.RecordSet) bool {
		return old.Type == set.Type || old.Type == "CNAME" || set.Type == "CNAME"
	}))
	if r.IntN(3) > 0 {
		records.Apply(Change{Add: []cloud.RecordSet{set}})
	}
}

// check holds a change to the providers' rules, and to the rules of ownership.
func check(state State, change Change) error {
	marks := state.Records[OwnerPrefix+change.Hostname]
	ours := len(marks) == 1 && strings.Contains(marks[0].Values[0], " cluster=one ")
	switch taken := slices.ContainsFunc(state.Records[change.Hostname], isAddress); {
	case !ours && (len(marks) > 0 || len(change.Remove) > 0 && !state.Adopt || taken && !state.Adopt):
		return fmt.Errorf("the name is foreign")
	case ours && !reflect.DeepEqual(change.Remove[0], marks[0]):
		return fmt.Errorf("it does not depend on the ownership record")
	}
	after := maps.Clone(state.Records)
	for _, set := range change.Remove {
		if set.Routed || (!isAddress(set) && set.Name == change.Hostname) || !slices.ContainsFunc(after[set.Name], func(s cloud.RecordSet) bool { return reflect.DeepEqual(s, set) }) {
			return fmt.Errorf("%v may not be removed", set)
		}
		if !ours && !slices.ContainsFunc(change.Add, func(s cloud.RecordSet) bool { return sameValues(s, set) }) {
			return fmt.Errorf("adoption changes the values of %v", set)
		}
		after.Apply(Change{Remove: []cloud.RecordSet{set}})
	}
	for _, set := range change.Add {
		if slices.ContainsFunc(after[set.Name], func(s cloud.RecordSet) bool { return s.Type == set.Type || s.Type == "CNAME" || set.Type == "CNAME" }) {
			return fmt.Errorf("%v conflicts", set)
		}
		after.Apply(Change{Add: []cloud.RecordSet{set}})
	}
	return nil
}

func TestPlansConvergeAndTouchNothingForeign(t *testing.T) {
	changes := 0
	for seed := range uint64(400) {
		r, records := rand.New(rand.NewPCG(seed, 0)), Records{"example.com": {{Name: "example.com", Type: "SOA", Values: []string{"x"}}}}
		for range 15 {
			meddle(r, records)
			state, _ := stateFor(records, randomSources(r)...)
			state.Adopt = seed%2 == 0
			first := Make(state)
			state.LastTitles = first.Titles
			for _, change := range first.Changes {
				if err := check(state, change); err != nil {
					t.Fatalf("seed %d: %+v: %v", seed, change, err)
				}
				records.Apply(change)
				changes++
			}
			if again := Make(state).Changes; len(again) > 0 {
				t.Fatalf("seed %d: planned again: %+v", seed, again)
			}
		}
	}
	if changes < 4000 {
		t.Errorf("only %d changes were tried", changes)
	}
}

func TestANameGoesToTheOldestThatCanHaveIt(t *testing.T) {
	blue, green := source("www.example.com"), source("www.example.com")
	green.Name, green.Created, green.IPs = "green", time.Unix(1, 0), []netip.Addr{netip.MustParseAddr("192.0.2.2")}
	state, _ := stateFor(Records{"www.example.com": {{Name: "www.example.com", Type: "A", TTL: 300, Values: []string{"192.0.2.2"}}}}, blue, green)
	state.Adopt = true
	if p := Make(state); len(p.Changes) != 1 || p.Changes[0].Owner != green.Owner || len(p.Problems) != 1 || p.Problems[0].Owner != blue.Owner {
		t.Errorf("got %+v", p)
	}
}
