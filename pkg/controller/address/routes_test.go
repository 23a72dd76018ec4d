package address_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestNodeInAPrivateSubnet(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, smallest)
		spare := c.Reserve(1)[0]
		c.Join("private", sipRole, simulator.Instance{Subnet: simulator.PrivateSubnet})
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "NoInternetRoute", "rtb-private")

		// A failed read does not undo what is known.
		lift := c.Cloud.Inject(simulator.Fault{Action: "ec2:DescribeRouteTables", Effect: simulator.Throttle})
		time.Sleep(5 * time.Minute)
		lift()
		c.Cloud.SetSubnet(simulator.PublicSubnet, simulator.Subnet{BlockMode: "block-ingress"})
		c.AwaitCondition(6*time.Minute, v1alpha1.ConditionDegraded, "NoInternetRoute", "Block Public Access")
		if c.AwaitHolders(0, holders); c.Pools()[0].Status.Serving != 0 {
			t.Errorf("the pool has %+v", c.Pools()[0].Status)
		}

		c.Cloud.SetSubnet(simulator.PublicSubnet, simulator.Subnet{})
		c.Cloud.SetSubnet(simulator.PrivateSubnet, simulator.Subnet{})
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
		holders["private"] = spare
		c.AwaitHolders(time.Minute, holders)
	})
}

func TestNodeThatIsLeftWithoutAPublicIP(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		ips := c.Reserve(3)
		for _, name := range []string{"a", "b", "c"} {
			c.Join(name, sipRole, simulator.Instance{Interfaces: 2})
			c.StartPod("agent-"+name, name, "DaemonSet")
		}
		c.StartPod("web-a", "a", deployment)
		c.StartPod("web-b", "b", deployment)
		c.CreatePool(smallest)
		leader := c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ips[0], "b": ips[1], "c": ips[2]})

		// Two nodes that are cut off would stop the third move.
		for i, name := range []string{"x", "y", "z"} {
			c.JoinPool(name)
			c.Must(c.AskMove(ips[i], name))
			time.Sleep(time.Minute)
		}
		c.AwaitHolders(0, holding{"x": ips[0], "y": ips[1], "z": ips[2]})
		c.AwaitCondition(0, v1alpha1.ConditionDegraded, "NoPublicIP", "nodes a, b cannot")
		c.Must(leader.Stop())
		c.EndPod("web-a")
		c.Start()
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "NoPublicIP", "node b cannot")
		c.EndPod("web-b")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
	})
}

func TestAnEgressOnlyExclusionDoesNotHelpUnderBlockIngress(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		c.Cloud.SetSubnet(simulator.PublicSubnet, simulator.Subnet{BlockMode: "block-ingress", ExclusionMode: "allow-egress"})
		c.Reserve(1)
		c.CreatePool(smallest)
		c.JoinPool("a")
		c.Start()
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "NoInternetRoute", "Block Public Access")
	})
}

func TestNoPublicIPOutlastsTheNodesReadiness(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		ip := c.Reserve(1)[0]
		c.Join("a", sipRole, simulator.Instance{Interfaces: 2})
		c.StartPod("web", "a", deployment)
		c.CreatePool(smallest)
		c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ip})
		c.JoinPool("b")
		c.Must(c.AskMove(ip, "b"))
		c.AwaitCondition(3*time.Minute, v1alpha1.ConditionDegraded, "NoPublicIP", "node a")
		c.SetReady("a", false)
		c.EndPod("web")
		time.Sleep(10 * time.Minute)
		c.AwaitCondition(0, v1alpha1.ConditionDegraded, "NoPublicIP", "node a")
		c.DeleteNode("a")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
	})
}

func TestExternalSNATDegradesAPoolWithPods(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		newFleet(c, addressesFollow(), statefulSet, 2)
		cni := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "aws-node"}}
		cni.Spec.Template.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "AWS_VPC_K8S_CNI_EXTERNALSNAT", Value: "1"}}}}
		daemonSets := c.Kube.AppsV1().DaemonSets(metav1.NamespaceSystem)
		_, err := daemonSets.Create(t.Context(), cni, metav1.CreateOptions{})
		c.Must(err)
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "PodsBypassAddress", "EXTERNALSNAT=1")
		c.Must(daemonSets.Delete(t.Context(), cni.Name, metav1.DeleteOptions{}))
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
	})
}
