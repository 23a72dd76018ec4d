package reserve_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestMain(m *testing.M) { virtual.Main(m) }

// Without the lease, an idle hour costs little.
var flags = []string{"--controllers=reserve", "--enable-leader-election=false"}

var actions = map[simulator.Kind]struct{ list, reserve string }{
	simulator.AWS: {"ec2:DescribeAddresses", "ec2:AllocateAddress"},
	simulator.GCP: {"compute.addresses.list", "compute.addresses.create"},
}

// eachCloud runs a test with a pool that asks for three addresses.
func eachCloud(t *testing.T, test func(*testing.T, *virtual.Cluster)) {
	for kind := range actions {
		t.Run(string(kind), func(t *testing.T) {
			virtual.Run(t, kind, func(t *testing.T, c *virtual.Cluster) {
				c.CreatePool(v1alpha1.AddressPoolSpec{Reserve: &v1alpha1.PoolReserve{Count: 3}})
				test(t, c)
			})
		})
	}
}

// endsWithThree waits for longer than any request lasts, and then counts.
func endsWithThree(c *virtual.Cluster) {
	c.T.Helper()
	const want = 3
	time.Sleep(20 * time.Minute)
	addresses := c.Cloud.Addresses()
	if len(addresses) != want || slices.ContainsFunc(addresses, func(a simulator.Address) bool { return a.Tags["pool"] != "sip" }) {
		c.T.Errorf("want %d tagged addresses, got %+v", want, addresses)
	}
	c.AwaitCondition(0, v1alpha1.ConditionReserved, "Reserved", fmt.Sprint("has ", want))
}

func TestAnEmptyAccountGetsItsAddressesAndKeepsThem(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *virtual.Cluster) {
		c.Start(flags...)
		c.AwaitCondition(time.Minute, v1alpha1.ConditionReserved, "Reserved", "3 of 3")
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve.Count = 1 })
		endsWithThree(c)
	})
}

func TestFaultsLeadToNoSecondAddress(t *testing.T) {
	for name, effect := range map[string]simulator.Effect{"lost reply": simulator.LoseReply, "lost request": simulator.LoseRequest, "500": simulator.Break, "throttled": simulator.Throttle} {
		t.Run(name, func(t *testing.T) {
			eachCloud(t, func(_ *testing.T, c *virtual.Cluster) {
				a := actions[c.Cloud.Kind()]
				c.Reserve(1)
				c.Cloud.Inject(simulator.Fault{Action: a.list, Effect: simulator.Empty, Times: 5})
				c.Cloud.Inject(simulator.Fault{Action: a.reserve, Effect: effect, Times: 1})
				thaw := c.Cloud.FreezeReads()
				c.Start(flags...)
				time.Sleep(5 * time.Minute)
				thaw()
				c.Cloud.Inject(simulator.Fault{Action: a.list, Effect: simulator.Empty, Skip: 1, Times: 20})
				endsWithThree(c)
			})
		})
	}
}

func TestACrashAfterEachStep(t *testing.T) {
	for step := range int32(9) {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			eachCloud(t, func(_ *testing.T, c *virtual.Cluster) {
				c.Reserve(1)
				c.Cloud.Behave(func(b *simulator.Behaviour) { b.DropsNewLabels, b.Lag = true, 20*time.Second })
				var first atomic.Pointer[virtual.Replica]
				var steps atomic.Int32
				crash := func(next http.Handler) http.Handler {
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						next.ServeHTTP(w, r)
						if r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/token") && steps.Add(1) > step {
							first.Load().Kill()
						}
					})
				}
				time.Sleep(time.Minute)
				first.Store(c.StartAs(virtual.ReplicaSpec{Args: flags, API: crash, Cloud: crash}))
				time.Sleep(30 * time.Second)
				first.Load().Kill()
				c.Start(flags...)
				endsWithThree(c)
			})
		})
	}
}

