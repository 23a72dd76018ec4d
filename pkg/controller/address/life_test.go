package address_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func attachAction(c *cluster) string {
	return map[simulator.Kind]string{simulator.AWS: "ec2:AssociateAddress", simulator.GCP: "compute.instances.addAccessConfig"}[c.Cloud.Kind()]
}

func detachAction(c *cluster) string {
	if c.Cloud.Kind() == simulator.AWS {
		return disassociate
	}
	return "compute.instances.deleteAccessConfig"
}

func TestCIDRsJoinAddresses(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		ips := c.Reserve(5)
		c.CreatePool(v1alpha1.AddressPoolSpec{AddressSelector: v1alpha1.AddressSelector{CIDRs: []v1alpha1.IPv4CIDR{"203.0.113.2/31"}, Addresses: []v1alpha1.IPv4{"203.0.113.5"}}})
		c.Cloud.Retag(ips[2], nil)
		c.JoinPool("a", "b", "c")
		c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ips[1], "b": ips[4]})
	})
}

func TestStagedAddressWaitsAndUnapprovedOneServesOn(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, v1alpha1.AddressPoolSpec{Failover: v1alpha1.Failover{After: &metav1.Duration{Duration: 10 * time.Second}}})
		c.Approve(netip.MustParseAddr("192.0.2.1"))
		staged := c.Reserve(1)[0]
		c.JoinPool("b")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "NoFreeAddress", "staged and not yet approved: 1")
		if status := c.Pools()[0].Status; status.Staged != 1 || status.Free != 0 || status.Serving != 1 {
			t.Errorf("got %+v", status)
		}
		c.Must(c.AskMove(staged, "b"))
		c.AwaitEvent(staged.String(), "is not approved")

		c.SetReady("n0", false)
		c.AwaitHolders(2*time.Minute, holding{"b": holders["n0"]})
		c.SetReady("n0", true)
		c.Approve(staged)
		c.AwaitHolders(time.Minute, holding{"b": holders["n0"], "n0": staged})
	})
}

// retiring returns the address of n0, which is no longer approved, and its successor.
func retiring(c *cluster) (old, next netip.Addr, replica *virtual.Replica) {
	holders, replica := adopted(c, 1, v1alpha1.AddressPoolSpec{})
	next = c.Reserve(1)[0]
	c.Approve(next)
	c.Until(time.Minute, "the successor has a record", func() bool { return len(c.Records()) == 2 })
	return holders["n0"], next, replica
}

func TestReplacementIsFinishedAfterACrashAtAnyStep(t *testing.T) {
	for crashAfter := range 8 {
		t.Run(fmt.Sprint(crashAfter), func(t *testing.T) {
			eachCloud(t, func(t *testing.T, c *cluster) {
				_, next, replica := retiring(c)
				before := len(c.API.Changes("publicaddresses"))
				c.Must(c.AskReplace(next, "n0"))
				for start := time.Now(); len(c.API.Changes("publicaddresses")) <= before+crashAfter && time.Since(start) < time.Minute; {
					time.Sleep(20 * time.Millisecond)
				}
				replica.Kill()
				c.JoinPool("waiting")
				c.Start()
				c.AwaitHolders(3*time.Minute, holding{"n0": next})
				c.Until(time.Minute, "the former address is staged", func() bool { return c.Records()[0].Status.Reason == "Replaced" && c.Pools()[0].Status.Staged == 1 })
				if history := c.Cloud.History(); len(history) != 3 || len(c.Records()[1].Annotations) > 0 {
					t.Errorf("got %+v, and the annotations %v", history, c.Records()[1].Annotations)
				}
			})
		})
	}
}

func TestReplacementTakesNoLongerThanItsTwoCalls(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		_, next, _ := retiring(c)
		c.Must(c.AskReplace(next, "n0"))
		c.AwaitHolders(time.Minute, holding{"n0": next})
		history, limit := c.Cloud.History(), map[simulator.Kind]time.Duration{simulator.AWS: time.Second, simulator.GCP: 11 * time.Second}[c.Cloud.Kind()]
		if gap := history[2].At.Sub(history[1].At); gap > limit {
			t.Errorf("the node had neither address for %s", gap)
		}
	})
}

