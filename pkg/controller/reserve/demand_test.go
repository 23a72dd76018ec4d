package reserve_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func TestATypoInTheNodeSelectorBuysNothing(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *virtual.Cluster) {
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve = &v1alpha1.PoolReserve{Count: 3, Max: 20} })
		join(c, 3)
		for i := range 12 {
			c.Join(fmt.Sprint("web-", i), map[string]string{"role": "web"}, simulator.Instance{})
		}
		c.Start(withAddress...)
		time.Sleep(5 * time.Minute)
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.NodeSelector.MatchLabels["role"] = "web" })
		if time.Sleep(10 * time.Minute); len(c.Cloud.Addresses()) != 3 {
			t.Errorf("there are %d addresses", len(c.Cloud.Addresses()))
		}
	})
}

func TestOverlappingPoolsBuyOneAddressForEachNode(t *testing.T) {
	for name, test := range map[string]struct {
		first     v1alpha1.PoolReserve
		role, tag string
	}{
		"a fallback pool":                 {v1alpha1.PoolReserve{Count: 1, Max: 20}, "sip", "fallback"},
		"one that is needed":              {v1alpha1.PoolReserve{Count: 1, Max: 2}, "sip", "fallback"},
		"one behind a count":              {v1alpha1.PoolReserve{Count: 4}, "sip", "fallback"},
		"the same nodes and tags":         {v1alpha1.PoolReserve{Count: 1, Max: 20}, "sip", "sip"},
		"other nodes, with the same tags": {v1alpha1.PoolReserve{Count: 1, Max: 20}, "mail", "sip"},
	} {
		t.Run(name, func(t *testing.T) {
			eachCloud(t, func(t *testing.T, c *virtual.Cluster) {
				c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve = &test.first })
				second := &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: "z"}, Spec: *c.Pools()[0].Spec.DeepCopy()}
				second.Spec.NodeSelector.MatchLabels["role"] = v1alpha1.LabelValue(test.role)
				second.Spec.AddressSelector.MatchTags["pool"] = v1alpha1.TagValue(test.tag)
				second.Spec.Reserve = &v1alpha1.PoolReserve{Max: 20}
				_, err := c.Mooring.MooringV1alpha1().AddressPools().Create(t.Context(), second, metav1.CreateOptions{})
				c.Must(err)
				join(c, 3)
				c.Join("x", map[string]string{"role": test.role}, simulator.Instance{})
				c.Join("y", map[string]string{"role": test.role}, simulator.Instance{})
				c.Start(withAddress...)
				time.Sleep(15 * time.Minute)
				if holders, err := c.Holders(); len(c.Cloud.Addresses()) != 5 || len(holders) != 5 {
					t.Errorf("there are %d addresses, and the holders %v: %v", len(c.Cloud.Addresses()), holders, err)
				}
			})
		})
	}
}
