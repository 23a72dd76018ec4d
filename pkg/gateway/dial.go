package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"mooring.dev/mooring/pkg/gateway/rules"
)

const (
	// dialTimeout is for resolving a name and connecting, together.
	dialTimeout = 10 * time.Second
	// nextIPAfter is how long one IP of a name has to answer before the next is tried too. It is RFC 8305's.
	nextIPAfter = 250 * time.Millisecond
)

// Keep-alive probes find a dead peer, and keep a NAT from forgetting an idle connection. The rest is left to the kernel, to save system calls.
// A client is probed more often, because a client that has gone keeps its slot until a probe fails.
var (
	clientKeepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: -1, Count: -1}
	serverKeepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: -1, Count: -1}
)

// lookUp is net.Resolver's LookupNetIP.
type lookUp func(ctx context.Context, network, host string) ([]netip.Addr, error)

// open connects a client to a destination, if a rule allows that.
func (g *Gateway) open(ctx context.Context, c *connection, destination rules.Destination) (*upstream, *refusal) {
	listing := c.client.rules(g.config.Load()).Listing(destination)
	if len(listing) == 0 {
		return nil, notListed(c, destination)
	}
	tcp, rule, refused := g.dial(ctx, listing, destination)
	if refused != nil {
		refused.rule = listing[0].Name
		return nil, refused
	}
	return g.upstreams.add(c, destination, rule.Name, tcp), nil
}

func notListed(c *connection, destination rules.Destination) *refusal {
	return refuse(http.StatusForbidden, "DestinationNotListed", fmt.Sprintf("%.300q is in no rule that selects pod %s", destination.String(), c.client.name()))
}

func (g *Gateway) dial(ctx context.Context, listing rules.Set, destination rules.Destination) (*net.TCPConn, *rules.Rule, *refusal) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	targets, refused := g.resolve(ctx, listing, destination)
	if refused != nil {
		return nil, nil, refused
	}
	if !g.pods.ownAddress().IsValid() {
		return nil, nil, refuse(http.StatusServiceUnavailable, "NoAddress", "this replica's node is not known to hold its address")
	}
	tcp, err := dialFirst(ctx, targets, dialOne)
	if err != nil {
		return nil, nil, refuse(http.StatusBadGateway, "Unreachable", err.Error())
	}
	// The ranges of ClusterIPs may have changed during the dial.
	return tcp, cmp.Or(listing.Dialling(remoteIP(tcp), destination.Port, g.services.get()), listing[0]), nil
}

// resolve returns where the destination may be dialled.
func (g *Gateway) resolve(ctx context.Context, listing rules.Set, destination rules.Destination) (allowed []netip.AddrPort, _ *refusal) {
	found := []netip.Addr{destination.IP()}
	if !found[0].IsValid() {
		var err error
		// The dot keeps the cluster's search domains, where a tenant could make that name, out of it.
		if found, err = g.lookUp(ctx, "ip4", destination.Host+"."); err != nil {
			return nil, refuse(http.StatusBadGateway, "NotResolved", err.Error())
		}
	}
	for _, ip := range found {
		if listing.Dialling(ip.Unmap(), destination.Port, g.services.get()) != nil {
			allowed = append(allowed, netip.AddrPortFrom(ip.Unmap(), destination.Port))
		}
	}
	if len(allowed) == 0 {
		return nil, refuse(http.StatusForbidden, "DestinationNotPublic",
			fmt.Sprintf("%s is at %v; a private IP or a ClusterIP needs a cidr inside its own range, and a link-local IP is never allowed", destination, found))
	}
	return allowed, nil
}

// dialOne avoids DialTCP, which would bind first, and so run out of ports that are in TIME_WAIT.
func dialOne(ctx context.Context, target netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{KeepAliveConfig: serverKeepAlive}
	dialled, err := dialer.DialContext(ctx, "tcp4", target.String())
	tcp, _ := dialled.(*net.TCPConn)
	return tcp, err
}

// dialFirst returns the first connection that succeeds. It tries the next target when the last has failed, or is slow.
// net.Dialer does that only between IPv6 and IPv4.
func dialFirst(ctx context.Context, targets []netip.AddrPort, dial func(context.Context, netip.AddrPort) (*net.TCPConn, error)) (*net.TCPConn, error) {
	if len(targets) == 1 {
		return dial(ctx, targets[0])
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		tcp *net.TCPConn
		err error
	}
	outcomes, returned := make(chan outcome), make(chan struct{})
	defer close(returned)
	try := func(target netip.AddrPort) {
		tcp, err := dial(ctx, target)
		select {
		case outcomes <- outcome{tcp, err}:
		case <-returned:
			if err == nil {
				_ = tcp.Close()
			}
		}
	}

	for started, failed := 0, 0; ; {
		var slow <-chan time.Time
		if started < len(targets) {
			go try(targets[started])
			started++
			slow = time.After(nextIPAfter)
		}
		select {
		case <-slow:
		case o := <-outcomes:
			failed++
			if o.err == nil || failed == len(targets) {
				return o.tcp, o.err
			}
		}
	}
}

func remoteIP(tcp *net.TCPConn) netip.Addr {
	remote, _ := tcp.RemoteAddr().(*net.TCPAddr)
	return remote.AddrPort().Addr().Unmap()
}
