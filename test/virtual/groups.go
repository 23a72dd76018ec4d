package virtual

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
)

// BootTime is how long a new instance of an Auto Scaling group takes to register its Node.
const BootTime = 30 * time.Second

// AddGroup creates an Auto Scaling group that is at its maximum size, and simulates its kubelets until the test ends.
//
// The first members register at once, and later ones after BootTime. Their Nodes are Ready, have the
// label role=NAME, and are called NAME-1, NAME-2 and so on. If boot is not nil, it can change each
// Node before that is created. Nothing here deletes the Node of a terminated instance.
func (c *Cluster) AddGroup(name string, size int, boot func(node *corev1.Node, number int)) {
	c.T.Helper()
	c.Cloud.AddGroup(simulator.Group{Name: name, Desired: size, Max: size})
	k := &kubelets{cluster: c, group: name, boot: boot, launched: map[string]time.Time{}, registered: map[string]bool{}}
	ctx := c.T.Context()
	c.Must(k.register(ctx, 0))
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			// After an error, such as an outage of the API server, the next round tries again.
			_ = k.register(ctx, BootTime)
		}
	}()
}

// kubelets registers the Nodes of one Auto Scaling group. Its maps are by instance ID.
type kubelets struct {
	cluster    *Cluster
	group      string
	boot       func(node *corev1.Node, number int)
	launched   map[string]time.Time
	registered map[string]bool
}

func (k *kubelets) register(ctx context.Context, bootTime time.Duration) error {
	c := k.cluster
	groups := c.Cloud.Groups()
	for _, member := range groups[slices.IndexFunc(groups, func(g simulator.Group) bool { return g.Name == k.group })].Members {
		if k.launched[member.ID].IsZero() {
			k.launched[member.ID] = time.Now()
		}
		if k.registered[member.ID] || time.Since(k.launched[member.ID]) < bootTime {
			continue
		}
		number := len(k.registered) + 1
		name := fmt.Sprint(k.group, "-", number)
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"role": k.group, corev1.LabelHostname: name, corev1.LabelTopologyZone: member.Zone}},
			Spec:       corev1.NodeSpec{ProviderID: c.Cloud.ProviderID(c.Cloud.Instance(member.ID))},
			Status:     corev1.NodeStatus{Conditions: readyCondition(true)},
		}
		if k.boot != nil {
			k.boot(node, number)
		}
		c.mu.Lock()
		c.instances[name] = member.ID
		c.mu.Unlock()
		if _, err := c.Kube.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
			return err
		}
		k.registered[member.ID] = true
	}
	return nil
}

// CreateRequest creates a CycleNodeRequest in kube-system that drains and replaces a group's nodes one at a time.
// The edits can change that.
func (c *Cluster) CreateRequest(name, group string, edits ...func(*v1.CycleNodeRequestSpec)) {
	c.T.Helper()
	request := &v1.CycleNodeRequest{ObjectMeta: metav1.ObjectMeta{Name: name}}
	request.Spec.NodeGroupName, request.Spec.CycleSettings = group, v1.CycleSettings{Method: v1.MethodDrain, Concurrency: 1}
	for _, edit := range edits {
		edit(&request.Spec)
	}
	_, err := c.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Create(c.T.Context(), request, metav1.CreateOptions{})
	c.Must(err)
}

// Request returns a CycleNodeRequest, or nil. Do not change it.
func (c *Cluster) Request(name string) *v1.CycleNodeRequest {
	for _, request := range memapi.Objects[*v1.CycleNodeRequest](c.API, "cyclenoderequests") {
		if request.Name == name {
			return request
		}
	}
	return nil
}
