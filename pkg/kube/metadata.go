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

// metadataPatch is used in place of an update, which would respell the user's spec.
type metadataPatch struct {
	ResourceVersion string             `json:"resourceVersion"`
	Finalizers      *[]string          `json:"finalizers,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

// SetFinalizer adds or removes a finalizer. It fails with a conflict if the object has changed.
func SetFinalizer[T Object](ctx context.Context, client Patcher[T], object T, finalizer string, present bool) (T, error) {
	finalizers := slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(f string) bool { return f == finalizer })
	if present {
		finalizers = append(finalizers, finalizer)
	}
	return patchMetadata(ctx, client, object, metadataPatch{Finalizers: &finalizers})
}

// SetAnnotation sets an annotation, or removes it if value is nil. It fails with a conflict if the object has changed.
func SetAnnotation[T Object](ctx context.Context, client Patcher[T], object T, key string, value *string) (T, error) {
	return patchMetadata(ctx, client, object, metadataPatch{Annotations: map[string]*string{key: value}})
}

func patchMetadata[T Object](ctx context.Context, client Patcher[T], object T, patch metadataPatch) (T, error) {
	patch.ResourceVersion = object.GetResourceVersion()
	body, err := json.Marshal(map[string]metadataPatch{"metadata": patch})
	if err != nil {
		return object, err
	}
	return client.Patch(ctx, object.GetName(), types.MergePatchType, body, metav1.PatchOptions{})
}
