package kube

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// pageSize bounds how many untrimmed objects are in memory at once.
const pageSize = 250

// Source is the part of a typed client that an informer needs.
type Source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewInformer returns an informer that keeps only what trim leaves of each
// object. It trims page by page: client-go's own informers, where the server
// cannot stream a list, first decode the whole of it.
func NewInformer[T Object, List runtime.Object](source Source[List], example T, fieldSelector string, trim func(T)) cache.TypedSharedIndexInformer[T] {
	trimObject := func(object runtime.Object) error {
		typed, ok := object.(T)
		if !ok {
			return fmt.Errorf("expected a %T, got a %T", example, object)
		}
		trim(typed)
		return nil
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := source.List(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, trimObject)
	})
	pages.PageSize = pageSize

	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		// With no resourceVersion, because the server does not page a list at "0".
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, _, err := pages.ListWithAlloc(ctx, metav1.ListOptions{FieldSelector: fieldSelector})
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = fieldSelector
			return source.Watch(ctx, options)
		},
	}, example, 0, cache.Indexers{})
	utilruntime.Must(informer.SetTransform(func(item any) (any, error) {
		object, _ := item.(runtime.Object)
		return item, trimObject(object)
	}))
	return cache.NewTypedSharedIndexInformer[T](informer)
}

// Identity returns the part of an object's metadata that every cache keeps.
func Identity(full *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:              full.Name,
		Namespace:         full.Namespace,
		UID:               full.UID,
		ResourceVersion:   full.ResourceVersion,
		CreationTimestamp: full.CreationTimestamp,
		DeletionTimestamp: full.DeletionTimestamp,
	}
}
