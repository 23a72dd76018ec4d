package kube

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultLeavingTaints are set by Karpenter, the cluster autoscaler and the spot
// termination handlers of both clouds on a node that is about to go.
var DefaultLeavingTaints = []string{
	"karpenter.sh/disrupted",
	"karpenter.sh/disruption",
	"ToBeDeletedByClusterAutoscaler",
	"aws-node-termination-handler/spot-itn",
	"aws-node-termination-handler/asg-lifecycle-termination",
	"aws-node-termination-handler/scheduled-maintenance",
	"cloud.google.com/impending-node-termination",
}

// CordonedBy marks the cordon of a CycleNodeRequest, which hands the node's address on itself.
const CordonedBy = "mooring.dev/cordoned-by"

// NodeReady reports whether the node's Ready condition is true.
func NodeReady(node *corev1.Node) bool { return NodeReadiness(node) == corev1.ConditionTrue }

// NodeUnreachable reports whether Kubernetes has stopped hearing from the node. One that is still booting says itself that it is not Ready.
func NodeUnreachable(node *corev1.Node) bool { return NodeReadiness(node) == corev1.ConditionUnknown }

// NodeReadiness returns the status of the node's Ready condition, or "" if it has none.
func NodeReadiness(node *corev1.Node) corev1.ConditionStatus {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status
		}
	}
	return ""
}

// NodeLeaving reports whether the node is cordoned, terminating, or has one of the taint keys.
func NodeLeaving(node *corev1.Node, taintKeys []string) bool {
	return node.Spec.Unschedulable || NodeBeingRemoved(node, taintKeys)
}

// NodeBeingRemoved is NodeLeaving without a mere cordon.
func NodeBeingRemoved(node *corev1.Node, taintKeys []string) bool {
	return node.DeletionTimestamp != nil || NodeHasTaint(node, taintKeys...)
}

// NodeHasTaint reports whether the node has a taint with one of the keys.
func NodeHasTaint(node *corev1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
}

// NodeShows reports whether the node's status lists ip as an external address.
func NodeShows(node *corev1.Node, ip netip.Addr) bool {
	return slices.Contains(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: ip.String()})
}

// HoldsUpDrain is false for DaemonSet, mirror and ended pods. It is true for a terminating one, which may be finishing its calls.
func HoldsUpDrain(pod *corev1.Pod) bool {
	return !PinnedToNode(pod) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// PinnedToNode is true for DaemonSet and mirror pods, whose successors can only come back to the same node.
func PinnedToNode(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return mirror || (owner != nil && owner.Kind == "DaemonSet")
}
