package address_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

const (
	associate, disassociate = "ec2:AssociateAddress", "ec2:DisassociateAddress"
	localZone, localGroup   = "eu-west-1-dub-1a", "eu-west-1-dub-1"
)

var sipRole, sipTag = map[string]string{"role": "sip"}, map[string]string{"pool": "sip"}

func callsOf(c *cluster, action string) int {
	return len(slices.DeleteFunc(c.Cloud.Calls(), func(call simulator.Call) bool { return call.Action != action }))
}

func TestAssociationThatIsGoneHoldsNothingUp(t *testing.T) {
	for name, loseIt := range map[string]func(*cluster){
		"the instance has ended": func(c *cluster) { c.Cloud.SetState(c.InstanceOf("a").ID, simulator.Terminated) },
		"the reply is lost": func(c *cluster) {
			c.Cloud.Inject(simulator.Fault{Action: disassociate, Times: 1, Effect: simulator.LoseReply})
		},
	} {
		for _, denied := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
					c.Cloud.Behave(func(b *simulator.Behaviour) { b.DeniesStaleAssociation = denied })
					ip := c.Reserve(1)[0]
					c.CreatePool(v1alpha1.AddressPoolSpec{})
					c.JoinPool("a", "b")
					c.Start()
					c.AwaitHolders(time.Minute, holding{"a": ip})
					loseIt(c)
					c.DeleteNode("a")
					c.AwaitHolders(3*time.Second, holding{"b": ip})
				})
			})
		}
	}
}

func TestDenialWithStaleReadsLeaksNoAddress(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a")
		thaw := c.Cloud.FreezeReads()
		c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ip})
		grant := c.Cloud.Inject(simulator.Fault{Action: disassociate, Effect: simulator.Deny})
		c.DeleteNode("a")
		time.Sleep(10 * time.Second)
		thaw()
		time.Sleep(time.Minute)
		grant()
		c.Until(2*time.Minute, "the address is off the instance", func() bool { return !c.InstanceOf("a").Static })
	})
}

func TestAddressesStayInTheirBorderGroup(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		regional := c.Reserve(6)
		local := c.Cloud.Reserve(simulator.Address{Tags: sipTag, BorderGroup: localGroup}).IP
		c.CreatePool(v1alpha1.AddressPoolSpec{Handover: v1alpha1.HandoverWhenLeaving, Failover: v1alpha1.Failover{After: &metav1.Duration{Duration: time.Second}}})
		c.Join("local", sipRole, simulator.Instance{Zone: localZone})
		c.JoinPool("regional")
		c.Start()
		c.AwaitHolders(2*time.Second, holding{"local": local, "regional": regional[0]})

		// No kind of move takes the regional address off its holder for a local node.
		c.Join("waiting", sipRole, simulator.Instance{Zone: localZone})
		c.AwaitEvent("waiting", "no free address in pool sip in the network border group "+localGroup)
		c.Must(c.AskMove(regional[0], "waiting"))
		c.AwaitEvent(regional[0].String(), "network border group")
		c.EditNode("regional", func(n *corev1.Node) { n.Spec.Unschedulable = true })
		c.SetReady("regional", false)
		time.Sleep(time.Minute)
		c.EditNode("local", func(n *corev1.Node) { n.Spec.Unschedulable = true })
		c.AwaitHolders(2*time.Second, holding{"waiting": local, "regional": regional[0]})
		if attached, detached := callsOf(c, associate), callsOf(c, disassociate); attached != 3 || detached != 1 {
			t.Errorf("%d attachments and %d detachments were tried", attached, detached)
		}
	})
}

func TestUnsupportedInstancesAreNamed(t *testing.T) {
	for want, instance := range map[string]simulator.Instance{
		"EKS Auto Mode": {ManagedBy: "eks.amazonaws.com"},
		"carrier IP":    {Zone: "eu-west-1-wl1-dub-wlz-1", Private: true},
	} {
		t.Run(want, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				c.Reserve(1)
				c.Cloud.Reserve(simulator.Address{Tags: sipTag, BorderGroup: "eu-west-1-wl1-dub-wlz-1"})
				c.CreatePool(v1alpha1.AddressPoolSpec{})
				c.Join("a", sipRole, instance)
				c.Start()
				c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "UnsupportedNode", want)
				if tried := callsOf(c, associate); tried > 0 {
					t.Errorf("%d attachments were tried", tried)
				}
			})
		})
	}
}

func TestShippedPolicyHoldsInEachPartition(t *testing.T) {
	for _, partition := range []string{"aws", "aws-cn", "aws-us-gov"} {
		t.Run(partition, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
				c.Cloud.Behave(func(b *simulator.Behaviour) { b.Partition = partition })
				ip := c.Reserve(1)[0]
				c.CreatePool(v1alpha1.AddressPoolSpec{})
				c.JoinPool("a", "b")
				c.Start()
				c.AwaitHolders(time.Minute, holding{"a": ip})
				c.Must(c.AskMove(ip, "b"))
				c.AwaitHolders(time.Minute, holding{"b": ip})
			})
		})
	}
}

func TestWaitForTheNodeStatusEnds(t *testing.T) {
	for want, node := range map[string]struct {
		internalIP netip.Addr
		wait       time.Duration
	}{
		"only IPv6":  {netip.MustParseAddr("2001:db8::1"), 0},
		"10 minutes": {netip.MustParseAddr("10.0.0.1"), 10 * time.Minute},
	} {
		t.Run(want, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				c.CreatePool(v1alpha1.AddressPoolSpec{NodeStatus: v1alpha1.NodeStatusWait, Taints: v1alpha1.Taints{UntilAssigned: "example.com/no-ip"}})
				c.JoinPool("a")
				object := c.Node("a").DeepCopy()
				object.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: node.internalIP.String()}}
				_, err := c.Kube.CoreV1().Nodes().UpdateStatus(t.Context(), object, metav1.UpdateOptions{})
				c.Must(err)
				c.Start()
				tainted := func() bool { return len(c.Node("a").Spec.Taints) > 0 }
				c.Until(time.Minute, "the node is tainted", tainted)
				c.AwaitHolders(time.Minute, holding{"a": c.Reserve(1)[0]})
				if time.Sleep(node.wait - 5*time.Second); node.wait > 0 && !tainted() {
					t.Error("the taint went early")
				}
				c.Until(10*time.Second, "the taint is gone", func() bool { return !tainted() })
				c.AwaitEvent("a", want)
			})
		})
	}
}
