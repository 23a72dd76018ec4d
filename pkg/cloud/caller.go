package cloud

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
)

const defaultTimeout = 30 * time.Second

var (
	calls = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mooring_cloud_calls_total",
		Help: "Cloud API calls, by action and result.",
	}, []string{"action", "result"})
	registerMetrics sync.Once
)

// Action is one operation of a cloud API.
type Action struct {
	// Name is the permission that the action needs.
	Name string
	// Limit is the documented rate limit.
	Limit Limit
	// Mutates is true for an action that changes the cloud.
	Mutates bool
	// Timeout replaces the default deadline of 30 s.
	Timeout time.Duration
}

// KeepAlive is for connections to a cloud. A change to the public IP of this process's own node breaks them without a word, also
// the one on which that change is to be confirmed. The first probe from the new IP is reset, so the call fails in a second instead of in 30.
var KeepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 15}

// Caller paces, fences, bounds and counts cloud calls. It never repeats one, and
// providers turn off their SDK's retries: the workqueue alone retries, so that
// every attempt passes the fence and no lost reply is hidden.
type Caller struct {
	// Transport, if set, carries the SDKs' requests in place of their own. Set it before any provider is made.
	Transport http.RoundTripper

	share   Limit
	fence   func() error
	silence silence

	mu      sync.Mutex
	buckets map[string]*bucket
}

// NewCaller returns a Caller. Fields of share that are not zero replace each
// action's own limit. An error from fence stops a change.
func NewCaller(share Limit, fence func() error) *Caller {
	registerMetrics.Do(func() { legacyregistry.MustRegister(calls) })
	return &Caller{share: share, fence: fence, buckets: map[string]*bucket{}}
}

// Do makes one call. The guard may be nil.
func (c *Caller) Do(ctx context.Context, action Action, guard, call func(context.Context) error) error {
	if err := c.admit(ctx, action, guard); err != nil {
		return fmt.Errorf("%s: %w: %w", action.Name, ErrNotSent, err)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(action.Timeout, defaultTimeout))
	defer cancel()

	c.silence.noteSent()
	err := call(ctx)
	c.silence.noteOutcome(err)
	calls.WithLabelValues(action.Name, result(err)).Inc()
	klog.FromContext(ctx).V(4).Info("Called the cloud", "action", action.Name, "result", result(err))
	if err != nil {
		return fmt.Errorf("%s: %w", action.Name, err)
	}
	return nil
}

// admit checks the fence last, because the steps before it take time.
func (c *Caller) admit(ctx context.Context, action Action, guard func(context.Context) error) error {
	if err := c.bucket(action).wait(ctx); err != nil {
		return err
	}
	if guard != nil {
		if err := guard(ctx); err != nil {
			return err
		}
	}
	if action.Mutates {
		return c.fence()
	}
	return nil
}

func (c *Caller) bucket(action Action) *bucket {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, ok := c.buckets[action.Name]
	if !ok {
		b = newBucket(Limit{QPS: cmp.Or(c.share.QPS, action.Limit.QPS), Burst: cmp.Or(c.share.Burst, action.Limit.Burst)})
		c.buckets[action.Name] = b
	}
	return b
}
