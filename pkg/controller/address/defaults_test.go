package address_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func stop(c *cluster, node string) {
	c.Cloud.SetState(c.InstanceOf(node).ID, simulator.Stopped)
	c.SetReady(node, false)
}

func setCordoned(c *cluster, node string, cordoned bool) {
	c.EditNode(node, func(n *corev1.Node) { n.Spec.Unschedulable = cordoned })
}

// evictFrom runs a pod on the node, and evicts it. It takes a second to end.
func evictFrom(c *cluster, node, owner string) {
	c.StartPod("evicted", node, owner)
	c.EvictPod("evicted")
	time.Sleep(time.Second)
	c.EndPod("evicted")
}

func drain(c *cluster, node string) {
	setCordoned(c, node, true)
	evictFrom(c, node, deployment)
}

func TestSmallestPoolFailsOver(t *testing.T) {
	for state, wait := range map[simulator.State]time.Duration{simulator.Stopped: 0, simulator.Stopping: 5 * time.Minute, simulator.Running: 5 * time.Minute} {
		t.Run(string(state), func(t *testing.T) {
			eachCloud(t, func(t *testing.T, c *cluster) {
				holders, _ := adopted(c, 1, smallest)
				c.JoinPool("b")
				time.Sleep(time.Minute)
				c.Cloud.SetState(c.InstanceOf("n0").ID, state)
				c.SetReady("n0", false)
				start := time.Now()
				c.AwaitHolders(wait+time.Minute, holding{"b": holders["n0"]})
				if took := c.Cloud.History()[1].At.Sub(start); took < wait || took > wait+12*time.Second {
					t.Errorf("the address came off after %s", took)
				}
			})
		})
	}
}

func TestHandoverWhenEvicted(t *testing.T) {
	for name, test := range map[string]struct {
		story func(*cluster, *virtual.Replica)
		moves bool
	}{
		"a drain": {func(c *cluster, _ *virtual.Replica) { c.StartPod("agent", "n0", "DaemonSet"); drain(c, "n0") }, true},
		"a drain that another leader sees end": {func(c *cluster, leader *virtual.Replica) {
			c.StartPod("slow", "n0", deployment)
			drain(c, "n0")
			time.Sleep(time.Hour)
			leader.Kill()
			c.EndPod("slow")
			c.Start()
		}, true},
		"a drain that has not ended": {func(c *cluster, _ *virtual.Replica) { c.StartPod("slow", "n0", deployment); drain(c, "n0") }, false},
		"a cordon, and a Job ends": {func(c *cluster, _ *virtual.Replica) {
			c.StartPod("job", "n0", "Job")
			setCordoned(c, "n0", true)
			time.Sleep(time.Minute)
			c.EndPod("job")
		}, false},
		"only a DaemonSet's pod is evicted": {func(c *cluster, _ *virtual.Replica) { setCordoned(c, "n0", true); evictFrom(c, "n0", "DaemonSet") }, false},
		"an eviction before the cordon": {func(c *cluster, _ *virtual.Replica) {
			c.StartPod("early", "n0", deployment)
			c.EvictPod("early")
			time.Sleep(20 * time.Second)
			setCordoned(c, "n0", true)
			time.Sleep(5 * time.Second)
			c.EndPod("early")
		}, false},
		"a drain that is called off, and a later cordon": {func(c *cluster, _ *virtual.Replica) {
			c.StartPod("job", "n0", "Job")
			drain(c, "n0")
			setCordoned(c, "n0", false)
			time.Sleep(time.Minute)
			c.EndPod("job")
			setCordoned(c, "n0", true)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
				holders, leader := adopted(c, 1, smallest)
				c.JoinPool("b")
				time.Sleep(time.Minute)
				test.story(c, leader)
				if time.Sleep(time.Minute); test.moves {
					holders = holding{"b": holders["n0"]}
				}
				c.AwaitHolders(0, holders)
			})
		})
	}
}

func TestAddressesSpreadOverZones(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		ips := c.Reserve(3)
		for _, name := range []string{"a1", "a2", "b1", "b2", "c1", "c2"} {
			c.Join(name, sipRole, simulator.Instance{Zone: strings.TrimRight(c.Cloud.Kind().Zone(), "abc") + name[:1]})
			time.Sleep(time.Second)
		}
		c.CreatePool(smallest)
		c.Start()
		c.AwaitHolders(2*time.Minute, holding{"a1": ips[0], "b1": ips[1], "c1": ips[2]})
		stop(c, "c1")
		c.AwaitHolders(2*time.Minute, holding{"a1": ips[0], "b1": ips[1], "c2": ips[2]})
	})
}

