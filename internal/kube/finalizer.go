package kube

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Patcher is the part of a typed client that patches.
type Patcher[T Object] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// SetFinalizer adds or removes a finalizer. It patches, because an update would
// respell the user's spec; and with the resourceVersion, because a merge patch replaces the whole list.
func SetFinalizer[T Object](ctx context.Context, client Patcher[T], object T, finalizer string, present bool) (T, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = object.GetResourceVersion()
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(f string) bool { return f == finalizer })
	if present {
		patch.Metadata.Finalizers = append(patch.Metadata.Finalizers, finalizer)
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return object, err
	}
	return client.Patch(ctx, object.GetName(), types.MergePatchType, body, metav1.PatchOptions{})
}
