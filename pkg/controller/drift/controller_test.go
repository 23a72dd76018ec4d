package drift_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/virtual"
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
		{"GroupManaged", "managed by", group(func(g *simulator.Group, on bool) { g.Operator = map[bool]string{true: "eks.amazonaws.com"}[on] })},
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

func TestNoRequestWhileTheCloudCannotTell(t *testing.T) {
	for _, effect := range []simulator.Effect{simulator.Break, simulator.Deny} {
		withOutdatedNode(t, func(t *testing.T, c *virtual.Cluster) {
			c.Cloud.Inject(simulator.Fault{Action: "autoscaling:DescribeInstanceRefreshes", Effect: effect})
			c.Start("--controllers=drift")
			time.Sleep(12 * time.Minute)
			if awaitReason(c, "CloudError", "DescribeInstanceRefreshes"); len(c.API.Changes("cyclenoderequests")) > 0 {
				t.Error("a request was made")
			}
		})
	}
}

func TestUpToDateIsNotSaidUnlessItIsKnown(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		c.Cloud.SetTemplate("sip", simulator.Template{Latest: 1, Default: 1, Image: "resolve:ssm:/images/sip"})
		c.Cloud.AddGroup(simulator.Group{Name: "sip", Launch: simulator.Launch{Template: "sip", Version: "1"}})
		group := &v1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: "sip"}}
		group.Spec.NodeGroupName, group.Spec.NodeSelector.MatchLabels = "sip", map[string]string{"role": "sip"}
		_, err := c.Mooring.AtlassianV1().NodeGroups().Create(t.Context(), group, metav1.CreateOptions{})
		c.Must(err)
		c.Start("--controllers=drift")
		wantStatus := func(want metav1.ConditionStatus) {
			if got := memapi.Objects[*v1.NodeGroup](c.API, "nodegroups")[0].Status.Conditions[0]; got.Status != want {
				t.Errorf("got %+v", got)
			}
		}
		awaitReason(c, "ImageUnknown", "resolve:ssm:/images/sip")
		wantStatus(metav1.ConditionUnknown)
		c.JoinPool("leftover")
		awaitReason(c, "NodeOutsideGroup", "leftover")
		wantStatus(metav1.ConditionFalse)
	})
}
