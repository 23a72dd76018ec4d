package address_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

const addAccessConfig = "compute.instances.addAccessConfig"

func offline(c *cluster) (names []string) {
	for _, node := range c.Nodes() {
		if !c.InstanceOf(node.Name).PublicIP.IsValid() {
			names = append(names, node.Name)
		}
	}
	return names
}

func awaitHolderCount(c *cluster, limit time.Duration, want int) {
	c.T.Helper()
	c.Eventually(limit, func() error {
		holders, err := c.Holders()
		if err == nil && len(holders) != want {
			err = fmt.Errorf("the holders are %v", holders)
		}
		return err
	})
}

func TestDeniedAdditionCutsOffOneNode(t *testing.T) {
	for _, addresses := range []int{1, 6} {
		virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
			grant := c.Cloud.Inject(simulator.Fault{Action: addAccessConfig, Effect: simulator.Deny})
			c.Reserve(addresses)
			c.CreatePool(v1alpha1.AddressPoolSpec{})
			c.JoinPool("a", "b", "c", "d", "e", "f")
			first := c.Start()
			c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "NodeCutOff", "node a has no public IP")
			time.Sleep(5 * time.Minute)
			first.Kill()
			c.Start()
			time.Sleep(5 * time.Minute)
			if names := offline(c); len(names) != 1 {
				t.Fatalf("%v are cut off", names)
			}
			grant()
			c.Until(2*time.Minute, "no node is cut off", func() bool { return len(offline(c)) == 0 })
			// The node that failed waits out its backoff.
			awaitHolderCount(c, 6*time.Minute, addresses)
			c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
		})
	}
}

func TestAnAdditionFromBeforeTheDenialLiftsNoLimit(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		c.Cloud.Behave(func(b *simulator.Behaviour) { b.OperationTime = 10 * time.Second })
		c.Reserve(5)
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a")
		c.Start()
		awaitHolderCount(c, time.Minute, 1)
		// b's addition is accepted after 10 s and done after 20 s. c's is denied in between.
		c.JoinPool("b")
		time.Sleep(5 * time.Second)
		c.JoinPool("c")
		time.Sleep(8 * time.Second)
		c.Cloud.Inject(simulator.Fault{Action: addAccessConfig, Effect: simulator.Deny})
		time.Sleep(5 * time.Second)
		c.JoinPool("d", "e")
		time.Sleep(5 * time.Minute)
		if names := offline(c); len(names) != 1 {
			t.Errorf("%v are cut off", names)
		}
	})
}

func TestDeniedAdditionStopsReleases(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		adopted(c, 6, noHold)
		grant := c.Cloud.Inject(simulator.Fault{Action: addAccessConfig, Effect: simulator.Deny})
		selectRole(c, "ture")
		time.Sleep(5 * time.Minute)
		if names := offline(c); len(names) != 1 {
			t.Fatalf("%v are cut off", names)
		}
		grant()
		c.AwaitHolders(2*time.Minute, holding{})
	})
}

func TestDeniedAttachmentStopsHandovers(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		holders, _ := adopted(c, 6, v1alpha1.AddressPoolSpec{Handover: v1alpha1.HandoverWhenLeaving})
		grant := c.Cloud.Inject(simulator.Fault{Action: "ec2:AssociateAddress", Effect: simulator.Deny})
		for name := range holders {
			c.JoinPool("new-" + name)
			c.EditNode(name, func(n *corev1.Node) { n.Spec.Unschedulable = true })
		}
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "NodeCutOff", "cannot get address")
		time.Sleep(10 * time.Minute)
		if taken := len(c.Cloud.History()) - len(holders); taken != 1 {
			t.Fatalf("%d addresses were detached", taken)
		}
		grant()
		c.Until(10*time.Minute, "all have moved", func() bool {
			now, _ := c.Holders()
			for name := range holders {
				if !now["new-"+name].IsValid() {
					return false
				}
			}
			return true
		})
	})
}

func TestOneInstanceThatAlwaysFailsHoldsUpNoOther(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(_ *testing.T, c *cluster) {
		c.Cloud.Inject(simulator.Fault{Action: addAccessConfig, Instance: "a", Effect: simulator.Refuse})
		c.Reserve(6)
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a", "b", "c", "d", "e", "f")
		c.Start()
		c.Until(3*time.Minute, "five have their addresses", func() bool { return len(c.Cloud.History()) == 5 })
	})
}

