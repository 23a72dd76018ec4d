package plugin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func selectNext(c *virtual.Cluster) simulator.Instance {
	instance := c.Join("x", map[string]string{"role": "next"}, simulator.Instance{})
	c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.NodeSelector.MatchLabels["role"] = "next" })
	return instance
}

func TestReleaseRightAfterAnEditWaitsForTheController(t *testing.T) {
	for resource, edit := range map[string]func(*virtual.Cluster){
		"addresspools": func(c *virtual.Cluster) { selectNext(c) },
		"nodes":        func(c *virtual.Cluster) { c.EditNode("a", func(n *corev1.Node) { n.Labels["role"] = "old" }) },
	} {
		t.Run(resource, func(t *testing.T) {
			withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
				c.API.LagWatches(resource, 5*time.Second)
				edit(c)
				run(c, "release sip", "203.0.113.1 is off node a. It is on node")
			})
		})
	}
}

func TestReleaseFailsWithoutALeader(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, replica *virtual.Replica) {
		replica.Kill()
		selectNext(c)
		run(c, "release sip", "error: nothing was released", "no replica of Mooring leads")
	})
}

func TestReleaseFailsIfTheNewNodesRefuse(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.Cloud.Inject(simulator.Fault{Action: "ec2:AssociateAddress", Instance: selectNext(c).ID, Effect: simulator.Deny})
		run(c, "release sip", "error: a confirmed address stays on its holder, because node x wants an address", "not permitted", "stays confirmed")
		run(c, "status", "203.0.113.1 sip Attached a", "x AttachFailed", "error: pool sip is degraded: ReleaseBlocked")
	})
}

func TestWhyNamesTheBorderGroup(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.Cloud.Reserve(simulator.Address{Tags: map[string]string{"pool": "sip"}, BorderGroup: "eu-west-1-waw-1"})
		time.Sleep(time.Minute)
		for _, command := range []string{"why b", "status"} {
			run(c, command, "no free address in pool sip in the network border group eu-west-1")
		}
	})
}

func TestStatusHasEveryNodeOfALongQueue(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		for i := range 120 {
			c.JoinPool(fmt.Sprintf("n%03d", i))
		}
		time.Sleep(time.Minute)
		if rows := strings.Count(run(c, "status"), "  NoFreeAddress  "); rows != 121 {
			t.Errorf("%d nodes lack a free address", rows)
		}
		run(c, "why n119", "lists only the first 100 nodes with the reason NoFreeAddress")
	})
}

func TestReleaseWaitsForEachPodsSuccessor(t *testing.T) {
	for name, test := range map[string]struct {
		replicas int32
		denied   bool
		want     string
	}{
		"it serves":                  {1, false, "203.0.113.1 is off node a. It is on node x."},
		"the last one is refused":    {1, true, "error: pod sip-0 has no address: address 203.0.113.1 could not be attached"},
		"the first of two is denied": {2, true, "error: a confirmed address stays on its holder, because node x wants an address"},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(_ *testing.T, c *virtual.Cluster) {
				c.Reserve(2)
				c.CreatePool(v1alpha1.AddressPoolSpec{Pods: virtual.Pods(v1alpha1.AddressFollowsPod)})
				c.JoinPool("a", "b")
				c.Start()
				workload := c.RunWorkload("StatefulSet", test.replicas)
				c.Until(time.Minute, "the pods serve", func() bool { return c.Pools()[0].Status.Serving == test.replicas && len(workload.Serving()) > 0 })
				for _, name := range []string{"a", "b"} {
					c.EditNode(name, func(n *corev1.Node) { n.Labels["role"] = "old" })
				}
				c.JoinPool("x", "y")
				if test.denied {
					c.Cloud.Inject(simulator.Fault{Action: "ec2:AssociateAddress", Effect: simulator.Deny})
				}
				run(c, "release sip", test.want)
			})
		})
	}
}
