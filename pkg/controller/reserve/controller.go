// Package reserve reserves addresses until each pool that asks for it has its count. It never gives one back.
//
// A cloud cannot be asked for "one address, unless you have given me that already". So each request is
// stored in the pool's status before it is sent, and is sent once. It counts as an address until a
// listing shows its outcome, the cloud refuses it, or it can no longer take effect.
package reserve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
)

const (
	// sendWithin is how long after it was stored a request may be sent.
	sendWithin = time.Minute
	// slowRetry is the time between requests after a refusal, such as for the quota.
	slowRetry = 5 * time.Minute
	// quickPoll is the time between listings while one is expected to change.
	quickPoll = 2 * time.Second
)

// Config is what the controller needs besides its environment.
type Config struct {
	// Cloud must be a cloud.Reserver too.
	Cloud cloud.Addresses
	// ResyncPeriod is how often the addresses are counted, and SettleTime how long a listing may lag behind a change.
	ResyncPeriod, SettleTime time.Duration
}

type reserveController struct {
	*controller.Env
	Config
	reserver cloud.Reserver
	pools    *kube.Cache[*v1alpha1.AddressPool]
	records  *kube.Cache[*v1alpha1.PublicAddress]
	// job serves all pools, because they share the listing and the quota, and may share addresses.
	job *controller.Job

	// The rest is the job's own.

	// unsent has the requests that are known to have reserved nothing, and granted those that have reserved an address, each with a time.
	unsent, granted map[string]time.Time
	refusals        map[types.UID]refusal
	// emptySince is when the listings became empty, if they are.
	emptySince time.Time
}

// refusal is the cloud's last answer to a pool's request, if that was no.
type refusal struct {
	err        error
	at         time.Time
	generation int64
}

// New returns the reserve controller.
func New(env *controller.Env, config Config) (controller.Interface, error) {
	reserver, ok := config.Cloud.(cloud.Reserver)
	if !ok {
		return nil, errors.New("this cloud cannot reserve addresses")
	}
	c := &reserveController{
		Env: env, Config: config, reserver: reserver, pools: env.AddressPools(), records: env.PublicAddresses(),
		unsent: map[string]time.Time{}, granted: map[string]time.Time{}, refusals: map[types.UID]refusal{},
	}
	c.job = controller.NewJob(env, "reserve", c.sync)
	return c, nil
}

func (c *reserveController) Synced() bool { return c.pools.Synced() && c.records.Synced() }

func (c *reserveController) Run(ctx context.Context) {
	c.pools.OnChange(func(before, after *v1alpha1.AddressPool) {
		switch {
		case after == nil:
		case before == nil || before.Generation != after.Generation:
			c.job.Now()
		case after.Spec.Reserve != nil && addresspool.ReserveGoal(after, 0) > addresspool.ReserveGoal(before, 0):
			c.job.Now()
		}
	})
	c.job.Run(ctx)
}

func (c *reserveController) sync(ctx context.Context) (err error) {
	pools := c.pools.List()
	c.forgetFinished(pools)
	var l *listing
	for _, pool := range pools {
		if pool.Spec.Reserve == nil || !addresspool.Compile(pool, nil).Live() {
			err = errors.Join(err, c.standDown(ctx, pool))
			continue
		}
		if l == nil {
			c.job.After(c.ResyncPeriod)
			var failure error
			if l, failure = c.list(ctx); failure != nil {
				return failure
			}
		}
		if failure := c.syncPool(ctx, pool, l); failure != nil {
			err = errors.Join(err, fmt.Errorf("pool %s: %w", pool.Name, failure))
		}
	}
	return err
}

func (c *reserveController) list(ctx context.Context) (*listing, error) {
	l := &listing{
		at: time.Now(), byIP: map[netip.Addr]cloud.Address{}, byRequest: map[string]cloud.Address{},
		settle: c.SettleTime, patience: sendWithin + c.Cloud.Traits().Timing.LongestCallDelay + c.SettleTime,
	}
	addresses, err := c.Cloud.List(ctx)
	if err != nil || len(addresses) > 0 {
		c.emptySince = time.Time{}
	} else if c.emptySince.IsZero() {
		c.emptySince = l.at
	}
	if err != nil {
		return nil, err
	}
	for _, address := range addresses {
		l.byIP[address.IP] = address
		if id := c.reserver.RequestOf(address); id != "" {
			l.byRequest[id] = address
		}
	}
	l.doubtful = len(addresses) == 0 && l.at.Sub(c.emptySince) < c.SettleTime
	return l, nil
}

func (c *reserveController) forgetFinished(pools []*v1alpha1.AddressPool) {
	// A request whose write had no reply may be stored, and yet not be in the cache.
	old := func(_ string, at time.Time) bool { return time.Since(at) > time.Hour }
	maps.DeleteFunc(c.unsent, old)
	maps.DeleteFunc(c.granted, old)
	maps.DeleteFunc(c.refusals, func(uid types.UID, _ refusal) bool {
		return !slices.ContainsFunc(pools, func(pool *v1alpha1.AddressPool) bool { return pool.UID == uid })
	})
}