func TestQuotaIsAConditionAndIsTriedAgainSlowly(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *virtual.Cluster) {
		c.Reserve(1)
		c.Cloud.Behave(func(b *simulator.Behaviour) { b.AddressQuota = 2 })
		c.Start(flags...)
		time.Sleep(16 * time.Minute)
		c.AwaitCondition(0, v1alpha1.ConditionReserved, "QuotaExceeded", "2 of 3")
		if calls := slices.DeleteFunc(c.Cloud.Calls(), func(call simulator.Call) bool { return !call.Mutates }); len(calls) > 5 {
			t.Errorf("%d calls", len(calls))
		}
		c.Cloud.Behave(func(b *simulator.Behaviour) { b.AddressQuota = 0 })
		endsWithThree(c)
	})
}

func TestPoolsWithTheSameTagsShareTheirCount(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *virtual.Cluster) {
		twin := &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: "twin"}, Spec: c.Pools()[0].Spec}
		_, err := c.Mooring.MooringV1alpha1().AddressPools().Create(t.Context(), twin, metav1.CreateOptions{})
		c.Must(err)
		c.Start(flags...)
		endsWithThree(c)
	})
}

func TestNothingIsReservedUnlessAskedFor(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *virtual.Cluster) {
		c.Start("--controllers=*,-label", "--enable-leader-election=false")
		c.Start(append(flags, "--dry-run")...)
		time.Sleep(2 * time.Minute)
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Paused = true })
		c.Start(flags...)
		time.Sleep(2 * time.Minute)
		if addresses := c.Cloud.Addresses(); len(addresses) > 0 {
			t.Errorf("got %+v", addresses)
		}
	})
}

func TestOptionsReachTheCloud(t *testing.T) {
	for want, reserve := range map[string]v1alpha1.PoolReserve{
		"198.51.100.0 PREMIUM ":               {AWS: &v1alpha1.ReserveOnAWS{PublicIPv4Pool: "ipv4pool-ec2-1"}},
		"192.0.2.0 PREMIUM ":                  {AWS: &v1alpha1.ReserveOnAWS{IPAMPoolID: "ipam-pool-1"}},
		"203.0.113.1 PREMIUM eu-west-1-dub-1": {AWS: &v1alpha1.ReserveOnAWS{NetworkBorderGroup: "eu-west-1-dub-1"}},
		"203.0.113.1 STANDARD ":               {GCP: &v1alpha1.ReserveOnGCP{NetworkTier: "STANDARD"}},
	} {
		kind := map[bool]simulator.Kind{true: simulator.AWS, false: simulator.GCP}[reserve.AWS != nil]
		virtual.Run(t, kind, func(t *testing.T, c *virtual.Cluster) {
			c.Cloud.Behave(func(b *simulator.Behaviour) {
				b.AddressPools = map[string]netip.Prefix{"ipv4pool-ec2-1": netip.MustParsePrefix("198.51.100.0/28"), "ipam-pool-1": netip.MustParsePrefix("192.0.2.0/28")}
			})
			reserve.Count = 1
			c.CreatePool(v1alpha1.AddressPoolSpec{Reserve: &reserve})
			c.Start(flags...)
			c.AwaitCondition(time.Minute, v1alpha1.ConditionReserved, "Reserved", "")
			if a := c.Cloud.Addresses()[0]; fmt.Sprint(a.IP, " ", a.Tier, " ", a.BorderGroup) != want {
				t.Errorf("want %s, got %+v", want, a)
			}
		})
	}
}

func TestListingsThatStayEmptyLeadToNoFurtherAddress(t *testing.T) {
	for name, goodListings := range map[string]time.Duration{"from the start": 0, "later": 2 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			eachCloud(t, func(_ *testing.T, c *virtual.Cluster) {
				c.Start(flags...)
				time.Sleep(goodListings)
				lift := c.Cloud.Inject(simulator.Fault{Action: actions[c.Cloud.Kind()].list, Effect: simulator.Empty})
				time.Sleep(time.Hour)
				c.AwaitCondition(0, v1alpha1.ConditionReserved, "Reserving", "although it has had some")
				lift()
				endsWithThree(c)
			})
		})
	}
}

func TestAnAddressThatIsGivenBackIsReplaced(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *virtual.Cluster) {
		ips := c.Reserve(3)
		c.Start(append(flags, "--controllers=address")...)
		time.Sleep(time.Minute)
		c.Cloud.Release(ips[0])
		endsWithThree(c)
	})
}
