package rules

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBadConfigs(t *testing.T) {
	const from, to = "from: [{namespace: pay}]\n", "to: [{host: bank.example, port: 443}]\n"
	for text, want := range map[string]string{
		"\ufeff" + strings.ReplaceAll(from+"\n"+to, "\n", "\r\n"):                    "<nil>",
		"pool: payments\nreplicas: 2\nresources: {requests: {cpu: 1}}\n" + from + to: "<nil>",
		"":                            "need an entry",
		from + to + "form: []":        `unknown field "form"`,
		to + "from: [{selector: {}}]": "from[0]: \"\" is not a namespace",
		to + "from: [{namespace: pay, selector: {}}]":                                                     "selector is empty",
		to + "from: [{namespace: pay, selector: {matchLabels: }}]":                                        "selector is empty",
		to + "from: [{namespace: a}, {namespace: pay, selector: }]":                                       "from[1]: the selector is empty",
		to + "from: [{namespace: pay, Selector: }]":                                                       "selector is empty",
		from + "to: [{host: 10.1.2.3, port: 22}]":                                                         "needs a cidr",
		from + "to: [{host: bank.example}]":                                                               "needs a port",
		from + "to: [{host: bank.example, port: 70000}]":                                                  "uint16",
		from + "to: [{host: 'https://bank.example', port: 443}]":                                          "neither a name",
		from + "to: [{host: '*.bank.example', port: 443}]":                                                "<nil>",
		from + "to: [{host: acme_eu.bank.example, port: 443}]":                                            "<nil>",
		from + "to: [{host: '*.com', port: 443}]":                                                         "public suffix",
		from + "to: [{host: '*.co.uk', port: 443}]":                                                       "public suffix",
		from + "to: [{host: '*.compute.amazonaws.com', port: 443}]":                                       "public suffix",
		from + "to: [{host: 'a*.bank.example', port: 443}]":                                               "neither a name",
		from + "to: [{host: '*.1.2.3.4', port: 443}]":                                                     "neither a name",
		from + "to: [{host: '*.bank.example', port: 22, listen: 2222}]":                                   "takes no listen",
		"---\n" + from + to + "---\n# nothing\n":                                                          "<nil>",
		from + to + "---\n" + from + to:                                                                   "second YAML document",
		to + "from: [{namespace: pay, selector: {matchLabels: {version: 1.10}}}]":                         "put it in quotes",
		from + to + "rules: {default: {}}":                                                                "cannot have that name",
		from + "to: [{host: '0x7f.1', port: 443}]":                                                        "neither a name",
		from + "to: [{host: '.', port: 443}]":                                                             "neither a name",
		from + "to: [{cidr: 198.51.100.7/24, port: 443}]":                                                 "not an IPv4 range",
		from + "to: [{cidr: 198.51.100.0/24, port: 1, listen: 2222}]":                                     "listen needs a host",
		from + "to: [{host: a.example, port: 1, listen: 2222}, {host: b.example, port: 1, listen: 2222}]": "to[1]: listen is 2222",
	} {
		c, err := Parse([]byte(text), nil)
		if err == nil {
			err = c.Refused
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func mustParse(t *testing.T, text string, previous *Config) *Config {
	t.Helper()
	c, err := Parse([]byte(text), previous)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func reaches(c *Config, namespace, host string, port uint16) bool {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	return len(c.For(pod).Listing(Destination{host, port})) > 0
}

func TestABadRuleIsRefusedAlone(t *testing.T) {
	const rules = `rules:
  payouts: {from: [{namespace: pay}], to: [{host: %s, port: 22, listen: 2222}]}
  reports: {from: [{namespace: finance}], to: [{host: %s, port: 22, listen: %d}]}`
	first := mustParse(t, fmt.Sprintf(rules, "a.example", "b.example", 2223), nil)
	if !reaches(first, "pay", "a.example", 22) || reaches(first, "pay", "b.example", 22) || reaches(first, "finance", "a.example", 22) {
		t.Error("the teams are not kept apart")
	}
	typo := mustParse(t, fmt.Sprintf(rules, "a..example", "c.example", 2223), first)
	if typo.Refused == nil || !reaches(typo, "pay", "a.example", 22) || !reaches(typo, "finance", "c.example", 22) {
		t.Errorf("after a typo, the rules are %v: %v", typo.Rules, typo.Refused)
	}
	clash := mustParse(t, fmt.Sprintf(rules, "a.example", "b.example", 2222), first)
	if clash.Refused == nil || clash.Listen[2222].Host != "a.example" || clash.Listen[2223].Host != "b.example" {
		t.Errorf("after a clash, the ports are %v: %v", clash.Listen, clash.Refused)
	}
}

func TestWhatARuleLists(t *testing.T) {
	c := mustParse(t, `from: [{namespace: pay}]
to:
- {host: " API.bank.example. ", port: 443}
- {host: "*.files.bank.example", port: 443}
- {cidr: 10.9.0.0/16, port: 443}
- {cidr: 0.0.0.0/0, port: 22}`, nil)
	for target, want := range map[string]bool{
		"api.bank.example:443": true, "API.Bank.example.:443": true, "10.9.0.2:443": true, "198.51.100.9:22": true,
		"a.files.bank.example:443": true, "a.b_c.files.bank.example:443": true,
		"files.bank.example:443": false, "*.files.bank.example:443": false, "a/b.files.bank.example:443": false, "xfiles.bank.example:443": false,
		"api.bank.example:22": false, "198.51.100.1:443": false, "x.api.bank.example:443": false, "api.bank.example..:443": false, "user@api.bank.example:443": false,
		"0x7f.1:22": false, "2130706433:22": false, "010.9.0.2:443": false, "[::ffff:10.9.0.2]:443": false, "[::1]:22": false, "localhost:22": false,
	} {
		if d, err := ParseDestination(target); err != nil || reaches(c, "pay", d.Host, d.Port) != want {
			t.Errorf("%s: want %t, with %v", target, want, err)
		}
	}
	for _, bad := range []string{"api.bank.example", "api.bank.example:https", "api.bank.example:65979"} {
		if _, err := ParseDestination(bad); err == nil {
			t.Errorf("%s was read", bad)
		}
	}
}

func TestWhereADestinationMayBe(t *testing.T) {
	rule := mustParse(t, "from: [{namespace: pay}]\nto: [{cidr: 10.9.0.0/16, port: 1}, {cidr: 169.254.0.0/16, port: 1}, {cidr: 0.0.0.0/0, port: 1}]", nil).Rules[0]
	services := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	for ip, want := range map[string]bool{
		"198.51.100.1": true, "10.9.0.1": true,
		"10.0.0.1": false, "169.254.169.254": false, "0.0.0.0": false, "100.64.0.1": false, "127.0.0.1": false, "34.118.224.1": false, "192.0.2.1": false,
	} {
		if rule.MayDial(netip.MustParseAddr(ip), 1, services) != want {
			t.Errorf("%s: want %t", ip, want)
		}
	}
}
