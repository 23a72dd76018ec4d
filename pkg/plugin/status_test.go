package plugin

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/test/virtual"
)

func TestStatusWithoutALease(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, replica *virtual.Replica) {
		replica.Kill()
		c.Must(c.Kube.CoordinationV1().Leases(defaultNamespace).Delete(c.T.Context(), "mooring", metav1.DeleteOptions{}))
		run(c, "status", "Whether Mooring runs is not known")
	})
}

func TestStatusSaysWhyAnAddressIsDark(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.DeleteNode("b")
		c.SetReady("a", false)
		time.Sleep(time.Minute)
		run(c, "status", "Attached a not serving")
		c.DeleteNode("a")
		time.Sleep(time.Minute)
		run(c, "why 203.0.113.1", "its holder a has gone")
	})
}

func TestStatusNamesTheLimitOfReserving(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve = &v1alpha1.PoolReserve{Count: 1, Max: 1} })
		time.Sleep(time.Minute)
		run(c, "status", "reached its reserve.max of 1")
		run(c, "why b", "raise the reserve.max of pool sip")
	})
}

func TestGatewayNodesMayKeepTheirTaint(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.EditNode("a", func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: v1alpha1.GatewayLabel}} })
		run(c, "status", "still has the taint")
		c.EditPool(func(pool *v1alpha1.AddressPool) {
			pool.Spec.Pods = virtual.Pods(v1alpha1.AddressFollowsPod)
			pool.Spec.Pods.Selector.MatchLabels[v1alpha1.GatewayLabel] = "bank"
		})
		if output := run(c, "status"); strings.Contains(output, "taint") {
			t.Error(output)
		}
	})
}

func TestStatusFindsAPodWithAnOldName(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.EditPool(func(pool *v1alpha1.AddressPool) {
			pool.Spec.Pods = virtual.Pods(v1alpha1.AddressFollowsPod)
			pool.Spec.DNS = &v1alpha1.PoolDNS{PerAddress: &v1alpha1.PerAddressName{Pattern: "mail-{ip}.example.com", Reverse: true}}
		})
		c.RunWorkload("StatefulSet", 1)
		time.Sleep(time.Minute)
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.DNS.PerAddress.Pattern = "smtp-{ip}.example.com" })
		time.Sleep(time.Minute)
		for _, command := range []string{"status", "doctor"} {
			run(c, command, "pod sip-0 was told the name mail-203-0-113-1.example.com, and its address is now smtp-203-0-113-1.example.com")
		}
	})
}

func TestWhyKnowsAPodWhoseAddressWasGivenBack(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Pods = virtual.Pods(v1alpha1.AddressFollowsPod) })
		set := c.RunWorkload("StatefulSet", 1)
		c.Until(time.Minute, "the pod serves", func() bool { return len(set.Serving()) == 1 })
		ip := addresspool.Told(set.Pods()[0])
		set.Scale(0)
		time.Sleep(time.Minute)
		c.Cloud.Release(ip)
		time.Sleep(time.Hour)

		set.Scale(1)
		time.Sleep(time.Minute)
		run(c, "why pod/sip-0", "no free address")
		next := c.Reserve(1)[0]
		c.Until(5*time.Minute, "the pod serves again", func() bool { return len(set.Serving()) == 1 })
		run(c, "why pod/sip-0", "has "+next.String())
	})
}

func TestWhySpeaksOfNoPodForAnIdleAddress(t *testing.T) {
	pool := &v1alpha1.AddressPool{Spec: v1alpha1.AddressPoolSpec{Pods: virtual.Pods(v1alpha1.AddressFollowsPod)}}
	var e explanation
	explainDeadHolder(&e, &v1alpha1.PublicAddress{}, addresspool.Compile(pool, nil))
	if !strings.HasSuffix(e.Explanation[0], "or after 5m0s.") {
		t.Error(e.Explanation)
	}
}

func TestWhySaysWhenABoundPodFailsOver(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.EditPool(func(pool *v1alpha1.AddressPool) {
			pool.Spec.Pods, pool.Spec.Failover.Force = virtual.Pods(v1alpha1.AddressFollowsPod), true
		})
		c.RunWorkload("StatefulSet", 1)
		time.Sleep(time.Minute)
		c.SetReady("a", false)
		run(c, "why a", "or Kubernetes has evicted the pod")
		run(c, "why pod/sip-0", "kubectl mooring why a")
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Failover.After = &metav1.Duration{Duration: time.Minute} })
		run(c, "why a", "or after 1m0s")
	})
}
