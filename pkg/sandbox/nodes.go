package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"mooring.dev/mooring/pkg/simulator"
)

// NodeSpec describes a simulated node.
type NodeSpec struct {
	Name   string
	Labels map[string]string
	// Taints are the keys of NoSchedule taints that the node registers with.
	Taints   []string
	NotReady bool
	// Instance is what to launch; on GCP it takes the node's name.
	Instance simulator.Instance
}

// AddNode launches an instance and registers its Node.
func (c *Cluster) AddNode(ctx context.Context, spec NodeSpec) (simulator.Instance, error) {
	instance := c.Launch(spec)
	return instance, c.Register(ctx, c.NewNode(spec, instance))
}

// Launch launches the node's instance, and registers nothing.
func (c *Cluster) Launch(spec NodeSpec) simulator.Instance {
	if spec.Instance.ID == "" {
		spec.Instance.ID = spec.Name
	}
	instance := c.Cloud.Launch(spec.Instance)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances[spec.Name] = instance.ID
	return instance
}

// NewNode returns the Node that the instance's kubelet would register.
func (c *Cluster) NewNode(spec NodeSpec, instance simulator.Instance) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: spec.Name, Labels: map[string]string{corev1.LabelHostname: spec.Name, corev1.LabelTopologyZone: instance.Zone}},
		Spec:       corev1.NodeSpec{ProviderID: c.Cloud.ProviderID(instance)},
	}
	maps.Copy(node.Labels, spec.Labels)
	for _, key := range spec.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	node.Status.Capacity = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")}
	if setReady(node, true); spec.NotReady {
		// A kubelet that is booting says so itself.
		node.Status.Conditions[0].Status = corev1.ConditionFalse
	}
	node.Status.Addresses = addressesOf(node, instance)
	return node
}

// Register creates a Node.
func (c *Cluster) Register(ctx context.Context, node *corev1.Node) error {
	_, err := c.Kube.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

// InstanceOf returns the present state of the instance last launched for a node name.
func (c *Cluster) InstanceOf(name string) simulator.Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Cloud.Instance(c.instances[name])
}

// EndNode terminates a node's instance, and then deletes the Node as a cloud controller manager would.
func (c *Cluster) EndNode(ctx context.Context, name string) error {
	instance := c.InstanceOf(name)
	if instance.ID == "" {
		return fmt.Errorf("node %q has no simulated instance", name)
	}
	c.Cloud.SetState(instance.ID, simulator.Terminated)
	return c.Kube.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
}

// EditNode changes a Node's metadata or spec.
func (c *Cluster) EditNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	return c.editNode(ctx, name, edit, c.Kube.CoreV1().Nodes().Update)
}

// SetReady sends a kubelet's heartbeat, or notes its absence.
func (c *Cluster) SetReady(ctx context.Context, name string, ready bool) error {
	return c.editNode(ctx, name, func(node *corev1.Node) { setReady(node, ready) }, c.Kube.CoreV1().Nodes().UpdateStatus)
}

func (c *Cluster) editNode(ctx context.Context, name string, edit func(*corev1.Node),
	write func(context.Context, *corev1.Node, metav1.UpdateOptions) (*corev1.Node, error),
) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 20
	return retry.RetryOnConflict(backoff, func() error {
		node, err := c.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			edit(node)
			_, err = write(ctx, node, metav1.UpdateOptions{})
		}
		return err
	})
}

// ReportAddresses makes each Node's status show its instance's IP, as a cloud
// controller manager does every five minutes.
func (c *Cluster) ReportAddresses(ctx context.Context) error {
	nodes, err := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		instance := c.InstanceOf(node.Name)
		if instance.ID == "" || shows(&node, instance) {
			continue
		}
		failure := c.editNode(ctx, node.Name, func(n *corev1.Node) { n.Status.Addresses = addressesOf(n, instance) }, c.Kube.CoreV1().Nodes().UpdateStatus)
		if !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func shows(node *corev1.Node, instance simulator.Instance) bool {
	withoutNames := slices.DeleteFunc(slices.Clone(node.Status.Addresses), func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeExternalDNS })
	return slices.Equal(withoutNames, addressesOf(node, instance))
}

func addressesOf(node *corev1.Node, instance simulator.Instance) []corev1.NodeAddress {
	addresses := []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: node.Name}}
	if instance.PublicIP.IsValid() {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: instance.PublicIP.String()})
	}
	return addresses
}

func setReady(node *corev1.Node, ready bool) {
	condition := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastHeartbeatTime: metav1.Now()}
	if ready {
		condition.Status = corev1.ConditionTrue
	}
	node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	node.Status.Conditions = append(node.Status.Conditions, condition)
}
