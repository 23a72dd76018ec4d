package address_test

import (
	"testing"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func selectTag(c *cluster, value v1alpha1.TagValue) {
	c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.AddressSelector.MatchTags["pool"] = value })
}

func TestTypoInTheAddressSelector(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 3, smallest)
		selectTag(c, "spi")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AddressesUnmatched", holders["n2"].String())

		c.JoinPool("x")
		stop(c, "n0")
		c.AwaitHolders(time.Minute, holding{"x": holders["n0"], "n1": holders["n1"], "n2": holders["n2"]})
		c.JoinPool("y")
		drain(c, "n1")
		c.AwaitHolders(time.Minute, holding{"x": holders["n0"], "y": holders["n1"], "n2": holders["n2"]})
		c.DeleteNode("n1")
		c.Cloud.SetState(c.InstanceOf("n2").ID, simulator.Terminated)
		c.DeleteNode("n2")
		time.Sleep(5 * time.Minute)
		c.JoinPool("z")
		c.AwaitHolders(time.Minute, holding{"x": holders["n0"], "y": holders["n1"], "z": holders["n2"]})

		selectTag(c, "sip")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
	})
}

func TestRetiringAddressIsNotGivenOutAgain(t *testing.T) {
	for name, test := range map[string]struct {
		addresses int
		retire    func(*cluster, holding)
	}{
		"one of two, on its node": {2, func(c *cluster, holders holding) {
			c.Cloud.Retag(holders["n0"], map[string]string{"pool": "retired"})
			time.Sleep(time.Minute)
			c.DeleteNode("n0")
		}},
		"the only one, while it is free": {1, func(c *cluster, holders holding) {
			c.DeleteNode("n0")
			time.Sleep(time.Minute)
			c.Cloud.Retag(holders["n0"], map[string]string{"pool": "retired"})
		}},
		"the only one, long after its holder has gone": {1, func(c *cluster, holders holding) {
			c.Cloud.Retag(holders["n0"], map[string]string{"pool": "retired"})
			time.Sleep(time.Minute)
			c.DeleteNode("n0")
			time.Sleep(15 * time.Minute)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
				holders, _ := adopted(c, test.addresses, smallest)
				test.retire(c, holders)
				time.Sleep(time.Minute)
				c.JoinPool("next")
				time.Sleep(time.Minute)
				delete(holders, "n0")
				c.AwaitHolders(0, holders)
				c.AwaitCondition(0, v1alpha1.ConditionDegraded, "AsExpected", "")
			})
		})
	}
}

func TestAHistoryStaysForThirtyDays(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		_, replica := adopted(c, 1, smallest)
		selectTag(c, "spi")
		time.Sleep(time.Minute)
		c.DeleteNode("n0")
		for _, after := range []struct {
			time    time.Duration
			records int
		}{{30*24*time.Hour - time.Hour, 1}, {time.Hour, 0}} {
			time.Sleep(time.Minute)
			c.Must(replica.Stop())
			time.Sleep(after.time)
			replica = c.Start()
			if time.Sleep(time.Minute); len(c.Records()) != after.records || (after.records > 0 && len(c.Records()[0].Status.History) != 1) {
				t.Fatalf("the records are %+v", c.Records())
			}
		}
	})
}

func TestARetiringAddressFailsOverUnlessThePoolHasAnother(t *testing.T) {
	for _, hasAnother := range []bool{false, true} {
		virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
			holders, _ := adopted(c, 3, smallest)
			c.Cloud.Retag(holders["n0"], map[string]string{"pool": "spi"})
			want := holders["n0"]
			if hasAnother {
				want = c.Reserve(1)[0]
			}
			time.Sleep(time.Minute)
			stop(c, "n0")
			c.JoinPool("z")
			c.Until(time.Minute, "z has "+want.String(), func() bool { return c.InstanceOf("z").PublicIP == want })
		})
	}
}
