// Package kube is the controllers' access to the API server: caches that say why
// they have not synced, a transport that fences writes, and the way to patch a Node.
package kube

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to an API type.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// Cache is an informer that also reads this process's own writes, so that a sync
// never repeats a write because the watch has not delivered it yet.
type Cache[T Object] struct {
	informer cache.TypedSharedIndexInformer[T]
	// unservedAt is the cache's version when the API server last said that it has no such resource.
	unservedAt atomic.Pointer[string]

	mu sync.Mutex
	// written has the informer's indexes too, since a burst of writes can leave thousands here.
	written cache.ThreadSafeStore
	// pending has the writes in their order, so that pruning need not go through them all.
	pending []write
}

type write struct{ key, version string }

// NewCache wraps an informer, which the caller runs.
func NewCache[T Object](informer cache.TypedSharedIndexInformer[T]) *Cache[T] {
	c := &Cache[T]{informer: informer, written: cache.NewThreadSafeStore(cache.Indexers{}, cache.Indices{})}
	c.OnChange(func(_, _ T) { c.prune() })
	return c
}

// OnChange calls handle for each object now cached, and for each later change.
// before is nil for a new object, and after for a deleted one. It reports when
// the first round is done.
func (c *Cache[T]) OnChange(handle func(before, after T)) cache.DoneChecker {
	var none T
	registration, err := c.informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc: func(object T) { handle(none, object) },
		UpdateFunc: func(before, after T) {
			// A relist shows an object that was deleted and made again as one update.
			if before.GetUID() != after.GetUID() {
				handle(before, none)
				before = none
			}
			handle(before, after)
		},
		DeleteFunc: func(deleted cache.DeletedObject[T]) {
			if deleted.OptionalObj != none {
				handle(deleted.OptionalObj, none)
			}
		},
	})
	// It fails only on a stopped informer, and informers outlive the controllers.
	utilruntime.Must(err)
	return registration.HasSyncedChecker()
}

// Get returns the object with the key "name" or "namespace/name", or nil. Do not change it.
func (c *Cache[T]) Get(key string) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if object, ok := c.lastWrite(key); ok && !c.Reached(object.GetResourceVersion()) {
		return object
	}
	item, _, _ := c.informer.GetStore().GetByKey(key)
	object, _ := item.(T)
	return object
}

func (c *Cache[T]) lastWrite(key string) (T, bool) {
	item, _ := c.written.Get(key)
	object, ok := item.(T)
	return object, ok
}

// List returns every object, with this process's own writes. Do not change them.
func (c *Cache[T]) List() []T {
	return c.read(store.List)
}

// Index is a way to find a cache's objects by something other than their names.
type Index[T Object] struct {
	cache *Cache[T]
	name  string
}

// AddIndex indexes the objects by what values returns for each. The name must be new to this cache.
func (c *Cache[T]) AddIndex(name string, values func(T) []string) Index[T] {
	indexers := cache.Indexers{name: func(item any) ([]string, error) {
		object, _ := item.(T)
		return values(object), nil
	}}
	utilruntime.Must(errors.Join(c.informer.AddIndexers(indexers), c.written.AddIndexers(indexers)))
	return Index[T]{c, name}
}

// Get is Cache.List for the objects that have the value.
func (x Index[T]) Get(value string) []T {
	return x.cache.read(func(s store) []any {
		// It fails only for an unknown index.
		items, _ := s.ByIndex(x.name, value)
		return items
	})
}

// store is the informer's objects, or those that this process wrote.
type store interface {
	List() []any
	ByIndex(name, value string) ([]any, error)
}

// read returns what find finds in the informer, overlaid with the newer objects that this process wrote.
func (c *Cache[T]) read(find func(store) []any) []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Before the informer is read, so that a write which it gets in between is not missed by both.
	version := c.version()
	items := find(c.informer.GetIndexer())
	objects := make([]T, 0, len(items))
	superseded := map[T]bool{}
	for _, item := range items {
		object, _ := item.(T)
		if len(c.pending) > 0 {
			if written, ok := c.lastWrite(cache.MetaObjectToName(object).String()); ok && Newer(written, object) && !atLeast(version, written.GetResourceVersion()) {
				continue
			} else if ok {
				superseded[written] = true
			}
		}
		objects = append(objects, object)
	}
	for _, item := range find(c.written) {
		if object, _ := item.(T); !superseded[object] && !atLeast(version, object.GetResourceVersion()) {
			objects = append(objects, object)
		}
	}
	return objects
}

// Wrote takes the API server's reply to a write.
func (c *Cache[T]) Wrote(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := cache.MetaObjectToName(object).String()
	if known, ok := c.lastWrite(key); !c.Reached(object.GetResourceVersion()) && (!ok || Newer(object, known)) {
		c.written.Update(key, object)
		c.pending = append(c.pending, write{key, object.GetResourceVersion()})
	}
}

// Reached reports whether the cache has every change up to a resourceVersion.
func (c *Cache[T]) Reached(version string) bool { return atLeast(c.version(), version) }

func atLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}

func (c *Cache[T]) prune() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; len(c.pending) > 0 && c.Reached(c.pending[0].version); c.pending = c.pending[1:] {
		if object, ok := c.lastWrite(c.pending[0].key); ok && object.GetResourceVersion() == c.pending[0].version {
			c.written.Delete(c.pending[0].key)
		}
	}
}

// Synced reports whether the first listing is in.
func (c *Cache[T]) Synced() bool { return c.informer.HasSynced() }

// Settled reports whether the cache has synced, or the API server has said that it has no such resource.
func (c *Cache[T]) Settled() bool { return c.Synced() || c.Unserved() }

// Unserved reports whether the API server has said that it has no such resource, and has sent nothing since.
func (c *Cache[T]) Unserved() bool {
	at := c.unservedAt.Load()
	return at != nil && *at == c.version()
}

func (c *Cache[T]) noteUnserved(unserved bool) {
	if unserved {
		c.unservedAt.Store(new(c.version()))
	} else {
		c.unservedAt.Store(nil)
	}
}

func (c *Cache[T]) version() string { return c.informer.GetStore().LastStoreSyncResourceVersion() }

// Run keeps the cache up to date until ctx ends.
func (c *Cache[T]) Run(ctx context.Context) { c.informer.RunWithContext(ctx) }

// Newer reports whether a was written after b. Both are of one resource.
func Newer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}

// Latest returns whichever of a change's two sides exists, the later one first.
func Latest[T Object](before, after T) T {
	var none T
	if after != none {
		return after
	}
	return before
}
