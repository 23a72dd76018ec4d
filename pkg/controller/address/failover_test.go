package address_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestFailoversGoSideBySideUpToTheLimit(t *testing.T) {
	// With no limit, one failover goes first, since no attachment has worked lately.
	for limit, rounds := range map[int32]int{0: 2, 1: 4, 2: 2, 4: 1} {
		virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
			c.Reserve(9)
			c.CreatePool(v1alpha1.AddressPoolSpec{Failover: v1alpha1.Failover{After: &metav1.Duration{Duration: time.Second}, MaxConcurrent: limit}})
			c.JoinPool("a", "b", "c", "d", "e", "f", "g", "h", "i", "w", "x", "y", "z")
			c.Start()
			time.Sleep(20 * time.Minute)
			start := time.Now()
			for _, name := range []string{"a", "b", "c", "d"} {
				c.SetReady(name, false)
			}
			c.Until(200*time.Second, "all have moved", func() bool { return c.InstanceOf("z").Static })
			if took := time.Since(start); int(took/(30*time.Second)) != rounds {
				t.Errorf("with the limit %d it took %s", limit, took)
			}
		})
	}
}

func TestAStalledFailoverHoldsUpNoOther(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		c.Reserve(5)
		c.CreatePool(v1alpha1.AddressPoolSpec{Failover: v1alpha1.Failover{After: &metav1.Duration{Duration: time.Second}, MaxConcurrent: 1}})
		c.JoinPool("a", "b", "c", "d", "e", "y", "z")
		c.Start()
		time.Sleep(time.Minute)
		c.Cloud.Inject(simulator.Fault{Action: disassociate, Times: 1, Before: func() { time.Sleep(25 * time.Second) }})
		c.SetReady("a", false)
		c.SetReady("b", false)
		c.Until(10*time.Second, "the second has moved", func() bool { return c.InstanceOf("z").Static })
	})
}
