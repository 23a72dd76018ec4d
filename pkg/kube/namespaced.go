package kube

import "k8s.io/client-go/tools/cache"

// Namespaced is a resource's caches by namespace, so that a Role in each is permission enough.
type Namespaced[T Object] map[string]*Cache[T]

// ShareIn is Share for some namespaces.
func ShareIn[T Object](caches *Caches, resource string, namespaces []string, build func(namespace string) cache.TypedSharedIndexInformer[T]) Namespaced[T] {
	shared := Namespaced[T]{}
	for _, namespace := range namespaces {
		shared[namespace] = share(caches, resource, namespace, func() cache.TypedSharedIndexInformer[T] { return build(namespace) })
	}
	return shared
}

// Synced reports whether every first listing is in.
func (n Namespaced[T]) Synced() bool {
	for _, c := range n {
		if !c.Synced() {
			return false
		}
	}
	return true
}

// List is Cache.List for all of them.
func (n Namespaced[T]) List() (objects []T) {
	for _, c := range n {
		objects = append(objects, c.List()...)
	}
	return objects
}

// OnChange is Cache.OnChange for all of them.
func (n Namespaced[T]) OnChange(handle func(before, after T)) {
	for _, c := range n {
		c.OnChange(handle)
	}
}
