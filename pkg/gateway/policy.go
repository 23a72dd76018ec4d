package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
)

// destination is a lower-case name without its final dot, or an IP, and a port.
type destination struct {
	host string
	port uint16
}

func (d destination) String() string { return net.JoinHostPort(d.host, strconv.Itoa(int(d.port))) }

func parseDestination(text string) (destination, *refusal) {
	host, port, err := net.SplitHostPort(text)
	number, _ := strconv.ParseUint(port, 10, 32)
	if err != nil || number == 0 || number > 65535 {
		return destination{}, &refusal{http.StatusBadRequest, "BadRequest", fmt.Sprintf("%.300q is not HOST:PORT", text)}
	}
	return destination{normalHost(host), uint16(number)}, nil
}

// policy is the destinations that are listed.
type policy struct {
	hosts  sets.Set[destination]
	ranges map[uint16][]netip.Prefix
}

var (
	// linkLocal has the clouds' metadata servers, and so the node's credentials.
	linkLocal = netip.MustParsePrefix("169.254.0.0/16")
	notPublic = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("127.0.0.0/8"),
		netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.0.0.0/24"), netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("224.0.0.0/3"),
	}
)

// lookUp is net.Resolver's LookupNetIP.
type lookUp func(ctx context.Context, network, host string) ([]netip.Addr, error)

// resolve returns the IPs that may be dialled for a destination.
func (p *policy) resolve(ctx context.Context, lookUp lookUp, d destination) ([]netip.Addr, *refusal) {
	literal, _ := netip.ParseAddr(d.host)
	if !p.hosts.Has(d) && !p.covers(literal, d.port, 0) {
		return nil, &refusal{http.StatusForbidden, "DestinationNotListed", fmt.Sprintf("%.300q is not in the gateway's to", d.String())}
	}
	found := []netip.Addr{literal}
	if !literal.IsValid() {
		var err error
		// The dot keeps the cluster's search domains, where a tenant could make that name, out of it.
		if found, err = lookUp(ctx, "ip4", d.host+"."); err != nil {
			return nil, &refusal{http.StatusBadGateway, "NotResolved", err.Error()}
		}
	}
	var allowed []netip.Addr
	for _, ip := range found {
		if ip = ip.Unmap(); p.allows(ip, d.port) {
			allowed = append(allowed, ip)
		}
	}
	if len(allowed) == 0 {
		return nil, &refusal{http.StatusForbidden, "DestinationNotPublic", fmt.Sprintf("%s is at %v; a private IP needs a cidr inside its own range, and a link-local one is never allowed", d, found)}
	}
	return allowed, nil
}

// allows reports whether a destination that is listed may be at that IP.
func (p *policy) allows(ip netip.Addr, port uint16) bool {
	i := slices.IndexFunc(notPublic, func(r netip.Prefix) bool { return r.Contains(ip) })
	return ip.Is4() && !linkLocal.Contains(ip) && (i < 0 || p.covers(ip, port, notPublic[i].Bits()))
}

// covers reports whether a cidr of at least that many bits has the IP.
func (p *policy) covers(ip netip.Addr, port uint16, bits int) bool {
	return slices.ContainsFunc(p.ranges[port], func(r netip.Prefix) bool { return r.Bits() >= bits && r.Contains(ip) })
}
