package pool

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

// Workload is what is known of one pool's pods. The zero value is that of pods that are not listed yet.
type Workload struct {
	// Listed is true if Pods and StatefulSets are complete. Err says why they are not, if that is known.
	Listed bool
	Err    error
	Pods   []*corev1.Pod
	// StatefulSets are all in the pods' namespace. Only AddressFollowsPod needs them.
	StatefulSets []*appsv1.StatefulSet
}

// PodRead is the answer to a read of a pod that an address is bound to and that its pool's selector does not show.
type PodRead struct {
	// Pod is nil if it is gone.
	Pod *corev1.Pod
	At  time.Time
}

// HasPods reports whether the pool is live and names a workload.
func (p *Pool) HasPods() bool { return p.Live() && p.Spec.Pods != nil }

// FollowsPods reports whether the pool is live, and its binding is AddressFollowsPod.
func (p *Pool) FollowsPods() bool {
	return p.HasPods() && p.Spec.Binding() == v1alpha1.AddressFollowsPod
}

// AddressCondition returns the pod's readiness gate, which also has what it was told.
func AddressCondition(pod *corev1.Pod) corev1.PodCondition {
	return PodCondition(pod, v1alpha1.PodAddressCondition)
}

// PodCondition returns the zero value if the pod lacks the condition.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// Told returns the address that the pod was told, if any. That never changes, because a running container cannot learn another.
func Told(pod *corev1.Pod) netip.Addr {
	ip, _ := netip.ParseAddr(AddressCondition(pod).Message)
	return ip
}

// HasItsAddress reports whether the leader last found the pod's address on its node.
func HasItsAddress(pod *corev1.Pod) bool { return AddressCondition(pod).Status == corev1.ConditionTrue }

// PodReady reports whether the pod is Ready, and has not ended.
func PodReady(pod *corev1.Pod) bool {
	return PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue && !Ended(pod)
}

// PodServes reports whether the pod is Ready, and its address is on its node.
func PodServes(pod *corev1.Pod) bool { return PodReady(pod) && HasItsAddress(pod) }

// Ended reports whether none of the pod's containers runs or will. A terminating pod may be finishing its calls.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Staying reports whether the pod has not ended, and is not meant to.
func Staying(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !Ended(pod) }

// LastingVolume returns the name of a volume whose data outlasts the pod, or "". Two pods of one name must not write to such a volume.
func LastingVolume(pod *corev1.Pod) string {
	for _, v := range pod.Spec.Volumes {
		if v.EmptyDir == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil && v.Projected == nil {
			return v.Name
		}
	}
	return ""
}

// ReferenceTo returns the reference to a pod.
func ReferenceTo(pod *corev1.Pod) v1alpha1.PodReference {
	return v1alpha1.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// ClaimantOf returns nil unless the pod is a StatefulSet's.
func ClaimantOf(pod *corev1.Pod) *v1alpha1.Claimant {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "StatefulSet" || (!strings.HasPrefix(owner.APIVersion, appsv1.GroupName+"/") && !isKruise(owner)) {
		return nil
	}
	ordinal, err := strconv.ParseInt(strings.TrimPrefix(pod.Name, owner.Name+"-"), 10, 32)
	if err != nil || ordinal < 0 {
		return nil
	}
	return &v1alpha1.Claimant{Namespace: pod.Namespace, StatefulSet: owner.Name, Ordinal: int32(ordinal)}
}

func isKruise(owner *metav1.OwnerReference) bool {
	return strings.HasPrefix(owner.APIVersion, "apps.kruise.io/")
}

// ClaimantName returns the name of the claimant's pod.
func ClaimantName(c *v1alpha1.Claimant) string { return fmt.Sprint(c.StatefulSet, "-", c.Ordinal) }

// Includes reports whether the claimant's StatefulSet exists, with a size that includes its ordinal.
func (w *Workload) Includes(c *v1alpha1.Claimant) bool {
	return slices.ContainsFunc(w.StatefulSets, func(set *appsv1.StatefulSet) bool {
		offset := int64(c.Ordinal) - int64(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
		return set.Name == c.StatefulSet && set.Namespace == c.Namespace && offset >= 0 && offset < int64(ptr.Deref(set.Spec.Replicas, 1))
	}) || slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		// OpenKruise's objects are not read, so a pod with a higher ordinal stands for the size.
		owner := metav1.GetControllerOfNoCopy(pod)
		return owner != nil && isKruise(owner) && owner.Name == c.StatefulSet && Staying(pod) && ptr.Deref(ClaimantOf(pod), v1alpha1.Claimant{}).Ordinal > c.Ordinal
	})
}

// OldestFirst puts the pods that have been told an address before all others.
func OldestFirst(a, b *corev1.Pod) int {
	return cmp.Or(TrueFirst(Told(a).IsValid(), Told(b).IsValid()), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// EvictedAt returns the zero time unless the pod was evicted, and its successor can go to another node.
func EvictedAt(pod *corev1.Pod) time.Time {
	if c := PodCondition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue && !kube.PinnedToNode(pod) {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// GatewayOf returns the name of the egress gateway whose replicas are the pool's pods, or "".
func GatewayOf(pool *v1alpha1.AddressPool) string {
	if pool.Spec.Pods == nil {
		return ""
	}
	return string(pool.Spec.Pods.Selector.MatchLabels[v1alpha1.GatewayLabel])
}
