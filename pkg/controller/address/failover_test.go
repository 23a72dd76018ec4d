package address_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestFailoversGoSideBySideUpToTheLimit(t *testing.T) {
	for limit, rounds := range map[int32]int{0: 4, 2: 2, 4: 1} {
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
		c.CreatePool(v1alpha1.AddressPoolSpec{Failover: v1alpha1.Failover{After: &metav1.Duration{Duration: time.Second}}})
		c.JoinPool("a", "b", "c", "d", "e", "y", "z")
		c.Start()
		time.Sleep(time.Minute)
		c.Cloud.Inject(simulator.Fault{Action: disassociate, Times: 1, Before: func() { time.Sleep(25 * time.Second) }})
		c.SetReady("a", false)
		c.SetReady("b", false)
		c.Until(10*time.Second, "the second has moved", func() bool { return c.InstanceOf("z").Static })
	})
}

// kubelets renew the nodes' Leases every 10 s, each at another moment.
type kubelets struct {
	silent sync.Map
	// delay is how long the API server takes over each request.
	delay atomic.Int64
}

func (k *kubelets) run(c *cluster, names ...string) {
	leases := c.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for _, name := range names {
		lease, err := leases.Create(c.T.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		c.Must(err)
		go wait.UntilWithContext(c.T.Context(), func(ctx context.Context) {
			time.Sleep(time.Duration(k.delay.Load()))
			if _, silent := k.silent.Load(name); !silent {
				lease.ResourceVersion, lease.Spec.RenewTime = "", new(metav1.NowMicro())
				_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
			}
		}, 10*time.Second)
		time.Sleep(9 * time.Second / time.Duration(len(names)))
	}
}

func TestHeartbeatTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		silent []string
		delay  time.Duration
		moves  bool
	}{
		"one holder falls silent":      {silent: []string{"a"}, moves: true},
		"most holders fall silent":     {silent: []string{"a", "b"}},
		"the spare falls silent too":   {silent: []string{"a", "z"}},
		"each request takes 10 s":      {delay: 10 * time.Second},
		"each renewal takes very long": {delay: 40 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				ips, k := c.Reserve(3), &kubelets{}
				c.CreatePool(v1alpha1.AddressPoolSpec{Failover: v1alpha1.Failover{
					After: &metav1.Duration{Duration: time.Hour}, HeartbeatTimeout: &metav1.Duration{Duration: 25 * time.Second},
				}})
				c.JoinPool("a", "b", "c", "z")
				k.run(c, "a", "b", "c", "z")
				// Without a lease, which the leader would lose to so slow a server.
				c.StartAs(virtual.ReplicaSpec{Args: []string{"--enable-leader-election=false"}, API: func(next http.Handler) http.Handler {
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						time.Sleep(time.Duration(k.delay.Load()))
						next.ServeHTTP(w, r)
					})
				}})
				time.Sleep(52 * time.Second)
				before := fmt.Sprint(c.Cloud.History())
				k.delay.Store(int64(test.delay))
				for _, name := range test.silent {
					k.silent.Store(name, true)
				}
				if test.moves {
					// Its last heartbeat was a second ago.
					time.Sleep(23 * time.Second)
					c.AwaitHolders(time.Millisecond, holding{"a": ips[0], "b": ips[1], "c": ips[2]})
					c.AwaitHolders(2*time.Second, holding{"z": ips[0], "b": ips[1], "c": ips[2]})
				} else if time.Sleep(10 * time.Minute); fmt.Sprint(c.Cloud.History()) != before {
					t.Errorf("an address has moved: %+v", c.Cloud.History())
				}
			})
		})
	}
}

func TestASuccessorOnTheSilentNodeWaitsUntilThatIsNotReady(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		spec, k := addressesFollow(), &kubelets{}
		spec.Failover = v1alpha1.Failover{After: &metav1.Duration{Duration: time.Hour}, HeartbeatTimeout: &metav1.Duration{Duration: 25 * time.Second}}
		f := newFleet(c, spec, statefulSet, 2)
		f.JoinPool("c")
		k.run(c, "a", "b", "c")
		time.Sleep(time.Minute)
		k.silent.Store("a", true)
		f.Cloud.SetState(f.InstanceOf("a").ID, simulator.Stopped)
		if time.Sleep(50 * time.Second); len(f.Events("sip-0")) > 3 {
			t.Errorf("the pod has %q", f.Events("sip-0"))
		}
		f.SetReady("a", false)
		f.awaitServing(5*time.Second, serving{"c": "sip-0", "b": "sip-1"})
	})
}
