package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// PodSource is the client that NewWatches needs for pods.
func PodSource(client corev1client.PodsGetter) func(namespace string) Source[*corev1.PodList] {
	return func(namespace string) Source[*corev1.PodList] { return client.Pods(namespace) }
}

// PodsOn selects the pods of one node.
func PodsOn(node string) Selection {
	return Selection{Fields: fields.OneTermEqualSelector("spec.nodeName", node).String()}
}