func TestFailedReplacementGivesTheFormerAddressBack(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		old, next, _ := retiring(c)
		c.Cloud.Inject(simulator.Fault{Action: attachAction(c), Effect: simulator.Refuse, Times: 1})
		c.Must(c.AskReplace(next, "n0"))
		c.AwaitEvent("n0", "(PutBack)")
		c.AwaitHolders(time.Minute, holding{"n0": old})
	})
}

func TestReplacementIsRefusedBeforeAnyChange(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		old, next, _ := retiring(c)
		c.Must(c.AskMove(next, "n0"))
		c.AwaitEvent(next.String(), "with --replace")
		c.EditNode("n0", func(n *corev1.Node) { n.Spec.Unschedulable = true })
		synctest.Wait() // Nodes and requests come by different watches, so the request could overtake the edit.
		c.Must(c.AskReplace(next, "n0"))
		c.AwaitEvent(next.String(), "the node is leaving")
		if changes(c) > 0 {
			t.Errorf("got %+v", c.Cloud.History())
		}

		c.EditNode("n0", func(n *corev1.Node) { n.Spec.Unschedulable = false })
		synctest.Wait()
		c.Cloud.Inject(simulator.Fault{Action: "ec2:DisassociateAddress", Effect: simulator.Deny})
		c.Must(c.AskReplace(next, "n0"))
		c.AwaitEvent(next.String(), "could not be detached")
		c.AwaitHolders(time.Minute, holding{"n0": old})
	})
}

func TestHistoryKeepsTheLastTwentyHolders(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		holders, replica := adopted(c, 1, v1alpha1.AddressPoolSpec{})
		for i := range 22 {
			name := fmt.Sprint("n", i+1)
			c.JoinPool(name)
			c.Must(c.AskMove(holders["n0"], name))
			c.AwaitHolders(time.Minute, holding{name: holders["n0"]})
		}
		history := c.Records()[0].Status.History
		for i, h := range history {
			if name := fmt.Sprint("n", i+3); h.NodeName != name || h.ProviderID != c.Node(name).Spec.ProviderID || h.Reason != "Moved" || h.Until.IsZero() != (i == 19) {
				t.Errorf("entry %d is %+v", i, h)
			}
		}
		logged := slices.DeleteFunc(replica.Log(), func(l virtual.LogLine) bool {
			return !strings.Contains(l.Text, `"level"=0 "msg"="An address changed its holder"`) || !strings.Contains(l.Text, `"toInstance"="aws:`)
		})
		if len(history) != 20 || len(logged) != 23 {
			t.Errorf("%d entries, and %d arrivals in the log", len(history), len(logged))
		}
	})
}

func TestDeadHolderAndLostAddressDegradeThePool(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, v1alpha1.AddressPoolSpec{})
		c.SetReady("n0", false)
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "HolderNotReady", "node n0")
		c.SetReady("n0", true)

		c.Cloud.Unbind(holders["n0"])
		c.AwaitEvent("n0", "Warning AddressLost: Address 203.0.113.1 was taken off the node by something other than Mooring, and is being put back")
		c.AwaitHolders(time.Minute, holders)
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")

		c.Cloud.Bind(holders["n0"], c.Cloud.Launch(simulator.Instance{}).ID, 0)
		time.Sleep(20 * time.Minute)
		c.AwaitCondition(0, v1alpha1.ConditionDegraded, "AddressLost", "is Foreign: something other than Mooring took it off node n0")
		c.Reserve(1)
		c.AwaitCondition(2*time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
	})
}

func TestWaitingMentionsTagsOnlyIfTheyAreTheCause(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		adopted(c, 1, v1alpha1.AddressPoolSpec{TagAffinity: map[string]v1alpha1.QualifiedName{"zone": corev1.LabelTopologyZone}})
		c.JoinPool("b")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "NoFreeAddress", "in pool sip)")
		c.Cloud.Reserve(simulator.Address{Tags: map[string]string{"pool": "sip", "zone": "elsewhere"}})
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "NoFreeAddress", "whose tags suit the node")
	})
}

func TestAnAddressThatIsGivenBackDegradesThePool(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 2, v1alpha1.AddressPoolSpec{})
		c.Cloud.Release(holders["n0"])
		time.Sleep(3 * time.Minute)
		c.AwaitCondition(0, v1alpha1.ConditionDegraded, "AddressLost", "is not in the cloud's listing")
	})
}
