package drift_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/internal/test/memapi"
	"mooring.dev/mooring/internal/test/virtual"
	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
)

func TestMain(m *testing.M) { virtual.Main(m) }

// withOutdatedNode has the group "sip", whose one node holds an address and is outdated. The test starts drift.
func withOutdatedNode(t *testing.T, test func(*testing.T, *virtual.Cluster)) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		c.AddGroup("sip", 1, nil)
		c.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Launch.Configuration = "new" })
		c.Cloud.Bind(c.Reserve(1)[0], c.InstanceOf("sip-1").ID, 0)
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		group := &v1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: "sip"}}
		group.Spec.NodeGroupName, group.Spec.CycleSettings = "sip", v1.CycleSettings{Method: v1.MethodDrain, Concurrency: 1}
		_, err := c.Mooring.AtlassianV1().NodeGroups().Create(t.Context(), group, metav1.CreateOptions{})
		c.Must(err)
		test(t, c)
	})
}

func awaitReason(c *virtual.Cluster, reason, text string) {
	c.T.Helper()
	c.Eventually(15*time.Minute, func() error {
		conditions := memapi.Objects[*v1.NodeGroup](c.API, "nodegroups")[0].Status.Conditions
		if len(conditions) == 0 || conditions[0].Reason != reason || !strings.Contains(conditions[0].Message, text) {
			return fmt.Errorf("want %s (%s), got %+v", reason, text, conditions)
		}
		return nil
	})
}

func TestNoRequestWhileSomethingIsInTheWay(t *testing.T) {
	group := func(edit func(g *simulator.Group, on bool)) func(*virtual.Cluster, bool) {
		return func(c *virtual.Cluster, on bool) { c.Cloud.EditGroup("sip", func(g *simulator.Group) { edit(g, on) }) }
	}
	for _, obstacle := range []struct {
		reason, text string
		set          func(*virtual.Cluster, bool)
	}{
		{"OtherRolloutRunning", "instance refresh", group(func(g *simulator.Group, on bool) {
			g.Refresh = map[bool]string{true: "InProgress", false: "Cancelled"}[on]
		})},
		{"OtherRolloutRunning", "managed node group sip", group(func(g *simulator.Group, on bool) {
			g.NodegroupStatus = map[bool]string{true: "UPDATING", false: "ACTIVE"}[on]
		})},
		{"LaunchSuspended", "suspended", group(func(g *simulator.Group, on bool) { g.LaunchSuspended = on })},
		{"PoolPaused", "pool sip", func(c *virtual.Cluster, on bool) {
			c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Paused = on })
		}},
	} {
		t.Run(obstacle.text, func(t *testing.T) {
			withOutdatedNode(t, func(t *testing.T, c *virtual.Cluster) {
				obstacle.set(c, true)
				c.Start("--controllers=address,drift")
				time.Sleep(12 * time.Minute)
				if awaitReason(c, obstacle.reason, obstacle.text); len(c.API.Changes("cyclenoderequests")) > 0 {
					t.Error("a request was made")
				}
				obstacle.set(c, false)
				awaitReason(c, "RequestInProgress", "")
			})
		})
	}
}

func TestAMissingPermissionIsReportedOnce(t *testing.T) {
	withOutdatedNode(t, func(t *testing.T, c *virtual.Cluster) {
		c.Cloud.Inject(simulator.Fault{Action: "autoscaling:DescribeInstanceRefreshes", Effect: simulator.Deny})
		// Nor may it have a route to EKS.
		c.Cloud.EditGroup("sip", func(g *simulator.Group) { g.NodegroupStatus = "ACTIVE" })
		c.Cloud.Inject(simulator.Fault{Action: "eks:DescribeNodegroup", Effect: simulator.LoseRequest})
		replica := c.Start("--controllers=drift")
		awaitReason(c, "RequestInProgress", "")
		if said := strings.Count(fmt.Sprint(replica.Log()), "RolloutsNotChecked"); said != 1 {
			t.Errorf("it was said %d times", said)
		}
	})
}

func TestNoRequestWhileTheCloudCannotTell(t *testing.T) {
	withOutdatedNode(t, func(_ *testing.T, c *virtual.Cluster) {
		c.Cloud.Inject(simulator.Fault{Action: "autoscaling:DescribeInstanceRefreshes", Effect: simulator.Break})
		c.Start("--controllers=drift")
		awaitReason(c, "CloudError", "DescribeInstanceRefreshes")
	})
}
