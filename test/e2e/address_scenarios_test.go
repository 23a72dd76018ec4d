package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestSurgeUpgradeAndRenamedNodeGroupReuseTheAddresses(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ips := f.Reserve(3)
		f.Pool()
		join := func(name, group string) {
			f.JoinAs(sandbox.NodeSpec{Name: name, Labels: map[string]string{"role": "sip", "eks.amazonaws.com/nodegroup": group}})
		}
		// These predate the controller.
		for i := range 3 {
			join(fmt.Sprint("blue-", i), "blue")
		}
		f.Start()
		want := f.AwaitHolderCount(3)
		for i := range 3 {
			old, surge := fmt.Sprint("blue-", i), fmt.Sprint("green-", i)
			join(surge, "green")
			f.AwaitCondition("sip", v1alpha1.ConditionNodesWaiting, "NoFreeAddress", surge)
			f.End(old)
			want[surge] = want[old]
			delete(want, old)
			f.AwaitHolders(want)
		}
		if got := slices.Sorted(maps.Values(want)); !slices.Equal(got, ips) {
			t.Errorf("the addresses in use are %v", got)
		}
	})
}

func TestBadPoolsAreRefusedByName(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	const nodes, tags = "nodeSelector: {all: true}", "addressSelector: {matchTags: {a: b}}"
	for want, spec := range map[string][]string{
		"address selector must not be empty":        {nodes, "addressSelector: {}"},
		"give matchTags, addresses or cidrs":        {nodes, "addressSelector: {matchTags: {}, addresses: []}"},
		"spec.addressSelector: Required":            {nodes},
		"<28/203.0.113.0> must be a CIDR":           {nodes, "addressSelector: {cidrs: [28/203.0.113.0]}"},
		"<203.0.113.15/28> must be a CIDR":          {nodes, "addressSelector: {cidrs: [203.0.113.15/28]}"},
		"<203.0.113.9-203.0.113.1> must be":         {nodes, "addressSelector: {cidrs: [203.0.113.9-203.0.113.1]}"},
		"pools hold IPv4 addresses only":            {nodes, "addressSelector: {cidrs: ['2001:db8::/32']}"},
		"spec.approved: Invalid value":              {nodes, tags, "approved: {addresses: []}"},
		"reserve needs addressSelector.matchTags":   {nodes, "addressSelector: {addresses: [203.0.113.7]}", "reserve: {count: 1}"},
		"with which it tags new addresses":          {nodes, "addressSelector: {matchTags: {a: b}, cidrs: [203.0.113.0/28]}", "reserve: {count: 1}"},
		"spec.reserve.count":                        {nodes, tags, "reserve: {count: 1001}"},
		"spec.nodeSelector: Required":               {tags},
		"<1.2.3> must be an IPv4":                   {nodes, "addressSelector: {addresses: [1.2.3.4, 1.2.3]}"},
		"no spaces, prefix length or leading zeros": {nodes, "addressSelector: {addresses: [1.2.3.4/32]}"},
		"IPv6 is not supported":                     {nodes, "addressSelector: {addresses: [203.0.113.7, '2001:db8::1']}"},
		"each key must be a label key":              {tags, "nodeSelector: {matchLabels: {'a b': c}}"},
		"a blank value dropped its key":             {tags, "nodeSelector: {matchLabels: {}}"},
		"the selector is empty":                     {tags, "nodeSelector: {all: false, matchExpressions: []}"},
		"all: true takes no matchLabels":            {tags, "nodeSelector: {all: true, matchLabels: {a: b}}"},
		"must be 0s, or":                            {nodes, tags, "releaseHold: 5ms"},
		"matchLabels.a":                             {tags, "nodeSelector: {matchLabels: {a: 'b c'}}"},
		"Unsupported value: \"Equals\"":             {tags, "nodeSelector: {matchExpressions: [{key: a, operator: Equals}]}"},
		"In and NotIn need values":                  {tags, "nodeSelector: {matchExpressions: [{key: a, operator: In}]}"},
		"spec.nodeSelector.role":                    {tags, "nodeSelector: {role: sip}"},
		"at least 1s":                               {nodes, tags, "failover: {after: soon}"},
		"taints.untilAssigned":                      {nodes, tags, "taints: {untilAssigned: 'a=b:NoSchedule'}"},
	} {
		mustContain(t, fmt.Sprint(f.Apply(t.Context(), harness.PoolYAML("bad", spec...))), want)
	}
}
