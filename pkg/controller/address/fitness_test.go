package address_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestASpareWithoutANetworkIsPassedOver(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, smallest)
		c.JoinPool("older")
		c.SetNetworkUnavailable("older")
		time.Sleep(time.Minute)
		c.JoinPool("younger")
		stop(c, "n0")
		c.AwaitHolders(time.Minute, holding{"younger": holders["n0"]})
	})
}

func TestANodeThatWasNeverReadyYieldsToAFitOne(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.CreatePool(smallest)
		c.JoinPool("booting")
		c.SetConditions("booting", corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()})
		c.Start()
		c.AwaitHolders(time.Minute, holding{"booting": ip})
		c.JoinPool("fit")
		c.AwaitHolders(time.Minute, holding{"fit": ip})
	})
}

func TestACordonedNodeIsTheLastResort(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, smallest)
		c.JoinPool("cordoned")
		setCordoned(c, "cordoned", true)
		// An address that has never served is not for such a node.
		c.Reserve(1)
		time.Sleep(time.Minute)
		c.AwaitHolders(0, holders)
		c.Cloud.SetState(c.InstanceOf("n0").ID, simulator.Terminated)
		c.DeleteNode("n0")
		c.AwaitHolders(time.Minute, holding{"cordoned": holders["n0"]})
	})
}

func TestHoldersThatAnAutoscalerRemovesHandOverInTurn(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		holders, _ := adopted(c, 3, smallest)
		c.JoinPool("x", "y", "z")
		c.StartPod("agent", "n0", "DaemonSet")
		c.StartPod("batch", "n2", "Job")
		time.Sleep(time.Minute)
		before := len(c.Cloud.History())
		for _, name := range []string{"n0", "n1", "n2"} {
			c.Taint(name, "ToBeDeletedByClusterAutoscaler")
		}
		time.Sleep(5 * time.Minute)
		if !c.InstanceOf("x").Static || !c.InstanceOf("y").Static || c.InstanceOf("n2").PublicIP != holders["n2"] {
			t.Errorf("the transfers are %+v", c.Cloud.History()[before:])
		}
		if most := mostOff(c.Cloud.History()[before:]); most > 1 {
			t.Errorf("%d addresses were off their nodes at once", most)
		}
	})
}

func TestKarpentersReplacementGetsTheAddress(t *testing.T) {
	const noAddress = "example.com/no-ip"
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, v1alpha1.AddressPoolSpec{Taints: v1alpha1.Taints{UntilAssigned: noAddress}})
		c.StartPod("server", "n0", deployment)
		c.JoinPool("older-spare")
		time.Sleep(time.Minute)
		c.Taint("n0", "karpenter.sh/disrupted")
		time.Sleep(time.Minute)
		c.AwaitHolders(0, holders)
		c.JoinPool("replacement")
		c.AwaitHolders(10*time.Second, holding{"replacement": holders["n0"]})
	})
}
