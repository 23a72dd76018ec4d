package rules

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// wildcard begins a host that stands for every name under the rest.
const wildcard = "*."

// Destination is a lower-case name without its final dot, or an IP, and a port.
type Destination struct {
	Host string
	Port uint16
}

// NewDestination takes a host as people and clients write it.
func NewDestination(host string, port uint16) Destination {
	return Destination{Host: strings.TrimSuffix(normal(host), "."), Port: port}
}

// ParseDestination reads HOST:PORT.
func ParseDestination(text string) (Destination, error) {
	host, port, err := net.SplitHostPort(text)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || number == 0 {
		return Destination{}, fmt.Errorf("%.300q is not HOST:PORT", text)
	}
	return NewDestination(host, uint16(number)), nil
}

func (d Destination) String() string {
	if d == (Destination{}) {
		return ""
	}
	return net.JoinHostPort(d.Host, strconv.Itoa(int(d.Port)))
}

// IP is not valid if the host is a name.
func (d Destination) IP() netip.Addr {
	ip, _ := netip.ParseAddr(d.Host)
	return ip
}

// IsWildcard reports whether the host stands for many names.
func (d Destination) IsWildcard() bool { return strings.HasPrefix(d.Host, wildcard) }

// isHostname allows underscores, which real hosts have. A resolver may take a name whose last label begins with a digit for a number, as with 0x7f.1.
func isHostname(name string) bool {
	if len(validation.IsDNS1123Subdomain(strings.ReplaceAll(name, "_", "a"))) > 0 {
		return false
	}
	first := name[strings.LastIndex(name, ".")+1]
	return first < '0' || first > '9'
}

// Set is the rules that select one pod.
type Set []*Rule

// Listing returns the rules that list the destination.
func (s Set) Listing(d Destination) (listing Set) {
	for _, rule := range s {
		if rule.lists(d) {
			listing = append(listing, rule)
		}
	}
	return listing
}

// Dialling returns the first rule that lets one of its destinations be at that IP, or nil.
func (s Set) Dialling(ip netip.Addr, port uint16, services []netip.Prefix) *Rule {
	if i := slices.IndexFunc(s, func(rule *Rule) bool { return rule.MayDial(ip, port, services) }); i >= 0 {
		return s[i]
	}
	return nil
}

func (r *Rule) lists(d Destination) bool {
	if (r.Hosts.Has(d) && !d.IsWildcard()) || r.covers(d.IP(), d.Port, 0) {
		return true
	}
	for _, parent, more := strings.Cut(d.Host, "."); more; _, parent, more = strings.Cut(parent, ".") {
		if r.Hosts.Has(Destination{wildcard + parent, d.Port}) {
			return isHostname(d.Host)
		}
	}
	return false
}

var (
	// linkLocal has the clouds' metadata servers, and so the node's credentials.
	linkLocal = netip.MustParsePrefix("169.254.0.0/16")
	notPublic = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("10.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),
		netip.MustParsePrefix("127.0.0.0/8"),
		netip.MustParsePrefix("172.16.0.0/12"),
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("192.168.0.0/16"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("224.0.0.0/3"),
		// GKE takes ClusterIPs from this range.
		netip.MustParsePrefix("34.118.224.0/20"),
	}
)

// MayDial reports whether a destination that the rule lists may be at that IP. An IP that is not public needs a cidr
// inside its own range. services are the cluster's ranges of ClusterIPs, which are not public whatever they look like.
func (r *Rule) MayDial(ip netip.Addr, port uint16, services []netip.Prefix) bool {
	if !ip.Is4() || linkLocal.Contains(ip) {
		return false
	}
	for _, ranges := range [][]netip.Prefix{notPublic, services} {
		for _, private := range ranges {
			if private.Contains(ip) {
				return r.covers(ip, port, private.Bits())
			}
		}
	}
	return true
}

// covers reports whether a cidr of at least that many bits has the IP.
func (r *Rule) covers(ip netip.Addr, port uint16, bits int) bool {
	return slices.ContainsFunc(r.Ranges[port], func(prefix netip.Prefix) bool { return prefix.Bits() >= bits && prefix.Contains(ip) })
}
