// Package gateway is a proxy through which any listed pod reaches a partner from a pool's address.
// It runs as that pool's pods under AddressFollowsPod, and has no leader.
package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

// Options are the flags of mooring gateway.
type Options struct {
	Config         string        `long:"config" required:"yes" value-name:"FILE" description:"One entry of the chart's gateways, which is read again every second"`
	Pod            string        `long:"pod" env:"POD_NAME" required:"yes" description:"The name of the gateway's own pod"`
	ProxyAddress   string        `long:"proxy-address" default:":3128" description:"Where to take CONNECT requests. The listen ports are on the same host"`
	MaxConnections int64         `long:"max-connections" default:"20000" description:"How many connections this replica passes on at once"`
	ShutdownDelay  time.Duration `long:"shutdown-delay" default:"5s" description:"How long to go on accepting after SIGTERM, while the nodes take the pod out of the Service"`
}

// maxStrangers bounds the refused connections that are kept open, and maxUnknown those of one source that wait to be identified.
const maxStrangers, maxUnknown = 1000, 256

// Gateway is one replica.
type Gateway struct {
	Options
	pods             *pods
	lookUp           lookUp
	slots, strangers *semaphore.Weighted
	// unknown counts, by source, the connections that wait for that IP to show in a pod's status.
	unknownMu sync.Mutex
	unknown   map[netip.Addr]int

	config           atomic.Pointer[config]
	started, leaving atomic.Bool
	// active counts the listeners and the connections.
	active sync.WaitGroup

	// Only Run uses these: the text of the config, the last problem with it, and the listeners by their listen port.
	text      []byte
	problem   string
	listeners map[uint16]net.Listener
}

// New returns a gateway whose own pod is in that namespace.
func New(options Options, client corev1client.PodsGetter, namespace string) *Gateway {
	registerMetrics()
	return &Gateway{
		Options: options, pods: newPods(client, namespace, options.Pod), lookUp: net.DefaultResolver.LookupNetIP,
		slots: semaphore.NewWeighted(options.MaxConnections), strangers: semaphore.NewWeighted(maxStrangers), listeners: map[uint16]net.Listener{}, unknown: map[netip.Addr]int{},
	}
}

// Ready says why the gateway should get no connections.
func (g *Gateway) Ready() error {
	if g.leaving.Load() {
		return errors.New("it is shutting down")
	}
	// There are no watches to ask before the start.
	known := &roster{}
	if g.started.Load() {
		known = g.pods.roster()
	}
	switch {
	case !known.listed:
		return errors.New("it has yet to list the pods")
	case known.blind:
		return known.problem
	case !known.address.IsValid():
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
	err := g.reload(ctx)
	if err == nil {
		err = g.listen(ctx, 0, g.ProxyAddress)
	}
	if err == nil {
		g.started.Store(true)
		wait.UntilWithContext(stop, func(context.Context) { g.report(ctx, g.reload(ctx)) }, time.Second)
		g.leaving.Store(true)
		time.Sleep(g.ShutdownDelay)
	}
	for _, listener := range g.listeners {
		_ = listener.Close()
	}
	g.active.Wait()
	return err
}

// reload leaves the last good config in force if it fails.
func (g *Gateway) reload(ctx context.Context) error {
	text, err := readConfig(g.Config)
	if err == nil && (g.config.Load() == nil || !bytes.Equal(text, g.text)) {
		var next *config
		if next, err = parseConfig(text); err == nil {
			g.text = text
			g.config.Store(next)
			klog.FromContext(ctx).Info("Loaded the configuration", "file", g.Config)
		}
	}
	if current := g.config.Load(); current != nil {
		g.pods.watch(ctx, current.from)
		err = errors.Join(err, g.keepListeners(ctx, current))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", g.Config, err)
	}
	return nil
}

func (g *Gateway) report(ctx context.Context, err error) {
	if configErrors.Set(0); err == nil {
		g.problem = ""
		return
	}
	if configErrors.Set(1); err.Error() != g.problem {
		g.problem = err.Error()
		klog.FromContext(ctx).Error(err, "The last good configuration stays in force")
	}
}

func (g *Gateway) keepListeners(ctx context.Context, c *config) error {
	for port, listener := range g.listeners {
		if _, wanted := c.listen[port]; !wanted && port != 0 {
			_ = listener.Close()
			delete(g.listeners, port)
		}
	}
	host, _, err := net.SplitHostPort(g.ProxyAddress)
	for port := range c.listen {
		if g.listeners[port] == nil {
			err = errors.Join(err, g.listen(ctx, port, net.JoinHostPort(host, strconv.Itoa(int(port)))))
		}
	}
	return err
}

func (g *Gateway) listen(ctx context.Context, port uint16, address string) error {
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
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
				g.active.Go(func() { g.handle(ctx, client, port) })
			}
		}
	})
	return nil
}
