package plugin

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/simulator"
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
		run(c, "status", "its node is not Ready since", "not serving")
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

func TestWhySaysWhenABoundPodFailsOver(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Pods = virtual.Pods("") })
		c.RunWorkload("StatefulSet", 1)
		time.Sleep(time.Minute)
		c.SetReady("a", false)
		time.Sleep(time.Second)
		run(c, "why a", "its node is not Ready since 2000-01-01T00:01:0", "has not been Ready for 5m0s", "kubectl delete pod sip-0")
		run(c, "why pod/sip-0", "kubectl mooring why a")
	})
}

func TestStatusSaysWhatASilentHolderWaitsFor(t *testing.T) {
	withHolder(t, func(c *virtual.Cluster, _ *virtual.Replica) {
		c.RenewLeases()
		c.StartPod("mail-0", "a", "StatefulSet")
		time.Sleep(time.Minute)
		c.Break("a", virtual.Hung)
		time.Sleep(20 * time.Second)
		run(c, "status", "Attached a "+simulator.AWS.Zone()+" its node is silent since 2000-01-01T00:0", "pod default/mail-0 would stay behind")
		c.DeleteNode("b")
		time.Sleep(5 * time.Second)
		run(c, "why a", "waits for a spare node", "add a node")
	})
}
