// Package gateway is a proxy through which any listed pod reaches a partner from a pool's address.
// It runs as that pool's pods under AddressFollowsPod, and has no leader.
package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/gateway/rules"
)

// Options are the flags of mooring gateway.
type Options struct {
	Config         string        `long:"config" required:"yes" value-name:"FILE" description:"One entry of the chart's gateways, which is read again every second"`
	Pod            string        `long:"pod" env:"POD_NAME" required:"yes" description:"The name of the gateway's own pod"`
	ProxyAddress   string        `long:"proxy-address" default:":3128" description:"Where to take CONNECT, TLS and plain HTTP. The listen ports are on the same host"`
	MaxConnections int           `long:"max-connections" default:"20000" description:"How many connections this replica passes on at once"`
	ShutdownDelay  time.Duration `long:"shutdown-delay" default:"5s" description:"How long to go on accepting after SIGTERM, while the nodes take the pod out of the Service"`
}

const (
	// maxUnidentified bounds the connections that wait for their IP to show in a pod's status, and maxLingering the refused ones that are kept open.
	maxUnidentified, maxLingering = 1000, 250
	// maxGreeting bounds the connections whose first bytes are being read, and maxPlainHTTP those of plain HTTP. Each takes several times a tunnel's memory.
	maxGreeting, maxPlainHTTP = 1000, 1000
	// maxConfigSize is that of a ConfigMap.
	maxConfigSize = 1 << 20
)

// Gateway is one replica.
type Gateway struct {
	Options
	pods      *pods
	services  *serviceRanges
	lookUp    lookUp
	audit     audit
	upstreams *upstreams

	slots, unidentified, lingering, greeting, plainHTTP *slots

	config  atomic.Pointer[rules.Config]
	leaving atomic.Bool
	// closing ends when the listeners have been closed.
	closing context.Context
	// active counts the listeners and the connections.
	active sync.WaitGroup

	// Only Run uses these: the text of the config, the last problem with it, and the listeners by their listen port.
	text      []byte
	problem   string
	listeners map[uint16]net.Listener
	// recheckUntil is how long the open connections are compared with the config.
	recheckUntil time.Time
}

// New returns a gateway whose own pod is in that namespace.
func New(logger klog.Logger, options Options, client kubernetes.Interface, namespace string) *Gateway {
	registerMetrics()
	g := &Gateway{
		Options: options, services: newServiceRanges(client.NetworkingV1()), lookUp: net.DefaultResolver.LookupNetIP, audit: audit{logger},
		slots: newSlots(options.MaxConnections), unidentified: newSlots(maxUnidentified), lingering: newSlots(maxLingering),
		greeting: newSlots(maxGreeting), plainHTTP: newSlots(maxPlainHTTP), listeners: map[uint16]net.Listener{},
	}
	g.pods = newPods(client.CoreV1(), namespace, options.Pod, g.ownPodChanged)
	g.upstreams = &upstreams{audit: g.audit, ownAddress: g.pods.ownAddress, open: sets.New[*upstream]()}
	return g
}

// ownPodChanged cuts the connections when the address has gone. They would only hang, and their clients could not tell.
func (g *Gateway) ownPodChanged(pod *corev1.Pod) {
	if pod != nil && !pool.HasItsAddress(pod) {
		g.upstreams.cutUnless(func(*upstream) bool { return false }, addressLost)
	}
}

// Ready says why the gateway should get no connections.
func (g *Gateway) Ready() error {
	switch clients := g.pods.health(); {
	case g.leaving.Load():
		return errors.New("it is shutting down")
	case !clients.listed || !g.services.answered.Load():
		return errors.New("it has yet to list the pods and the ServiceCIDRs")
	case clients.blind:
		return clients.problem
	case !g.pods.ownAddress().IsValid():
		return errors.New("its node is not known to hold its address")
	default:
		return nil
	}
}

