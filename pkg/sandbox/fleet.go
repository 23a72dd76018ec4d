package sandbox

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"mooring.dev/mooring/pkg/simulator"
)

// Fleet says how the instances of Auto Scaling groups behave as nodes. They are named GROUP-1, GROUP-2 and so on.
type Fleet struct {
	// Groups, if any, are the only ones that get kubelets.
	Groups []string
	Labels map[string]string
	// BootTime passes before an instance registers, and StopTime before a deleted pod of the namespace default is gone.
	BootTime, StopTime time.Duration
	// Boot, if set, may change a Node before it registers. Its number counts within the group.
	Boot func(node *corev1.Node, number int)
}

// kubelets stand in for the groups' kubelets, and for the cloud controller manager that removes their Nodes.
type kubelets struct {
	*Cluster
	Fleet
	launched map[string]int
	machines map[string]*machine
	stopping map[string]time.Time
}

type machine struct {
	node                *corev1.Node
	seenAt              time.Time
	registered, removed bool
}

// RunFleet gives the groups' instances their Nodes, until stop is called. A write that fails is tried again.
func (c *Cluster) RunFleet(ctx context.Context, fleet Fleet) (stop func()) {
	k := &kubelets{Cluster: c, Fleet: fleet, launched: map[string]int{}, machines: map[string]*machine{}, stopping: map[string]time.Time{}}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, k.runMachines, 20*time.Millisecond) })
	running.Go(func() { wait.UntilWithContext(ctx, k.stopPods, 100*time.Millisecond) })
	return func() { cancel(); running.Wait() }
}

func (k *kubelets) runMachines(ctx context.Context) {
	for _, group := range k.Cloud.Groups() {
		for _, member := range group.Members {
			if k.machines[member.ID] == nil && (k.Groups == nil || slices.Contains(k.Groups, group.Name)) {
				k.machines[member.ID] = k.newMachine(group.Name, k.Cloud.Instance(member.ID))
			}
		}
	}
	for id, m := range k.machines {
		switch ended := k.Cloud.Instance(id).State == simulator.Terminated; {
		case ended && !m.removed:
			err := k.Kube.CoreV1().Nodes().Delete(ctx, m.node.Name, metav1.DeleteOptions{})
			m.removed = err == nil || apierrors.IsNotFound(err)
		case !ended && !m.registered && time.Since(m.seenAt) >= k.BootTime:
			err := k.Register(ctx, m.node)
			m.registered = err == nil || apierrors.IsAlreadyExists(err)
		}
	}
}

func (k *kubelets) newMachine(group string, instance simulator.Instance) *machine {
	k.launched[group]++
	node := k.NewNode(NodeSpec{Name: group + "-" + strconv.Itoa(k.launched[group]), Labels: k.Labels}, instance)
	k.mu.Lock()
	k.instances[node.Name] = instance.ID
	k.mu.Unlock()
	if k.Boot != nil {
		k.Boot(node, k.launched[group])
	}
	return &machine{node: node, seenAt: time.Now()}
}

func (k *kubelets) stopPods(ctx context.Context) {
	pods, err := k.Kube.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	for _, pod := range pods.Items {
		key := string(pod.UID)
		if pod.DeletionTimestamp != nil && k.stopping[key].IsZero() {
			k.stopping[key] = time.Now()
		}
		if pod.DeletionTimestamp != nil && time.Since(k.stopping[key]) >= k.StopTime {
			_ = k.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		}
	}
}
