package rotation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// Limited is an annotation on a request that has had a concurrency above 0.
const Limited = "mooring.dev/limited"

// OutsideGroup is an annotation on a Node whose instance its group did not take back. It has the group's name.
const OutsideGroup = "mooring.dev/outside-group"

// OutsideGroupAdvice says what to do about such a node.
const OutsideGroupAdvice = "once the group has a healthy node for it, move its address with kubectl mooring move, drain it and terminate its instance"

// WhyStopped says how the user has told a request to begin no further node, or returns "".
func WhyStopped(request *v1.CycleNodeRequest) string {
	switch {
	case request.Spec.Paused:
		return "paused: no further node is begun"
	case request.Annotations[Limited] != "" && request.Spec.CycleSettings.Concurrency == 0:
		return "the concurrency was changed to 0: no further node is begun"
	default:
		return ""
	}
}

// CheckPool fails if the node's address could not be handed on. pool returns the pool of a name, or nil.
func CheckPool(node *corev1.Node, pool func(name string) *v1alpha1.AddressPool) error {
	if own := pool(node.Labels[v1alpha1.PoolLabel]); own != nil && own.Spec.Paused {
		return fmt.Errorf("pool %s is paused, so the address of node %s cannot move to a replacement", own.Name, node.Name)
	}
	return nil
}

// CheckGroup fails if the group would not replace an instance that leaves it.
func CheckGroup(group cloud.Group) error {
	if group.Operator != "" {
		return fmt.Errorf("group %s is managed by %s, which alone may change it", group.Name, group.Operator)
	}
	if group.LaunchSuspended {
		return fmt.Errorf("the Launch process of group %s is suspended, so it would launch no replacement", group.Name)
	}
	return nil
}