func TestStandbyIsHealthyUntilAnAddressIsLost(t *testing.T) {
	for name, spec := range map[string]v1alpha1.AddressPoolSpec{"asked for": {StandbyNodes: new(int32(1))}, "tainted": {Taints: v1alpha1.Taints{UntilAssigned: "no-ip"}}} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				holders, _ := adopted(c, 2, spec)
				c.JoinPool("spare")
				time.Sleep(time.Minute)
				c.AwaitCondition(0, v1alpha1.ConditionNodesWaiting, "Standby", "")
				if events := c.Events("spare"); len(events) != 1 || !strings.HasPrefix(events[0], "Normal Standby") {
					t.Errorf("the standby has %q", events)
				}
				c.JoinPool("surplus")
				c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "NoFreeAddress", "1 NoFreeAddress (surplus")

				c.DeleteNode("surplus")
				c.Cloud.Bind(holders["n0"], c.Cloud.Launch(simulator.Instance{}).ID, 0)
				time.Sleep(2 * time.Minute)
				c.DeleteNode("n0")
				time.Sleep(time.Hour)
				c.AwaitCondition(0, v1alpha1.ConditionNodesWaiting, "NoFreeAddress", "spare")
			})
		})
	}
}

func TestUnreachableNodeGetsNoAddress(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, smallest)
		c.JoinPool("silent")
		c.SetReady("silent", false)
		c.Cloud.SetState(c.InstanceOf("n0").ID, simulator.Terminated)
		c.DeleteNode("n0")
		time.Sleep(5 * time.Second)
		c.JoinPool("ready")
		c.AwaitHolders(time.Minute, holding{"ready": holders["n0"]})
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "NodeUnreachable", "silent")
	})
}

func TestVMThatIsMadeAgainJustAfterAListing(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		holders, replica := adopted(c, 1, v1alpha1.AddressPoolSpec{Taints: v1alpha1.Taints{UntilAssigned: "no-ip"}, NodeStatus: v1alpha1.NodeStatusIgnore})
		// A new leader has described no holder.
		c.Must(replica.Stop())
		c.Start()
		time.Sleep(2 * time.Second)
		c.Cloud.Launch(simulator.Instance{ID: "n0"})
		c.SetReady("n0", false)
		c.SetReady("n0", true)
		c.Until(5*time.Second, "it has the taint and no label", func() bool {
			return len(c.Node("n0").Spec.Taints) == 1 && c.Node("n0").Labels[v1alpha1.AddressLabel] == ""
		})
		c.AwaitHolders(30*time.Second, holders)
		if slices.ContainsFunc(c.Events("n0"), func(event string) bool { return strings.Contains(event, "AddressLost") }) {
			t.Errorf("the node has %q", c.Events("n0"))
		}
	})
}

func TestInstanceThatIsInNoClusterIsLeftAlone(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		ips := c.Reserve(3)
		database, bastion := c.Cloud.Launch(simulator.Instance{Untagged: true}), c.Cloud.Launch(simulator.Instance{Untagged: true})
		c.Cloud.Bind(ips[0], bastion.ID, 0)
		c.Register("impostor-1", sipRole, database)
		c.Register("impostor-2", sipRole, bastion)
		own := c.Cloud.Launch(simulator.Instance{ID: "own", Untagged: true})
		name := map[simulator.Kind]string{simulator.AWS: own.Hostname() + ".example.com", simulator.GCP: "own"}[c.Cloud.Kind()]
		c.Register(name, sipRole, own)
		c.CreatePool(smallest)
		c.Start()
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "InstanceNotInCluster", "2 InstanceNotInCluster")
		c.AwaitHolders(time.Minute, holding{name: ips[1]})
		c.DeleteNode("impostor-2")
		if time.Sleep(time.Minute); c.Cloud.Instance(database.ID) != database || c.Cloud.Instance(bastion.ID).PublicIP != ips[0] {
			t.Errorf("the history is %+v", c.Cloud.History())
		}
	})
}
