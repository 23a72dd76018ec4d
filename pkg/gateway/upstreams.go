package gateway

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"

	"mooring.dev/mooring/pkg/gateway/rules"
)

// upstream is a connection to a destination, on behalf of one client's connection. It counts its bytes, and has a record in the audit log.
type upstream struct {
	net.Conn
	tcp   *net.TCPConn
	owner *upstreams

	from        *connection
	destination rules.Destination
	rule        string
	// address is the pool's address that it leaves from.
	address netip.Addr
	opened  time.Time

	sent, received             atomic.Int64
	sentMetric, receivedMetric metrics.CounterMetric
	// cutBecause is set if the gateway has ended the connection.
	cutBecause atomic.Pointer[string]
}

func (u *upstream) countSent(size int) {
	u.sent.Add(int64(size))
	u.sentMetric.Add(float64(size))
}

func (u *upstream) countReceived(size int) {
	u.received.Add(int64(size))
	u.receivedMetric.Add(float64(size))
}

func (u *upstream) Write(buffer []byte) (int, error) {
	size, err := u.tcp.Write(buffer)
	u.countSent(size)
	return size, err
}

func (u *upstream) Read(buffer []byte) (int, error) {
	size, err := u.tcp.Read(buffer)
	u.countReceived(size)
	return size, err
}

func (u *upstream) CloseWrite() error { return u.tcp.CloseWrite() }

func (u *upstream) Close() error {
	u.owner.remove(u)
	return u.tcp.Close()
}

// cut ends the client's connection too, with a reset, so that the client does not take what it has for all.
func (u *upstream) cut(because string) {
	u.cutBecause.Store(&because)
	interrupt(u.tcp)
	// A client of plain HTTP may be talking to another destination by now. If it is not, its request fails.
	if u.from.protocol != byHTTPRequest {
		_ = u.from.tcp.SetLinger(0)
		interrupt(u.from.tcp)
	}
}

const addressLost = "the replica's node has lost its address"

// upstreams has the connections that are open.
type upstreams struct {
	audit      audit
	ownAddress func() netip.Addr

	mu   sync.Mutex
	open sets.Set[*upstream]
}

func (s *upstreams) add(from *connection, destination rules.Destination, rule string, tcp *net.TCPConn) *upstream {
	u := &upstream{
		Conn: tcp, tcp: tcp, owner: s, from: from, destination: destination, rule: rule, address: s.ownAddress(), opened: time.Now(),
		sentMetric: relayedBytes.WithLabelValues(rule, "sent"), receivedMetric: relayedBytes.WithLabelValues(rule, "received"),
	}
	s.mu.Lock()
	s.open.Insert(u)
	s.mu.Unlock()
	s.audit.opened(u)
	// The address may have gone during the dial.
	if !s.ownAddress().IsValid() {
		u.cut(addressLost)
	}
	return u
}

func (s *upstreams) remove(u *upstream) {
	s.mu.Lock()
	wasOpen := s.open.Has(u)
	s.open.Delete(u)
	s.mu.Unlock()
	if wasOpen {
		s.audit.closed(u)
	}
}

// cutUnless cuts each connection that may not go on.
func (s *upstreams) cutUnless(mayGoOn func(*upstream) bool, because string) {
	s.mu.Lock()
	open := s.open.UnsortedList()
	s.mu.Unlock()
	for _, u := range open {
		if !mayGoOn(u) {
			u.cut(because)
		}
	}
}
