package virtual

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"mooring.dev/mooring/pkg/simulator"
)

const kubeletPort = 10250

// Fault is what is wrong with a node whose instance runs.
type Fault int

// The faults.
const (
	// StalledLease is a kubelet that renews nothing, on a machine that answers.
	StalledLease Fault = 1 << iota
	// CutOffFromLeader is a machine whose answers to Mooring's probes are lost.
	CutOffFromLeader
	// OnlyKubeletPortOpen is a firewall that drops probes of any other port.
	OnlyKubeletPortOpen
	// Hung is a machine that drops every packet.
	Hung = StalledLease | CutOffFromLeader
)

// Break gives a node a fault, until repair is called.
func (c *Cluster) Break(name string, fault Fault) (repair func()) {
	c.faults.Store(name, fault)
	return func() {
		c.faults.Delete(name)
		c.renewLease(c.T.Context(), name)
	}
}

func (c *Cluster) has(name string, fault Fault) bool {
	stored, _ := c.faults.Load(name)
	own, _ := stored.(Fault)
	return own&fault == fault || c.InstanceOf(name).State != simulator.Running
}

// RenewLeases has each node's kubelet renew its Lease every 10 s, at a moment of its own, until the test ends.
func (c *Cluster) RenewLeases() {
	second := 0
	go wait.UntilWithContext(c.T.Context(), func(ctx context.Context) {
		second++
		for _, node := range c.Nodes() {
			if (int(node.Name[len(node.Name)-1])*3+second)%10 == 0 {
				c.renewLease(ctx, node.Name)
			}
		}
	}, time.Second)
}

func (c *Cluster) renewLease(ctx context.Context, name string) {
	if c.has(name, StalledLease) {
		return
	}
	leases := c.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: corev1.NamespaceNodeLease}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}}
	if _, err := leases.Update(ctx, lease, metav1.UpdateOptions{}); err != nil {
		_, _ = leases.Create(ctx, lease, metav1.CreateOptions{})
	}
}

// dialNode is the network that a replica's probes go to. Nothing listens there.
func (c *Cluster) dialNode(ctx context.Context, _, address string) (net.Conn, error) {
	c.mu.Lock()
	names := slices.Collect(maps.Keys(c.instances))
	c.mu.Unlock()
	target := netip.MustParseAddrPort(address)
	toKubelet := target.Port() == kubeletPort
	answers := func(name string) bool {
		return c.InstanceOf(name).PrivateIP == target.Addr() && !c.has(name, CutOffFromLeader) && (toKubelet || !c.has(name, OnlyKubeletPortOpen))
	}
	if slices.ContainsFunc(names, answers) {
		if toKubelet {
			c.KubeletProbes.Add(1)
		}
		return nil, syscall.ECONNREFUSED
	}
	<-ctx.Done()
	return nil, ctx.Err()
}
