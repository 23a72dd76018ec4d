package address_test

import (
	"net/netip"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

// leaderOnHolder starts the leader on a, which holds the address. With its two interfaces, EC2 gives it no other IP.
func leaderOnHolder(c *cluster) (netip.Addr, *virtual.Replica) {
	ip := c.Reserve(1)[0]
	c.CreatePool(v1alpha1.AddressPoolSpec{})
	c.Cloud.Bind(ip, c.Join("a", sipRole, simulator.Instance{Interfaces: 2}).ID, 0)
	c.JoinPool("b")
	c.Join("web", nil, simulator.Instance{})
	leader := c.StartAs(virtual.ReplicaSpec{NodeName: "a"})
	c.AwaitHolders(time.Minute, holding{"a": ip})
	return ip, leader
}

func TestLeaderYieldsBeforeDetachingFromItsOwnNode(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		ip, _ := leaderOnHolder(c)
		standby := c.StartAs(virtual.ReplicaSpec{NodeName: "web"})
		c.Must(c.AskMove(ip, "b"))
		c.AwaitHolders(3*time.Second, holding{"b": ip})
		if history := c.Cloud.History(); c.Leader() != standby || history[2].At.Sub(history[1].At) > 500*time.Millisecond {
			t.Errorf("the leader is %+v, after %+v", c.Leader(), history)
		}
	})
}

func TestLeaderWithoutAStandbyWarnsAndGoesOn(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		ip, _ := leaderOnHolder(c)
		c.Must(c.AskMove(ip, "b"))
		c.Until(10*time.Second, "the address is detached", func() bool { return !c.InstanceOf("a").Static })
		c.AwaitEvent("a", "Warning LeaderOnNode: No standby")

		time.Sleep(time.Minute)
		c.StartAs(virtual.ReplicaSpec{NodeName: "web"})
		c.AwaitHolders(20*time.Second, holding{"b": ip})
	})
}

func TestLeaderThatCannotReachTheCloudGivesWay(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		ip, _ := leaderOnHolder(c)
		c.Join("stopped", nil, simulator.Instance{State: simulator.Stopped})
		c.StartAs(virtual.ReplicaSpec{NodeName: "stopped"})
		standby := c.StartAs(virtual.ReplicaSpec{NodeName: "web"})
		c.Cloud.Unbind(ip)
		c.Until(55*time.Second, "the standby with a way out leads", func() bool { return c.Leader() == standby })
		c.AwaitHolders(time.Minute, holding{"a": ip})
	})
}

func TestLeaseStaysInAGeneralOutage(t *testing.T) {
	for _, chance := range []float64{1, 0.9, 0.5} {
		eachCloud(t, func(t *testing.T, c *cluster) {
			_, leader := leaderOnHolder(c)
			c.StartAs(virtual.ReplicaSpec{NodeName: "web"})
			for range 5 {
				end := c.Cloud.Inject(simulator.Fault{Effect: simulator.LoseRequest, Chance: chance})
				time.Sleep(2 * time.Minute)
				end()
				time.Sleep(time.Minute)
			}
			if c.Leader() != leader {
				t.Errorf("the lease changed hands while requests were lost with chance %v", chance)
			}
		})
	}
}
