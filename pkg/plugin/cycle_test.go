package plugin

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestCyclePausesResumesAndKnowsOfAPausedPool(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		group := &v1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: "sip"}}
		group.Spec.NodeGroupName = "sip"
		_, err := c.Mooring.AtlassianV1().NodeGroups().Create(c.T.Context(), group, metav1.CreateOptions{})
		c.Must(err)
		run(c, "cycle sip --pause", "has no unfinished request")
		c.CreateRequest("r", "sip")
		c.CreateRequest("other", "web")
		run(c, "cycle SIP --pause", "Request kube-system/r: paused")
		c.Until(time.Second, "only that request is paused", func() bool { return c.Request("r").Spec.Paused && !c.Request("other").Spec.Paused })
		run(c, "cycle sip a --resume", "take no node")
		run(c, "cycle sip --pause --resume", "none of the others can be")
		run(c, "cycle sip --pause=false", "Request kube-system/r: it goes on")
		c.Until(time.Second, "it is resumed", func() bool { return !c.Request("r").Spec.Paused })

		c.EditNode("b", func(node *corev1.Node) { node.Annotations = map[string]string{"mooring.dev/outside-group": "sip"} })
		run(c, "status", "it runs outside the Auto Scaling group sip")

		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Paused = true })
		run(c, "cycle sip --dry-run", "the request would be refused: pool sip is paused")
	})
}

func TestCycleOnGCPPointsToAddressFollowsPod(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(_ *testing.T, c *virtual.Cluster) {
		c.JoinPool("a")
		run(c, "cycle sip", "only on AWS", "AddressFollowsPod")
	})
}
