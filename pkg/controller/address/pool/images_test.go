package pool

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestNeedsRegistry(t *testing.T) {
	images := []corev1.ContainerImage{{Names: []string{"docker.io/library/nginx:1", "docker.io/library/nginx@sha256:aa"}}, {Names: []string{"registry.example.com/sip:v1"}}}
	for _, c := range []struct {
		image  string
		policy corev1.PullPolicy
		want   bool
	}{
		{"nginx:1", corev1.PullIfNotPresent, false},
		{"nginx:2@sha256:aa", corev1.PullIfNotPresent, false},
		{"registry.example.com/sip:v1", corev1.PullIfNotPresent, false},
		{"registry.example.com/sip:v1", corev1.PullAlways, true},
		{"nginx:2", corev1.PullIfNotPresent, true},
		{"ginx:1", corev1.PullIfNotPresent, true},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: c.image, ImagePullPolicy: c.policy}}}}
		if got := NeedsRegistry(pod, images); got != c.want || NeedsRegistry(pod, nil) {
			t.Errorf("%s with %s: got %t", c.image, c.policy, got)
		}
	}
}

func TestARunningSidecarDoesNotEndThePull(t *testing.T) {
	for policy, want := range map[*corev1.ContainerRestartPolicy]bool{nil: false, new(corev1.ContainerRestartPolicyAlways): true} {
		pod := &corev1.Pod{
			Spec:   corev1.PodSpec{NodeName: "a", InitContainers: []corev1.Container{{Name: "first", RestartPolicy: policy}}},
			Status: corev1.PodStatus{Phase: corev1.PodPending, InitContainerStatuses: []corev1.ContainerStatus{{Name: "first", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}},
		}
		if MayBePulling(pod) != want {
			t.Errorf("with the restart policy %v, it is not %t", policy, want)
		}
	}
}
