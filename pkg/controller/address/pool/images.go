package pool

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// MayBePulling reports whether the pod is on a node, and its kubelet has yet to say that a container runs or cannot start.
// A sidecar does not count, since the next pull follows its start at once.
func MayBePulling(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending && !Told(pod).IsValid() &&
		!slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
			waiting := s.State.Waiting
			sidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == s.Name && c.RestartPolicy != nil })
			return (s.State.Running != nil && !sidecar) || (waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing")
		})
}

// NeedsRegistry reports whether the node's kubelet will ask a registry before it starts the pod. A Node that lists no image says nothing.
func NeedsRegistry(pod *corev1.Pod, images []corev1.ContainerImage) bool {
	return len(images) > 0 && slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		// The Node has full names, and a digest without its tag.
		suffix := "/" + c.Image
		if i := strings.Index(c.Image, "@"); i >= 0 {
			suffix = c.Image[i:]
		}
		return c.ImagePullPolicy == corev1.PullAlways || !slices.ContainsFunc(images, func(image corev1.ContainerImage) bool {
			return slices.ContainsFunc(image.Names, func(name string) bool { return strings.HasSuffix("/"+name, suffix) })
		})
	})
}
