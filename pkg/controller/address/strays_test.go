package address_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestClaimedAddressServesSoonAfterAStaleFirstListing(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *virtual.Cluster) {
		ip := c.Reserve(1)[0]
		c.CreatePool(v1alpha1.AddressPoolSpec{Pods: virtual.Pods(v1alpha1.AddressFollowsPod)})
		c.JoinPool("a", "b")
		leader, w := c.Start("--enable-leader-election=false"), c.RunWorkload("StatefulSet", 1)
		c.Until(time.Minute, "the pod serves", func() bool { return len(w.Serving()) == 1 })
		time.Sleep(time.Minute)

		c.Cloud.Inject(simulator.Fault{Action: "ec2:AssociateAddress", Times: 1, Effect: simulator.LoseRequest, Before: leader.Kill})
		before := time.Now()
		c.EditNode("a", func(node *corev1.Node) { node.Spec.Unschedulable = true })
		w.Evict("sip-0")
		c.Until(time.Minute, "the address is half moved", func() bool { return c.Records()[0].Status.Phase == v1alpha1.PhaseAttaching })
		time.Sleep(100 * time.Millisecond)
		c.Cloud.FreezeReadsAt(before)
		c.Start("--enable-leader-election=false")
		c.Until(3*time.Second, "the address is on the pod's node", func() bool { return c.InstanceOf("b").PublicIP == ip })
	})
}

func TestPodsThatStopMatchingAreReadTogether(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		const size = 20
		c.Reserve(size)
		c.CreatePool(v1alpha1.AddressPoolSpec{Pods: virtual.Pods(v1alpha1.AddressFollowsPod)})
		for i := range size {
			c.JoinPool(fmt.Sprint("n", i))
		}
		var lists atomic.Int32
		c.StartAs(virtual.ReplicaSpec{API: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "/pods") && !r.URL.Query().Has("watch") {
					lists.Add(1)
				}
				next.ServeHTTP(w, r)
			})
		}})
		w := c.RunWorkload("ReplicaSet", size)
		c.Until(time.Minute, "all pods serve", func() bool { return len(w.Serving()) == size })
		lists.Store(0)
		c.EditPool(func(pool *v1alpha1.AddressPool) {
			pool.Spec.Pods.Selector.MatchLabels = map[string]v1alpha1.LabelValue{"app": "typo"}
		})
		if time.Sleep(10 * time.Second); lists.Load() > 3 || len(w.Serving()) != size {
			t.Errorf("%d lists of pods, and %d pods serve", lists.Load(), len(w.Serving()))
		}
	})
}
