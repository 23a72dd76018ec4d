package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestSlimDecodingDropsTheBulkAndNothingElse(t *testing.T) {
	slim := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"b": "c"}, Finalizers: []string{"d"}},
		Spec:       corev1.NodeSpec{PodCIDR: "e", PodCIDRs: []string{"e"}, ProviderID: "f"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "g"}}, Addresses: []corev1.NodeAddress{{Address: "h"}}},
	}
	full := *slim.DeepCopy()
	full.ManagedFields, full.Status.Images, full.Status.NodeInfo.BootID = []metav1.ManagedFieldsEntry{{Manager: "i"}}, []corev1.ContainerImage{{SizeBytes: 1}}, "j"
	full.Status.Capacity, full.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("1")}, corev1.ResourceList{"cpu": resource.MustParse("1")}
	status := &metav1.Status{Message: "k", Details: &metav1.StatusDetails{Name: "l"}}

	wire := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	codecs := slimCodecs{scheme.Codecs.WithoutConversion()}
	for sent, want := range map[runtime.Object]runtime.Object{
		&full: &slim, &corev1.NodeList{Items: []corev1.Node{full, full}}: &corev1.NodeList{Items: []corev1.Node{slim, slim}}, status: status,
	} {
		data, err := runtime.Encode(codecs.EncoderForVersion(wire, corev1.SchemeGroupVersion), sent)
		if err != nil {
			t.Fatal(err)
		}
		decoder := codecs.DecoderToVersion(wire, nil)
		if got, err := runtime.Decode(decoder, data); err != nil || !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
		if _, err := runtime.Decode(decoder, data[:len(data)-9]); err == nil {
			t.Error("a truncated message was accepted")
		}
	}
}
