package cycle

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/checks"
	"mooring.dev/mooring/pkg/kube"
)

// checkHealth checks that a node is Ready, and runs each of the request's health checks once.
func (s *requestSync) checkHealth(ctx context.Context, node *corev1.Node) result {
	if !kube.NodeReady(node) {
		return notYet(fmt.Sprintf("node %s is not Ready", node.Name))
	}
	for _, check := range s.checks.Health {
		if err := s.runCheck(ctx, check, node); err != nil {
			return notYet(fmt.Sprintf("node %s fails its health check %v", node.Name, err))
		}
	}
	return done()
}

// runCheck takes the node's IP from the cloud. A kubelet could otherwise have Mooring post to any machine.
func (s *requestSync) runCheck(ctx context.Context, check checks.Check, node *corev1.Node) error {
	if !check.NeedsIP() {
		return check.Run(ctx, netip.Addr{})
	}
	id, _ := s.Cloud.ParseProviderID(node.Spec.ProviderID)
	cached, _ := s.instances.Get(id)
	instance, known := cached.(cloud.Instance)
	if !known {
		var err error
		if instance, err = s.instance(ctx, id); err != nil {
			return err
		}
	}
	ip := checks.NodeIP(node, instance)
	if !ip.IsValid() {
		return fmt.Errorf("the cloud reports no IP of node %s", node.Name)
	}
	s.instances.Set(id, instance, time.Hour)
	return check.Run(ctx, ip)
}

// checkInService checks that the group has the replacement in service.
// A replacement that is missing from the group is a failure only once the read cannot be stale.
func (n *nodeSync) checkInService() (result, error) {
	group, err := n.group(n.NodeGroupName)
	switch member, ok := group.Members[n.newInstance()]; {
	case err != nil:
		return result{}, err
	case !ok && n.cloudCaughtUp():
		return failed(fmt.Sprintf("its replacement %s has left the group", n.NewInstance)), nil
	case !member.InService:
		return notYet(fmt.Sprintf("its replacement %s is not in service", n.NewInstance)), nil
	default:
		return done(), nil
	}
}

// checkReady checks that the replacement's Node, which may be nil, can take pods.
func (n *nodeSync) checkReady(node *corev1.Node) result {
	switch {
	case node == nil:
		return notYet(fmt.Sprintf("its replacement %s has not registered as a Node", n.NewInstance))
	case !kube.NodeReady(node):
		return notYet(fmt.Sprintf("its replacement %s is not Ready", node.Name))
	case kube.NodeLeaving(node, n.LeavingTaints):
		return notYet(fmt.Sprintf("its replacement %s is cordoned or about to go", node.Name))
	default:
		return done()
	}
}

// verifyReplacement runs before the address is moved and before the old instance is terminated.
// Those are hard or impossible to undo, so it does not rely on the cache.
func (n *nodeSync) verifyReplacement(ctx context.Context) (result, error) {
	if _, err := n.group(n.NodeGroupName); err != nil {
		// An outage of the cloud's API must not count as time that the replacement was unhealthy.
		return result{}, err
	}
	return n.trackUnhealthy(retryOnError(n.checkReplacementLive(ctx))), nil
}

// checkReplacementLive asks the cloud, the health checks and the API server, in that order.
func (n *nodeSync) checkReplacementLive(ctx context.Context) (result, error) {
	if r, err := n.checkInService(); err != nil || !r.isDone() {
		return r, err
	}
	cached := n.newNode()
	if cached == nil {
		return n.checkReady(nil), nil
	}
	if r := n.checkHealth(ctx, cached); !r.isDone() {
		return r, nil
	}
	node, err := n.nodes.Fetch(ctx, cached.Name)
	if err != nil {
		return result{}, err
	}
	return n.checkReady(node), nil
}

// trackUnhealthy records since when the replacement has been unhealthy, and fails if that lasts too long.
// A short time is allowed, because a node may lose its connections when its address changes.
func (n *nodeSync) trackUnhealthy(health result) result {
	if health.isDone() {
		n.UnhealthySince = nil
		return health
	}
	n.UnhealthySince = cmp.Or(n.UnhealthySince, new(metav1.NowMicro()))
	return health.withTimeout(2*n.Settle, n.UnhealthySince.Time)
}
