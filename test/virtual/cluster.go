package virtual

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"mooring.dev/mooring/deploy"
	"mooring.dev/mooring/pkg/client/clientset/versioned"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/memhttp"
)

// Namespace has the Lease.
const Namespace = "mooring-system"

// Cluster is an API server whose nodes run in a simulated cloud. Its helpers end the test when they fail.
type Cluster struct {
	T     *testing.T
	API   *memapi.Server
	Cloud *simulator.Cloud
	// Actor is the name under which the cloud knows this cluster's Mooring.
	Actor string
	// Config, Kube and Mooring are the test's own way to the API server.
	Config  *rest.Config
	Kube    kubernetes.Interface
	Mooring versioned.Interface
	// KubeletProbes counts the probes that a kubelet would have logged.
	KubeletProbes atomic.Int64

	replicas []*Replica
	// faults has a Fault by node name.
	faults sync.Map

	mu sync.Mutex
	// instances has the ID of the instance last launched for each node name.
	instances map[string]string
}

// Run runs a test in a bubble, with an empty cluster in a cloud of its own.
func Run(t *testing.T, kind simulator.Kind, test func(*testing.T, *Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		behaviour := simulator.Behaviour{Latency: 100 * time.Millisecond, OperationTime: 10 * time.Second, Policy: ShippedPolicy(t)}
		test(t, NewCluster(t, simulator.New(kind, behaviour, 1), "mooring"))
	})
}

var shippedPolicy = sync.OnceValues(func() (*simulator.Policy, error) {
	documents, err := deploy.AWSPolicies(deploy.Files)
	if err != nil {
		return nil, err
	}
	return simulator.ParsePolicy(documents...)
})

// ShippedPolicy returns the AWS policies in deploy/iam.
func ShippedPolicy(t *testing.T) *simulator.Policy {
	t.Helper()
	policy, err := shippedPolicy()
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// NewCluster returns an empty cluster. t is a bubble's.
func NewCluster(t *testing.T, cloud *simulator.Cloud, actor string) *Cluster {
	api := memapi.New()
	config := &rest.Config{Host: endpoint, Transport: memhttp.Transport(api), QPS: -1, UserAgent: "test"}
	c := &Cluster{
		T: t, API: api, Cloud: cloud, Actor: actor, instances: map[string]string{},
		Config: config, Kube: kubernetes.NewForConfigOrDie(config), Mooring: versioned.NewForConfigOrDie(config),
	}
	t.Cleanup(func() {
		for _, replica := range c.replicas {
			replica.Kill()
		}
		// A bubble must not end while a goroutine sleeps, as one may in the simulator or in a backoff.
		time.Sleep(time.Hour)
	})
	return c
}

// Must ends the test on an error.
func (c *Cluster) Must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// Eventually lets time pass until the condition returns nil, and ends the test if that takes longer than limit.
func (c *Cluster) Eventually(limit time.Duration, condition func() error) {
	c.T.Helper()
	for start := time.Now(); ; time.Sleep(min(limit/100, time.Second)) {
		synctest.Wait()
		if err := condition(); err == nil {
			return
		} else if time.Since(start) >= limit {
			c.T.Fatalf("after %s: %v", limit, err)
		}
	}
}

// Until is Eventually for a condition that needs no explanation.
func (c *Cluster) Until(limit time.Duration, what string, condition func() bool) {
	c.T.Helper()
	c.Eventually(limit, func() error {
		if condition() {
			return nil
		}
		return errors.New("not so: " + what)
	})
}

// Join launches an instance and registers its Ready Node. On GCP the instance takes the node's name.
func (c *Cluster) Join(name string, labels map[string]string, instance simulator.Instance) simulator.Instance {
	c.T.Helper()
	serial := len(c.Cloud.Instances())
	instance.ID, instance.PrivateIP = name, netip.AddrFrom4([4]byte{127, 1, byte(serial >> 8), byte(serial)})
	instance = c.Cloud.Launch(instance)
	c.Register(name, labels, instance)
	return instance
}

// Register creates the Ready Node of an instance.
func (c *Cluster) Register(name string, labels map[string]string, instance simulator.Instance) {
	c.T.Helper()
	c.mu.Lock()
	c.instances[name] = instance.ID
	c.mu.Unlock()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: instance.Zone}},
		Spec:       corev1.NodeSpec{ProviderID: c.Cloud.ProviderID(instance)},
		Status:     corev1.NodeStatus{Conditions: readyCondition(true)},
	}
	maps.Copy(node.Labels, labels)
	_, err := c.Kube.CoreV1().Nodes().Create(c.T.Context(), node, metav1.CreateOptions{})
	c.Must(err)
}

