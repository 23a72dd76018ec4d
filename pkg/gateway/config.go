package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"mooring.dev/mooring/pkg/kube"
)

// maxConfigSize is that of a ConfigMap.
const maxConfigSize = 1 << 20

// file is one entry of the chart's gateways.
type file struct {
	From []struct {
		Namespace string                `json:"namespace"`
		Selector  *metav1.LabelSelector `json:"selector"`
	} `json:"from"`
	To []entry `json:"to"`
	// These are for the chart alone.
	Pool, Replicas, Resources, Tolerations, TerminationGracePeriodSeconds json.RawMessage
}

type entry struct {
	Host   string `json:"host"`
	CIDR   string `json:"cidr"`
	Port   uint16 `json:"port"`
	Listen uint16 `json:"listen"`
}

// config says who may reach what.
type config struct {
	from sets.Set[kube.Selection]
	policy
	// listen has the one destination of each port for plain TCP.
	listen map[uint16]destination
}

func readConfig(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if len(text) > maxConfigSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return text, err
}

func parseConfig(text []byte) (*config, error) {
	var f file
	// A blank selector decodes like one that is left out, and would let the whole namespace in.
	var raw struct {
		From []struct{ Selector json.RawMessage }
	}
	if err := yaml.UnmarshalStrict(text, &f); err != nil {
		return nil, err
	}
	_ = yaml.Unmarshal(text, &raw)
	if len(f.From) == 0 || len(f.To) == 0 {
		return nil, errors.New("both from and to need an entry")
	}
	c := &config{from: sets.New[kube.Selection](), listen: map[uint16]destination{}, policy: policy{hosts: sets.New[destination](), ranges: map[uint16][]netip.Prefix{}}}
	for i, from := range f.From {
		selection := kube.Selection{Namespace: normal(from.Namespace)}
		if len(validation.IsDNS1123Label(selection.Namespace)) > 0 {
			return nil, fmt.Errorf("from[%d]: %q is not a namespace's name", i, from.Namespace)
		}
		if raw.From[i].Selector != nil {
			selector, err := metav1.LabelSelectorAsSelector(from.Selector)
			if err != nil {
				return nil, fmt.Errorf("from[%d]: %w", i, err)
			}
			if selection.Labels = selector.String(); selection.Labels == "" {
				return nil, fmt.Errorf("from[%d]: the selector is empty; to allow the whole namespace, leave it out", i)
			}
		}
		c.from.Insert(selection)
	}
	for i, to := range f.To {
		if err := c.add(to); err != nil {
			return nil, fmt.Errorf("to[%d]: %w", i, err)
		}
	}
	for i, to := range f.To {
		if ip, err := netip.ParseAddr(normal(to.Host)); err == nil && !c.allows(ip, to.Port) {
			return nil, fmt.Errorf("to[%d]: %s is not public, so it needs a cidr with the same port; a link-local IP is never allowed", i, ip)
		}
	}
	return c, nil
}

func (c *config) add(to entry) error {
	_, taken := c.listen[to.Listen]
	switch {
	case to.Port == 0:
		return errors.New("it needs a port")
	case (to.Host == "") == (to.CIDR == ""):
		return errors.New("it needs either a host or a cidr")
	case to.Listen != 0 && to.Host == "":
		return errors.New("listen needs a host, since a client on that port cannot name one")
	case to.Listen != 0 && (taken || to.Listen < 1024):
		return fmt.Errorf("listen is %d, and must be at least 1024 and used once", to.Listen)
	case to.CIDR != "":
		prefix, err := netip.ParsePrefix(normal(to.CIDR))
		if err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() {
			return fmt.Errorf("%q is not an IPv4 range such as 198.51.100.0/24", to.CIDR)
		}
		c.ranges[to.Port] = append(c.ranges[to.Port], prefix)
		return nil
	}
	d := destination{normalHost(to.Host), to.Port}
	labels := strings.Split(d.host, ".")
	// A resolver may take a name whose last label begins with a digit for a number, as with 0x7f.1.
	if ip, _ := netip.ParseAddr(d.host); !ip.Is4() && (len(validation.IsDNS1123Subdomain(d.host)) > 0 || slices.Contains([]byte("0123456789"), labels[len(labels)-1][0])) {
		return fmt.Errorf("%q is neither a name such as api.bank.example nor an IPv4 address", to.Host)
	}
	if c.hosts.Insert(d); to.Listen != 0 {
		c.listen[to.Listen] = d
	}
	return nil
}

func normal(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func normalHost(text string) string { return strings.TrimSuffix(normal(text), ".") }
