package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"k8s.io/klog/v2"
)

const (
	// maxRequestSize and requestTimeout bound a CONNECT request.
	maxRequestSize, requestTimeout = 8 << 10, 5 * time.Second
	// statusLag is how long a new pod's IP may take to show in its status.
	statusLag = 5 * time.Second
	// dialTimeout is for resolving a name and connecting, together.
	dialTimeout = 10 * time.Second
	// lingerTime is how long a refused client has to read why.
	lingerTime = time.Second
)

// refusal is why a client gets no connection. reason is a label of the metrics.
type refusal struct {
	status          int
	reason, message string
}

// connection is one that a client has opened.
type connection struct {
	client *net.TCPConn
	source netip.Addr
	// proxied is true if the client speaks HTTP, and false on a listen port.
	proxied     bool
	destination destination
	// early is what the client sent right behind its request.
	early []byte

	// The rest is for the log.
	pod     klog.ObjectRef
	address netip.Addr
	dialled netip.AddrPort
}

// keepAlive finds a dead peer, and keeps a NAT from forgetting an idle connection. The rest is left to the kernel, to save system calls.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: -1, Count: -1}

// handle refuses a connection, or starts to pass it on. listen is the port that it came to, or zero for the proxy's.
func (g *Gateway) handle(ctx context.Context, client *net.TCPConn, listen uint16) {
	remote, _ := client.RemoteAddr().(*net.TCPAddr)
	c := &connection{client: client, source: remote.AddrPort().Addr().Unmap(), proxied: listen == 0, destination: g.config.Load().listen[listen]}
	server, refused := (*net.TCPConn)(nil), g.identify(ctx, c)
	switch {
	case refused != nil:
	case !g.slots.TryAcquire(1):
		refused = &refusal{http.StatusServiceUnavailable, "TooManyConnections", fmt.Sprintf("this replica has its limit of %d connections", g.MaxConnections)}
	default:
		if server, refused = g.open(ctx, c); refused != nil {
			g.slots.Release(1)
		}
	}
	if c.report(klog.FromContext(ctx), refused); refused != nil {
		g.refuse(c, refused)
		return
	}
	if c.proxied {
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	}
	// This goroutine's stack has grown, and a connection may idle for hours.
	early := c.early
	g.active.Go(func() {
		defer g.slots.Release(1)
		relay(client, server, early)
	})
}

// identify comes first, so that those who are no clients take none of the clients' connections.
func (g *Gateway) identify(ctx context.Context, c *connection) *refusal {
	pod := g.pods.roster().client(c.source)
	if pod == nil {
		if g.countUnknown(c.source, 1) <= maxUnknown {
			ctx, cancel := context.WithTimeout(ctx, statusLag)
			pod = g.pods.awaitClient(ctx, c.source)
			cancel()
		}
		g.countUnknown(c.source, -1)
	}
	if problem := g.pods.roster().problem; pod == nil && problem != nil {
		return &refusal{http.StatusServiceUnavailable, "ClientsUnknown", problem.Error()}
	}
	if pod == nil {
		return &refusal{http.StatusForbidden, "ClientNotListed", fmt.Sprintf("no running pod in the gateway's from has the IP %s", c.source)}
	}
	c.pod = klog.KObj(pod)
	return nil
}

func (g *Gateway) countUnknown(source netip.Addr, change int) int {
	g.unknownMu.Lock()
	defer g.unknownMu.Unlock()
	count := g.unknown[source] + change
	if g.unknown[source] = count; count == 0 {
		delete(g.unknown, source)
	}
	return count
}

func (g *Gateway) open(ctx context.Context, c *connection) (*net.TCPConn, *refusal) {
	if c.proxied {
		if refused := c.readRequest(); refused != nil {
			return nil, refused
		}
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	ips, refused := g.config.Load().resolve(ctx, g.lookUp, c.destination)
	if refused != nil {
		return nil, refused
	}
	var err error
	for i, ip := range ips {
		if c.address = g.pods.roster().address; !c.address.IsValid() {
			return nil, &refusal{http.StatusServiceUnavailable, "NoAddress", "this replica's node is not known to hold its address"}
		}
		c.dialled = netip.AddrPortFrom(ip, c.destination.port)
		// An IP that is down must leave time for the next.
		dialer := net.Dialer{KeepAliveConfig: keepAlive, Timeout: dialTimeout / time.Duration(min(len(ips)-i, 3))}
		// DialTCP would bind first, and so run out of ports that are in TIME_WAIT.
		var dialled net.Conn
		dialled, err = dialer.DialContext(ctx, "tcp4", c.dialled.String())
		if server, connected := dialled.(*net.TCPConn); connected {
			return server, nil
		}
	}
	return nil, &refusal{http.StatusBadGateway, "Unreachable", err.Error()}
}

func (c *connection) readRequest() (refused *refusal) {
	_ = c.client.SetReadDeadline(time.Now().Add(requestTimeout))
	reader := bufio.NewReaderSize(io.LimitReader(c.client, maxRequestSize), 512)
	request, err := http.ReadRequest(reader)
	if err != nil {
		return &refusal{http.StatusBadRequest, "BadRequest", fmt.Sprintf("a request must be HTTP, of at most 8 KiB, and arrive within %s: %.200q", requestTimeout, err.Error())}
	}
	if request.Method != http.MethodConnect {
		return &refusal{http.StatusMethodNotAllowed, "BadRequest", "the gateway takes only CONNECT; use an https URL, curl's --proxytunnel, or a listen port"}
	}
	_ = c.client.SetReadDeadline(time.Time{})
	c.early, _ = reader.Peek(reader.Buffered())
	c.destination, refused = parseDestination(request.RequestURI)
	return refused
}

func (g *Gateway) refuse(c *connection, r *refusal) {
	defer c.client.Close()
	text := "mooring gateway: " + r.reason + ": " + r.message + "\n"
	if c.proxied {
		// Many clients show only the status line.
		text = fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", r.status, r.reason, len(text), text)
	}
	_ = c.client.SetDeadline(time.Now().Add(lingerTime))
	_, _ = io.WriteString(c.client, text)
	// To close with input unread is to send a reset, which may overtake the answer.
	if _ = c.client.CloseWrite(); g.strangers.TryAcquire(1) {
		defer g.strangers.Release(1)
		_, _ = io.CopyN(io.Discard, c.client, 64*maxRequestSize)
	}
}

func (c *connection) report(logger klog.Logger, refused *refusal) {
	if refused == nil {
		allowed.Inc()
		logger.Info("Connection", "pod", c.pod, "source", c.source.String(), "destination", c.destination.String(), "ip", c.dialled.Addr().String(), "address", c.address.String(), "decision", "Allowed")
		return
	}
	refusals.WithLabelValues(refused.reason).Inc()
	logger.Info("Connection", "pod", c.pod, "source", c.source.String(), "destination", c.destination.String(), "decision", refused.reason, "why", refused.message)
}