// Run serves until stop ends. It then leaves the Service, and returns once the last connection has ended.
func (g *Gateway) Run(stop context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	if g.MaxConnections < 1 {
		return errors.New("--max-connections must be at least 1")
	}
	closing, closeIdle := context.WithCancel(ctx)
	defer closeIdle()
	g.closing = closing

	err := g.start(ctx)
	if err == nil {
		wait.UntilWithContext(stop, func(context.Context) { g.report(ctx, g.sync(ctx)) }, time.Second)
		g.leaving.Store(true)
		time.Sleep(g.ShutdownDelay)
	}
	for _, listener := range g.listeners {
		_ = listener.Close()
	}
	closeIdle()
	g.active.Wait()
	return err
}

// start fails unless some rule is in force. One team's bad rule must not keep a new replica from serving the others.
func (g *Gateway) start(ctx context.Context) error {
	if err := g.reload(ctx); err != nil {
		return fmt.Errorf("%s: %w", g.Config, err)
	}
	if config := g.config.Load(); len(config.Rules) == 0 {
		return fmt.Errorf("%s: %w", g.Config, config.Refused)
	}
	go g.services.run(ctx)
	return g.listen(ctx, 0, g.ProxyAddress)
}

// sync brings the watches and the listeners in line with the file, and returns what is wrong with that.
func (g *Gateway) sync(ctx context.Context) error {
	err := g.reload(ctx)
	config := g.config.Load()
	err = errors.Join(err, config.Refused, g.keepListeners(ctx, config))
	g.pods.watch(ctx, config.Namespaces())
	return err
}

// reload leaves the last good config in force if it fails.
func (g *Gateway) reload(ctx context.Context) error {
	previous := g.config.Load()
	text, err := readConfig(g.Config)
	if err != nil {
		return err
	}
	if previous == nil || !bytes.Equal(text, g.text) {
		next, err := rules.Parse(text, previous)
		if err != nil {
			return err
		}
		g.text = text
		g.config.Store(next)
		g.recheckUntil = time.Now().Add(dialTimeout + time.Second)
		klog.FromContext(ctx).Info("Loaded the configuration", "file", g.Config, "rules", len(next.Rules))
	}
	// A connection that was being dialled under the previous config may open after the change.
	if time.Now().Before(g.recheckUntil) {
		g.upstreams.cutUnless(g.isStillAllowed, "no rule allows it any more")
	}
	return nil
}

// isStillAllowed judges by the pod as it was when it connected.
func (g *Gateway) isStillAllowed(u *upstream) bool {
	listing := u.from.client.rules(g.config.Load()).Listing(u.destination)
	return listing.Dialling(remoteIP(u.tcp), u.destination.Port, g.services.get()) != nil
}

func readConfig(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if len(text) > maxConfigSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return text, err
}

func (g *Gateway) report(ctx context.Context, err error) {
	if err == nil {
		configErrors.Set(0)
		g.problem = ""
		return
	}
	configErrors.Set(1)
	if err.Error() != g.problem {
		g.problem = err.Error()
		klog.FromContext(ctx).Error(err, "The last good version stays in force", "file", g.Config)
	}
}

func (g *Gateway) keepListeners(ctx context.Context, c *rules.Config) error {
	for port, listener := range g.listeners {
		if _, wanted := c.Listen[port]; !wanted && port != 0 {
			_ = listener.Close()
			delete(g.listeners, port)
		}
	}
	host, _, err := net.SplitHostPort(g.ProxyAddress)
	for port := range c.Listen {
		if g.listeners[port] == nil {
			err = errors.Join(err, g.listen(ctx, port, net.JoinHostPort(host, strconv.Itoa(int(port)))))
		}
	}
	return err
}

func (g *Gateway) listen(ctx context.Context, port uint16, address string) error {
	config := net.ListenConfig{KeepAliveConfig: clientKeepAlive}
	// Go's default would let a connection go on from other IPs than the one that identified its client.
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	g.listeners[port] = listener
	g.active.Go(func() {
		for {
			accepted, err := listener.Accept()
			switch client, _ := accepted.(*net.TCPConn); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				klog.FromContext(ctx).Error(err, "Cannot accept a connection")
				time.Sleep(100 * time.Millisecond)
			default:
				g.active.Go(func() { g.serve(ctx, client, port) })
			}
		}
	})
	return nil
}
