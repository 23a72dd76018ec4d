package kube

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"
)

// fullAndSlim returns a Node as it is sent, and as it should be read.
func fullAndSlim(name string, labels int) (full, slim *corev1.Node) {
	slim = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{"b": "c"}, Finalizers: []string{"d"}},
		Spec:       corev1.NodeSpec{PodCIDR: "e", PodCIDRs: []string{"e"}, ProviderID: "f"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "g", Status: corev1.ConditionTrue}}, Addresses: []corev1.NodeAddress{{Address: "h"}}},
	}
	for i := range labels {
		slim.Labels[fmt.Sprint("label-", i)] = strings.Repeat(name, i)
	}
	full = slim.DeepCopy()
	full.ManagedFields, full.Status.Images, full.Status.NodeInfo.BootID = []metav1.ManagedFieldsEntry{{Manager: "i"}}, []corev1.ContainerImage{{SizeBytes: 1}}, "j"
	full.Status.Conditions[0] = corev1.NodeCondition{Type: "g", Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(), Reason: "m", Message: "n"}
	full.Status.Capacity, full.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("1")}, corev1.ResourceList{"cpu": resource.MustParse("1")}
	return full, slim
}

func TestSlimDecodingDropsTheBulkAndNothingElse(t *testing.T) {
	bare, slimBare := fullAndSlim("a", 0)
	big, slimBig := fullAndSlim("b", 200)
	status := &metav1.Status{Message: "k", Details: &metav1.StatusDetails{Name: "l"}}

	wire := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	codecs := slimCodecs{scheme.Codecs.WithoutConversion()}
	for sent, want := range map[runtime.Object]runtime.Object{
		bare: slimBare, big: slimBig, status: status,
		&corev1.NodeList{Items: []corev1.Node{*big, *bare, *big}}: &corev1.NodeList{Items: []corev1.Node{*slimBig, *slimBare, *slimBig}},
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

// client-go reads every event of a watch into one buffer.
func TestWatchedNodesOutliveTheStreamsBuffer(t *testing.T) {
	first, slimFirst := fullAndSlim("a", 30)
	second, slimSecond := fullAndSlim("b", 20)
	expired := &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusGone}
	sent := []watch.Event{{Type: watch.Added, Object: first}, {Type: watch.Deleted, Object: second}, {Type: watch.Error, Object: expired}}
	want := []watch.Event{{Type: watch.Added, Object: slimFirst}, {Type: watch.Deleted, Object: slimSecond}, {Type: watch.Error, Object: expired}}

	client := slimClientOf(t, -1, func(w http.ResponseWriter, _ *http.Request) {
		info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
		frames := streaming.NewEncoder(info.StreamSerializer.NewFrameWriter(w), info.StreamSerializer)
		encoder := restwatch.NewEncoder(frames, scheme.Codecs.WithoutConversion().EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion))
		for _, event := range sent {
			if err := encoder.Encode(&event); err != nil {
				t.Error(err)
			}
		}
	})
	watcher, err := client.Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var got []watch.Event
	for event := range watcher.ResultChan() {
		got = append(got, event)
	}
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
