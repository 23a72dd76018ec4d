//go:build testbed

package testbed

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	sendPeriod, echoPort = 20 * time.Millisecond, 7007
	// noSilence is the longest gap that a busy machine explains.
	noSilence = 400 * time.Millisecond
)

// datagram is one that the partner got.
type datagram struct {
	at     time.Time
	source netip.Addr
	// sender is the pod's hostname, believed the address that it was told, and process differs from one start to the next.
	sender, believed, process string
	// answer is true if it answers one of the partner's own.
	answer bool
}

// partner is outside the cloud. It knows of the cluster only what arrives.
type partner struct {
	mu    sync.Mutex
	heard []datagram
	asks  []netip.Addr
}

func (b *bed) startPartner() {
	var inbox, outbox *net.UDPConn
	b.onInternet(func() (err error) {
		if inbox, err = net.ListenUDP("udp4", &net.UDPAddr{Port: 9000}); err == nil {
			outbox, err = net.ListenUDP("udp4", nil)
		}
		return err
	})
	p := &b.partner
	go p.receive(inbox, false)
	go p.receive(outbox, true)
	go func() {
		for range time.Tick(sendPeriod) {
			p.mu.Lock()
			for _, ip := range p.asks {
				_, _ = outbox.WriteToUDPAddrPort([]byte("?"), netip.AddrPortFrom(ip, echoPort))
			}
			p.mu.Unlock()
		}
	}()
}

func (p *partner) receive(socket *net.UDPConn, answers bool) {
	for buffer := make([]byte, 512); ; {
		if size, from, err := socket.ReadFromUDPAddrPort(buffer); err == nil {
			fields := strings.Split(string(buffer[:size]), ",")
			p.note(datagram{source: from.Addr(), sender: fields[0], believed: fields[1], process: fields[2], answer: answers})
		}
	}
}

func (p *partner) note(d datagram) {
	p.mu.Lock()
	defer p.mu.Unlock()
	d.at = time.Now()
	p.heard = append(p.heard, d)
}

// ask has the partner keep sending to an address.
func (p *partner) ask(ip netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asks = append(p.asks, ip)
}

// stream picks the datagrams that the partner expects to keep coming.
type stream func(datagram) bool

func from(ip netip.Addr) stream { return func(d datagram) bool { return d.source == ip && !d.answer } }

func answersOf(ip netip.Addr) stream {
	return func(d datagram) bool { return d.source == ip && d.answer }
}

func sentBy(name string) stream {
	return func(d datagram) bool { return d.sender == name && !d.answer }
}

func (p *partner) all(s stream) []datagram {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.heard), func(d datagram) bool { return !s(d) })
}

// silence adds up the stream's gaps from a moment until now.
func (p *partner) silence(s stream, since time.Time) (total time.Duration) {
	for _, d := range append(p.all(s), datagram{at: time.Now()}) {
		if gap := d.at.Sub(since); gap > noSilence {
			total += gap
		}
		if d.at.After(since) {
			since = d.at
		}
	}
	return total
}

// hears returns a condition that holds once each stream has had no silence for a second.
func (p *partner) hears(streams ...stream) func() error {
	return func() error {
		for i, s := range streams {
			if p.silence(s, time.Now().Add(-time.Second)) > 0 {
				return fmt.Errorf("the partner does not hear stream %d of %d", i+1, len(streams))
			}
		}
		return nil
	}
}

// strays counts what came from another address than its sender was told: before that had its own, and after that had left.
func (p *partner) strays() (before, after int) {
	hadIt := map[string]bool{}
	for _, d := range p.all(func(d datagram) bool { return d.believed != "" }) {
		switch {
		case d.believed == d.source.String():
			hadIt[d.process] = true
		case hadIt[d.process]:
			after++
		default:
			before++
		}
	}
	return before, after
}
