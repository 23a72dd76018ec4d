package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Caches are the informers that the enabled controllers asked for, one for each resource.
type Caches struct {
	entries []*Entry
	// need and optional are those of the caches which are being asked for.
	need     need
	optional bool
}

// need is how much a cache's absence matters to readiness.
type need int

const (
	required need = iota
	ifServed
	ifPossible
)

// Entry is one resource's cache.
type Entry struct {
	// Resource is the plural name with its group, as in a CRD's name.
	Resource string
	// Namespace is empty for all of them.
	Namespace string

	cache interface {
		Run(context.Context)
		Synced() bool
		Unserved() bool
		version() string
		noteUnserved(bool)
	}
	failure atomic.Pointer[error]
	// need is that of the controller which can least do without the cache.
	need need
	// optional is true if every controller can work without the permission to read it.
	optional    bool
	saidMissing sync.Once
}

// Share returns the cache of a resource, and builds its informer on first use.
func Share[T Object](caches *Caches, resource string, build func() cache.TypedSharedIndexInformer[T]) *Cache[T] {
	return share(caches, resource, "", build)
}

func share[T Object](caches *Caches, resource, namespace string, build func() cache.TypedSharedIndexInformer[T]) *Cache[T] {
	for _, entry := range caches.entries {
		if shared, ok := entry.cache.(*Cache[T]); ok && entry.Resource == resource && entry.Namespace == namespace {
			entry.need, entry.optional = min(entry.need, caches.need), entry.optional && caches.optional
			return shared
		}
	}
	informer := build()
	shared := NewCache(informer)
	entry := &Entry{Resource: resource, Namespace: namespace, cache: shared, need: caches.need, optional: caches.optional}
	// It fails only on an informer that has started.
	utilruntime.Must(informer.SetWatchErrorHandlerWithContext(entry.explain))
	caches.entries = append(caches.entries, entry)
	return shared
}

// IfServed lets the API server lack the resources that ask shares. See Cache.Settled.
func (c *Caches) IfServed(ask func()) { c.with(ifServed, ask) }

// IfPermitted is IfServed, and treats a resource that RBAC forbids like one that is not served.
func (c *Caches) IfPermitted(ask func()) {
	before := c.optional
	c.optional = true
	c.IfServed(ask)
	c.optional = before
}

// IfPossible keeps the process ready although the resources that ask shares are missing or forbidden.
func (c *Caches) IfPossible(ask func()) { c.with(ifPossible, ask) }

func (c *Caches) with(n need, ask func()) {
	before := c.need
	c.need = max(before, n)
	ask()
	c.need = before
}

// Entries returns every cache.
func (c *Caches) Entries() []*Entry { return c.entries }

// Run runs every informer until ctx ends.
func (c *Caches) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, entry := range c.entries {
		running.Go(func() { entry.cache.Run(ctx) })
	}
	running.Wait()
}

// Check returns nil once the cache has synced, and until then what stands in the way.
func (e *Entry) Check() error {
	if e.cache.Synced() || (e.need != required && e.cache.Unserved()) {
		return nil
	}
	if failure := e.failure.Load(); failure != nil && e.need == ifPossible && apierrors.IsForbidden(*failure) {
		return nil
	} else if failure != nil {
		return *failure
	}
	return errors.New("the cache has not synced yet")
}

func (e *Entry) explain(ctx context.Context, reflector *cache.Reflector, err error) {
	excused := e.optional && apierrors.IsForbidden(err)
	e.cache.noteUnserved(apierrors.IsNotFound(err) || excused)
	switch {
	case excused:
		e.saidMissing.Do(func() {
			klog.FromContext(ctx).Info("RBAC does not allow list and watch on a resource, so Mooring works without it", "resource", e.Resource)
		})
	case apierrors.IsNotFound(err) && (e.need == ifServed || e.optional):
		klog.FromContext(ctx).V(4).Info("An optional resource is not served", "resource", e.Resource)
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("the CRD %s is not installed: see kubectl mooring doctor", e.Resource)
		klog.FromContext(ctx).Error(err, "Cannot watch a resource", "resource", e.Resource)
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("RBAC must allow list and watch on %s: %w", e.Resource, err)
		klog.FromContext(ctx).Error(err, "Cannot watch a resource", "resource", e.Resource)
	default:
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
	}
	e.failure.Store(&err)
}
