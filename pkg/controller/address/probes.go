package address

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"mooring.dev/mooring/pkg/controller/address/plan"
)

// kubeletPort is open between the nodes of most clusters. A refusal is as good an answer, so a kubelet need not listen there.
const kubeletPort = 10250

// Dial opens a TCP connection.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// probes owns whether the nodes' machines answer.
type probes struct {
	dial Dial
	// changed is told when a node begins or stops answering.
	changed func()

	mu      sync.Mutex
	targets map[string]netip.Addr
	results map[string]plan.Probe
	stop    context.CancelFunc
}

func newProbes(dial Dial, changed func()) *probes {
	if dial == nil {
		dial = (&net.Dialer{KeepAlive: -1}).DialContext
	}
	return &probes{dial: dial, changed: changed, results: map[string]plan.Probe{}}
}

// watch has these nodes probed from now on, and no others.
func (p *probes) watch(ctx context.Context, nodes map[string]netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	targets := make(map[string]netip.Addr, len(nodes))
	for name, ip := range nodes {
		// An instance is without a description for a moment after each change.
		targets[name] = cmp.Or(ip, p.targets[name])
	}
	maps.DeleteFunc(p.results, func(name string, _ plan.Probe) bool { return targets[name] != p.targets[name] })
	switch p.targets = targets; {
	case len(targets) > 0 && p.stop == nil:
		ctx, p.stop = context.WithCancel(ctx)
		go wait.NonSlidingUntilWithContext(ctx, p.probeAll, plan.ProbePeriod)
	case len(targets) == 0 && p.stop != nil:
		p.stop()
		p.stop = nil
	}
}

func (p *probes) probeAll(ctx context.Context) {
	p.mu.Lock()
	targets := p.targets
	p.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, plan.ProbePeriod)
	defer cancel()
	var running sync.WaitGroup
	for name, ip := range targets {
		if ip.IsValid() {
			running.Go(func() { p.note(name, ip, p.answers(ctx, ip)) })
		}
	}
	running.Wait()
}

func (p *probes) answers(ctx context.Context, ip netip.Addr) bool {
	connection, err := p.dial(ctx, "tcp", netip.AddrPortFrom(ip, kubeletPort).String())
	if err != nil {
		return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET)
	}
	if tcp, ok := connection.(*net.TCPConn); ok {
		// A reset leaves no socket in TIME_WAIT, and no lasting entry in a connection table.
		_ = tcp.SetLinger(0)
	}
	_ = connection.Close()
	return true
}

func (p *probes) note(name string, ip netip.Addr, answered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.targets[name] != ip {
		return
	}
	before := p.results[name]
	after := plan.Probe{Answered: before.Answered, Missed: before.Missed + 1}
	if answered {
		after = plan.Probe{Answered: time.Now()}
	}
	if p.results[name] = after; after.Answers() != before.Answers() || after.Missed == plan.MissedProbes {
		p.changed()
	}
}

func (p *probes) all() map[string]plan.Probe {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.results)
}

// rereadWitnesses gives a recheck the holder's Lease and probe as they are now, if the failover rests on those.
func (c *addressController) rereadWitnesses(ctx context.Context, r *plan.Recheck, death plan.Death, node string) (err error) {
	if death.Heartbeat != "" {
		r.Heartbeat, err = c.heartbeats.read(ctx, node)
		r.Probe = c.probes.all()[node]
	}
	r.Now, r.LastOutage = time.Now(), c.LastOutage()
	return err
}
