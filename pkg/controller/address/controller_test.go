package address_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestMain(m *testing.M) { virtual.Main(m) }

type (
	cluster = virtual.Cluster
	holding = virtual.Holding
)

func eachCloud(t *testing.T, test func(*testing.T, *cluster)) {
	for _, kind := range []simulator.Kind{simulator.AWS, simulator.GCP} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			virtual.Run(t, kind, test)
		})
	}
}

func TestAddressPassesToTheNextNode(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a", "b")
		c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ip})
		c.DeleteNode("a")
		c.AwaitHolders(time.Minute, holding{"b": ip})
	})
}

func TestRecordDeletedWhileTheLeaderStartsIsRebuilt(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a", "b")
		first := c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ip})
		c.Must(first.Stop())

		// The reply to the new leader's own list has the record, and the watch reports its deletion first.
		deleteRecord := sync.OnceFunc(func() {
			if err := c.Mooring.MooringV1alpha1().PublicAddresses().Delete(t.Context(), ip.String(), metav1.DeleteOptions{}); err != nil {
				t.Error(err)
			}
			time.Sleep(time.Second)
		})
		c.StartAs(virtual.ReplicaSpec{API: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r)
				if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/publicaddresses") && !r.URL.Query().Has("watch") {
					deleteRecord()
				}
			})
		}})
		c.Until(time.Minute, "the record is deleted", func() bool { return len(c.Records()) == 0 })
		c.DeleteNode("b")
		c.AwaitHolders(time.Minute, holding{"a": ip})
		c.JoinPool("c")
		c.DeleteNode("a")
		c.AwaitHolders(time.Minute, holding{"c": ip})
	})
}

// The former leader's node holds the address, and no replica comes back there.
func TestMoveToTheLeadersNodeWaitsForAStandby(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a")
		former := c.StartAs(virtual.ReplicaSpec{NodeName: "a"})
		c.Until(time.Minute, "the first replica leads", func() bool { return c.Leader() == former })
		c.StartAs(virtual.ReplicaSpec{NodeName: "b"})
		c.AwaitHolders(time.Minute, holding{"a": ip})

		c.JoinPool("b")
		c.Must(c.AskMove(ip, "b"))
		time.Sleep(10 * time.Minute)
		if got := c.InstanceOf("a").PublicIP; got != ip {
			t.Fatalf("the address was taken off its holder, with no replica to attach it: %+v", c.Cloud.History())
		}

		c.StartAs(virtual.ReplicaSpec{NodeName: "a"})
		c.Until(time.Minute, "the leader has detached it and yielded", func() bool { return c.Leader() != nil && c.Leader().NodeName == "a" })
		c.StartAs(virtual.ReplicaSpec{NodeName: "b"})
		c.AwaitHolders(2*time.Minute, holding{"b": ip})
	})
}

func TestAMoveToANodeThatHasOnlyJustJoined(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a")
		c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ip})
		c.API.LagWatches("nodes", 5*time.Second)
		c.JoinPool("b")
		c.Must(c.AskMove(ip, "b"))
		c.AwaitHolders(time.Minute, holding{"b": ip})
	})
}
