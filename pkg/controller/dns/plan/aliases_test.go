package plan

import (
	"reflect"
	"slices"
	"testing"

	"mooring.dev/mooring/pkg/cloud"
)

func TestAliasesAreAdoptedAndStayAliases(t *testing.T) {
	const name = "www.example.com"
	aliases := func(hostname, zone string) (sets []cloud.RecordSet) {
		for _, kind := range []string{"A", "AAAA"} {
			sets = append(sets, cloud.RecordSet{Name: name, Type: kind, Alias: cloud.Alias{Hostname: hostname, ZoneID: zone, EvaluateHealth: true}})
		}
		return sets
	}
	for _, c := range []struct {
		about          string
		existing, next []cloud.RecordSet
	}{
		{"another kind of load balancer", aliases("dualstack.old.example.net", "ZOLD"), aliases("lb.example.net", "ZLB")},
		{"the same kind", aliases("dualstack.old.example.net", "ZLB"), aliases("dualstack.lb.example.net", "ZLB")},
		{"no prefix", aliases("old.example.net", "ZLB"), aliases("lb.example.net", "ZLB")},
	} {
		records := Records{name: slices.Clone(c.existing)}
		sync := func(target string, adopt bool) Plan {
			state, _ := stateFor(records, Source{Owner: web, Hostnames: name, Target: target})
			state.Adopt = adopt
			p := Make(state)
			for _, change := range p.Changes {
				records.Apply(change)
			}
			return p
		}
		if len(sync("old.example.net", false).Changes)+len(sync("lb.example.net", true).Changes) > 0 {
			t.Errorf("%s: taken without --dns-adopt, or from another load balancer", c.about)
		}
		if p := sync("old.example.net", true); len(p.Changes) != 1 || len(p.Changes[0].Remove) > 0 || !reflect.DeepEqual(records[name], c.existing) {
			t.Errorf("%s: the adoption is %+v", c.about, p)
		}
		if sync("lb.example.net", false); !reflect.DeepEqual(records[name], c.next) || len(sync("lb.example.net", false).Changes) > 0 {
			t.Errorf("%s: after a new load balancer, the name has %+v", c.about, records[name])
		}
		if sync("cdn.example.org", false); len(records[name]) != 1 || records[name][0].Type != "CNAME" {
			t.Errorf("%s: for a target that has no alias, the name has %+v", c.about, records[name])
		}
	}
}

func TestANameThatCannotBeACNAMEBecomesAnAliasAgain(t *testing.T) {
	const name = "www.example.com"
	state, _ := stateFor(Records{name: {{Name: name, Type: "TXT", Values: []string{`"heritage=external-dns"`}}}}, Source{Owner: web, Hostnames: name, Target: "lb.example.net"})
	state.Adopt = true
	if p := Make(state); len(p.Changes) != 1 || p.Changes[0].Add[0].Alias.ZoneID != "ZLB" {
		t.Errorf("got %+v", p)
	}
}
