package publish

import (
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// StatusWait returns how much longer a holder's taints wait for its status to show the address.
// If they do not wait although it is not shown, givenUp says why.
func (s NodeState) StatusWait() (left time.Duration, givenUp string) {
	if s.OnNode == nil || kube.NodeShows(s.Node, record.IP(s.OnNode)) {
		return 0, ""
	}
	pool := s.Pools.Get(s.OnNode.Spec.Pool)
	if pool == nil || pool.Spec.Pods != nil || pool.NodeStatus() != v1alpha1.NodeStatusWait {
		return 0, ""
	}
	const advice = "The cloud has confirmed the address, so the pool's taints are lifted. Set the pool's nodeStatus to Update or Ignore"
	switch left = s.OnNode.Status.Since.Add(plan.LongestStatusWait).Sub(s.Now); {
	case onlyIPv6(s.Node):
		return 0, fmt.Sprintf("The node's status has only IPv6 addresses, and on such a cluster it never shows %s. %s", s.OnNode.Name, advice)
	case left <= 0:
		return 0, fmt.Sprintf("After %.0f minutes, the node's status does not show %s. %s", plan.LongestStatusWait.Minutes(), s.OnNode.Name, advice)
	default:
		return left, ""
	}
}

func onlyIPv6(node *corev1.Node) (only bool) {
	for _, address := range node.Status.Addresses {
		ip, _ := netip.ParseAddr(address.Address)
		if ip.Is4() {
			return false
		}
		only = only || ip.Is6()
	}
	return only
}
