package gateway

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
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
		from + "to: [{host: '*.bank.example', port: 443}]":                                                "neither a name",
		from + "to: [{host: '0x7f.1', port: 443}]":                                                        "neither a name",
		from + "to: [{host: '.', port: 443}]":                                                             "neither a name",
		from + "to: [{cidr: 198.51.100.7/24, port: 443}]":                                                 "not an IPv4 range",
		from + "to: [{cidr: 198.51.100.0/24, port: 1, listen: 2222}]":                                     "listen needs a host",
		from + "to: [{host: a.example, port: 1, listen: 2222}, {host: b.example, port: 1, listen: 2222}]": "to[1]: listen is 2222",
	} {
		if _, err := parseConfig([]byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestDestinations(t *testing.T) {
	c, err := parseConfig([]byte(`from: [{namespace: pay}]
to:
- {host: " API.bank.example. ", port: 443}
- {host: private.example, port: 443}
- {host: peered.example, port: 443}
- {host: metadata.example, port: 443}
- {host: mixed.example, port: 443}
- {cidr: 10.9.0.0/16, port: 443}
- {cidr: 169.254.0.0/16, port: 443}
- {cidr: 0.0.0.0/0, port: 22}`))
	if err != nil {
		t.Fatal(err)
	}
	answers := map[string]string{
		"api.bank.example.": "198.51.100.1", "private.example.": "10.0.0.1", "peered.example.": "10.9.0.1", "metadata.example.": "169.254.169.254", "mixed.example.": "127.0.0.1 ::ffff:198.51.100.2",
	}
	lookUp := func(_ context.Context, _, host string) (ips []netip.Addr, _ error) {
		if answers[host] == "" {
			t.Errorf("%q was resolved", host)
		}
		for text := range strings.FieldsSeq(answers[host]) {
			ips = append(ips, netip.MustParseAddr(text))
		}
		return ips, nil
	}
	const notListed, notPublic = "DestinationNotListed", "DestinationNotPublic"
	for target, want := range map[string]string{
		"api.bank.example:443": "[198.51.100.1]", "API.Bank.example.:443": "[198.51.100.1]", "peered.example:443": "[10.9.0.1]", "mixed.example:443": "[198.51.100.2]",
		"10.9.0.2:443": "[10.9.0.2]", "198.51.100.9:22": "[198.51.100.9]",
		"api.bank.example:22": notListed, "198.51.100.1:443": notListed, "x.api.bank.example:443": notListed, "api.bank.example..:443": notListed, "user@api.bank.example:443": notListed,
		"0x7f.1:22": notListed, "2130706433:22": notListed, "010.9.0.2:443": notListed, "[::ffff:10.9.0.2]:443": notListed, "[::1]:22": notListed, "localhost:22": notListed,
		"private.example:443": notPublic, "metadata.example:443": notPublic, "169.254.169.254:443": notPublic, "10.9.0.2:22": notPublic, "0.0.0.0:22": notPublic, "100.64.0.1:22": notPublic,
		"api.bank.example": "BadRequest", "api.bank.example:https": "BadRequest", "api.bank.example:65979": "BadRequest",
	} {
		var ips []netip.Addr
		d, refused := parseDestination(target)
		if refused == nil {
			ips, refused = c.resolve(t.Context(), lookUp, d)
		}
		got := fmt.Sprint(ips)
		if refused != nil {
			got = refused.reason
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
}