// InstanceOf returns the present state of a node's instance.
func (c *Cluster) InstanceOf(name string) simulator.Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Cloud.Instance(c.instances[name])
}

// Nodes returns every Node. Do not change them.
func (c *Cluster) Nodes() []*corev1.Node { return memapi.Objects[*corev1.Node](c.API, "nodes") }

// Node returns a Node, or nil. Do not change it.
func (c *Cluster) Node(name string) *corev1.Node {
	nodes := c.Nodes()
	if i := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// EditNode changes a Node's metadata or spec.
func (c *Cluster) EditNode(name string, edit func(*corev1.Node)) {
	c.T.Helper()
	c.Must(Edit(c.T.Context(), c.Kube.CoreV1().Nodes(), name, edit))
}

// SetReady sets a Node's Ready condition.
func (c *Cluster) SetReady(name string, ready bool) {
	c.T.Helper()
	c.SetConditions(name, readyCondition(ready)...)
}

// SetNetworkUnavailable leaves the Node Ready. SetReady takes the condition off again.
func (c *Cluster) SetNetworkUnavailable(name string) {
	c.T.Helper()
	c.SetConditions(name, append(readyCondition(true), corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue})...)
}

// SetConditions replaces a Node's conditions.
func (c *Cluster) SetConditions(name string, conditions ...corev1.NodeCondition) {
	c.T.Helper()
	c.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := c.Node(name).DeepCopy()
		node.Status.Conditions = conditions
		_, err := c.Kube.CoreV1().Nodes().UpdateStatus(c.T.Context(), node, metav1.UpdateOptions{})
		return err
	}))
}

// Taint adds a NoSchedule taint to a Node, until remove is called.
func (c *Cluster) Taint(name, key string) (remove func()) {
	c.T.Helper()
	c.EditNode(name, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	})
	return func() {
		c.EditNode(name, func(node *corev1.Node) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
		})
	}
}

// DeleteNode deletes a Node, and leaves its instance as it is.
func (c *Cluster) DeleteNode(name string) {
	c.T.Helper()
	c.Must(c.Kube.CoreV1().Nodes().Delete(c.T.Context(), name, metav1.DeleteOptions{}))
}

// Events returns "TYPE REASON: MESSAGE" for each Event about the named object.
func (c *Cluster) Events(object string) (events []string) {
	for _, e := range memapi.Objects[*corev1.Event](c.API, "events") {
		if e.InvolvedObject.Name == object {
			events = append(events, e.Type+" "+e.Reason+": "+e.Message)
		}
	}
	return events
}

// AwaitEvent waits for an Event about the named object whose line in Events has the text.
func (c *Cluster) AwaitEvent(object, text string) {
	c.T.Helper()
	c.Until(time.Minute, object+" has an Event with "+text, func() bool { return strings.Contains(strings.Join(c.Events(object), "\n"), text) })
}

// Editor is the part of a typed client that Edit needs.
type Editor[T memapi.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// Edit reads an object, changes it and writes it back, again if it has changed in between.
func Edit[T memapi.Object](ctx context.Context, client Editor[T], name string, edit func(T)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := client.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			edit(object)
			_, err = client.Update(ctx, object, metav1.UpdateOptions{})
		}
		return err
	})
}

func readyCondition(ready bool) []corev1.NodeCondition {
	if ready {
		return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
}
