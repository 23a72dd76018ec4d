package address_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestSecondSpareStandsInForTheLeadersNode(t *testing.T) {
	for name, leave := range map[string]func(*cluster){
		"failover": func(c *cluster) { stop(c, "holder") },
		"handover": func(c *cluster) { c.EditNode("holder", func(n *corev1.Node) { n.Spec.Unschedulable = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.GCP, func(_ *testing.T, c *cluster) {
				ip := c.Reserve(1)[0]
				c.JoinPool("holder", "leaders", "second")
				c.Cloud.Bind(ip, c.InstanceOf("holder").ID, 0)
				c.CreatePool(v1alpha1.AddressPoolSpec{Handover: v1alpha1.HandoverWhenLeaving})
				c.StartAs(virtual.ReplicaSpec{NodeName: "leaders"})
				c.AwaitHolders(time.Minute, holding{"holder": ip})
				leave(c)
				c.Until(time.Minute, "the second spare has the address", func() bool { return c.InstanceOf("second").PublicIP == ip })
			})
		})
	}
}

func TestInstanceThatCannotBeDescribedHoldsUpNothingElse(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.JoinPool("a", "unknowable")
		c.Cloud.Inject(simulator.Fault{Action: "compute.instances.get", Instance: c.InstanceOf("unknowable").ID, Effect: simulator.Break})
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		first := c.StartAs(virtual.ReplicaSpec{NodeName: "a"})
		c.Until(time.Minute, "the first replica leads", func() bool { return c.Leader() == first })
		c.StartAs(virtual.ReplicaSpec{NodeName: "elsewhere"})
		c.AwaitHolders(2*time.Minute, holding{"a": ip})
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "CloudError", "unknowable")

		calls := callsOf(c, "compute.instances.get")
		time.Sleep(10 * time.Minute)
		if made := callsOf(c, "compute.instances.get") - calls; made > 50 {
			t.Errorf("%d descriptions were asked for", made)
		}
	})
}

func TestRecordTellsTheTruthWhileItsChangeWaits(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.JoinPool("a", "b")
		c.Cloud.Bind(ip, c.InstanceOf("a").ID, 0)
		c.CreatePool(v1alpha1.AddressPoolSpec{Pods: virtual.Pods(v1alpha1.PodFollowsAddress), Taints: v1alpha1.Taints{UntilAssigned: "example.com/no-ip"}})
		c.StartAs(virtual.ReplicaSpec{NodeName: "a"})
		workload := c.RunWorkload("ReplicaSet", 1)
		serves := func() bool {
			return meta.IsStatusConditionTrue(recordOf(c, ip).Status.Conditions, v1alpha1.ConditionServing)
		}
		c.AwaitHolders(time.Minute, holding{"a": ip})
		c.Until(time.Minute, "the address serves", serves)

		// The leader cannot take the address off its own node, and has no standby.
		c.Must(c.AskMove(ip, "b"))
		time.Sleep(time.Minute)
		workload.Scale(0)
		c.Until(20*time.Second, "the record says that the address does not serve", func() bool { return !serves() })
		if holder := recordOf(c, ip).Status.NodeName; holder != "a" {
			t.Errorf("the move did not wait: the address is on %q", holder)
		}
	})
}

func TestRefusedMoveLeavesAPendingGiveAlone(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.JoinPool("a", "b")
		c.CreatePool(v1alpha1.AddressPoolSpec{Pods: virtual.Pods(v1alpha1.AddressFollowsPod)})
		c.Start()
		workload := c.RunWorkload("ReplicaSet", 1)
		c.Until(time.Minute, "the pod serves", func() bool { return len(workload.Serving()) == 1 })
		annotate(c, ip, v1alpha1.GiveAnnotation, "true")
		c.Must(c.AskMove(ip, "b"))
		c.AwaitEvent(ip.String(), "MoveRefused")
		time.Sleep(time.Minute)
		if _, asked := record.RequestedNode(recordOf(c, ip)); asked {
			t.Error("the refused request stands")
		}
		workload.Scale(0)
		c.Until(time.Minute, "the address is given", func() bool { return record.StatusOf(recordOf(c, ip)).Given() })
	})
}
