package rotation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// CheckPool fails if the node's address could not be handed on. pool returns the pool of a name, or nil.
func CheckPool(node *corev1.Node, pool func(name string) *v1alpha1.AddressPool) error {
	if own := pool(node.Labels[v1alpha1.PoolLabel]); own != nil && own.Spec.Paused {
		return fmt.Errorf("pool %s is paused, so the address of node %s cannot move to a replacement", own.Name, node.Name)
	}
	return nil
}

// CheckGroup fails if the group would not replace an instance that leaves it.
func CheckGroup(group cloud.Group) error {
	if group.LaunchSuspended {
		return fmt.Errorf("the Launch process of group %s is suspended, so it would launch no replacement", group.Name)
	}
	return nil
}
