package reserve_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

var withAddress = []string{"--controllers=address,reserve", "--enable-leader-election=false"}

func join(c *virtual.Cluster, count int) {
	for range count {
		c.JoinPool(fmt.Sprint("node-", len(c.Nodes())))
	}
}

func TestItReservesForThoseWhoWait(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *virtual.Cluster) {
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve.Max, pool.Spec.StandbyNodes = 8, new(int32(1)) })
		c.Start(withAddress...)
		for _, step := range []struct{ join, want int }{{4, 3}, {2, 5}, {10, 8}} {
			join(c, step.join)
			if time.Sleep(5 * time.Minute); len(c.Cloud.Addresses()) != step.want || int(c.Pools()[0].Status.Assigned) != step.want {
				t.Errorf("%d nodes have %d addresses, not %d: %+v", len(c.Nodes()), len(c.Cloud.Addresses()), step.want, c.Pools()[0].Status)
			}
		}
	})
}

func TestFaultsNeverTakeItPastMax(t *testing.T) {
	for seed := range uint64(6) {
		eachCloud(t, func(t *testing.T, c *virtual.Cluster) {
			random, a := rand.New(rand.NewPCG(seed, 1)), actions[c.Cloud.Kind()]
			c.Reserve(1)
			c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve.Max = 6 })
			c.Cloud.Behave(func(b *simulator.Behaviour) { b.Lag = 20 * time.Second })
			c.Cloud.Inject(simulator.Fault{Action: a.reserve, Effect: simulator.LoseReply, Chance: 0.5})
			c.Cloud.Inject(simulator.Fault{Action: a.list, Effect: simulator.Empty, Chance: 0.1})
			for range 10 {
				replica := c.Start(withAddress...)
				join(c, 1)
				time.Sleep(time.Duration(random.Int64N(int64([]time.Duration{time.Second, 20 * time.Second}[random.IntN(2)]))))
				replica.Kill()
			}
			c.Start(withAddress...)
			if time.Sleep(25 * time.Minute); len(c.Cloud.Addresses()) != 6 {
				t.Errorf("seed %d ended with %d addresses", seed, len(c.Cloud.Addresses()))
			}
		})
	}
}