func TestOneFailingDetachmentHoldsUpNoOtherFailover(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 20, v1alpha1.AddressPoolSpec{Failover: v1alpha1.Failover{After: &metav1.Duration{Duration: 10 * time.Second}}})
		c.Cloud.Inject(simulator.Fault{Action: "ec2:DisassociateAddress", Instance: c.InstanceOf("n0").ID, Effect: simulator.Break})
		for name := range holders {
			c.JoinPool("spare-" + name)
			c.Cloud.SetState(c.InstanceOf(name).ID, simulator.Stopped)
			c.SetReady(name, false)
		}
		c.Until(time.Minute, "19 have moved", func() bool { return len(c.Cloud.History()) == 20+2*19 })
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "MoveStuck", holders["n0"].String())
	})
}

func TestRestoredRecordsAreNoEvidence(t *testing.T) {
	for name, stamped := range map[string]bool{"of today": true, "of the release, which has no stamp": false} {
		t.Run(name, func(t *testing.T) {
			eachCloud(t, func(t *testing.T, c *cluster) {
				holders, _ := adopted(c, 6, v1alpha1.AddressPoolSpec{})
				other := virtual.NewCluster(t, c.Cloud, "restored")
				other.CreatePool(v1alpha1.AddressPoolSpec{})
				if !stamped {
					time.Sleep(2 * time.Minute)
				}
				for _, record := range c.Records() {
					if record = record.DeepCopy(); !stamped {
						record.Status.Conditions = nil
					}
					other.Restore(record)
				}
				other.Start()
				other.Until(time.Minute, "all are foreign", func() bool { return other.Pools()[0].Status.Foreign == 6 })
				other.AwaitHolders(time.Minute, holding{})
				other.AwaitEvent(holders["n0"].String(), "Warning RecordRestored")
				if made := changes(c); made > 0 {
					t.Errorf("%d changes were tried", made)
				}
			})
		})
	}
}

func TestPoolThatExcludesItsOwnHoldersIsInvalid(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		c.Reserve(1)
		c.JoinPool("a")
		c.CreatePool(v1alpha1.AddressPoolSpec{NodeSelector: v1alpha1.NodeSelector{
			MatchExpressions: []v1alpha1.LabelRequirement{{Key: v1alpha1.PoolLabel, Operator: metav1.LabelSelectorOpDoesNotExist}},
		}})
		c.Start()
		c.AwaitCondition(time.Minute, v1alpha1.ConditionReady, "InvalidSpec", "each holder gets the label mooring.dev/pool")
		if time.Sleep(time.Minute); changes(c) > 0 {
			t.Errorf("the history is %+v", c.Cloud.History())
		}
	})
}

// The label rule and the selector each look harmless, so only the loop itself gives it away.
func TestLoopThroughADerivedLabelIsSlowedDown(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		c.Reserve(1)
		c.JoinPool("a")
		c.CreatePool(v1alpha1.AddressPoolSpec{ReleaseHold: noHold.ReleaseHold, NodeSelector: v1alpha1.NodeSelector{
			MatchExpressions: []v1alpha1.LabelRequirement{{Key: "has-ip", Operator: metav1.LabelSelectorOpDoesNotExist}},
		}})
		c.Start()
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			c.EditNode("a", func(n *corev1.Node) {
				if delete(n.Labels, "has-ip"); n.Labels[v1alpha1.AddressLabel] != "" {
					n.Labels["has-ip"] = "true"
				}
			})
		}
		c.AwaitEvent("a", "Warning SelectorLoop")
		if made := changes(c); made != 6 {
			t.Errorf("%d changes were made", made)
		}
	})
}

func TestAdoptionTaintsNoHolder(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		const count = 100
		spec := v1alpha1.AddressPoolSpec{Taints: v1alpha1.Taints{UntilAssigned: "example.com/no-ip"}, NodeStatus: v1alpha1.NodeStatusIgnore}
		adopted(c, count, spec)
		if writes := len(c.API.Changes("nodes")) - count; writes != count {
			t.Errorf("%d Nodes were written %d times", count, writes)
		}
	})
}

func TestCredentialsOfAnotherAccountDegradeThePool(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		_, first := adopted(c, 2, v1alpha1.AddressPoolSpec{})
		c.Must(first.Stop())
		c.Cloud = simulator.New(c.Cloud.Kind(), simulator.Behaviour{Latency: time.Millisecond}, 1)
		c.Start()
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AddressesMissing", "203.0.113.1, 203.0.113.2")
		if time.Sleep(5 * time.Minute); changes(c) > 0 || c.Pools()[0].Status.Assigned != 2 {
			t.Errorf("the pool is left as %+v", c.Pools()[0].Status)
		}
	})
}
