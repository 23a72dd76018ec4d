package kube

import (
	"context"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Selection is a part of one resource.
type Selection struct{ Namespace, Labels, Fields string }

// Watches are caches of small parts of a resource, which come and go with the need for them.
type Watches[T Object] struct {
	inform func(Selection, *Watch[T]) cache.TypedSharedIndexInformer[T]
	// changed is told of each change to an object, and statusChanged when a watch has synced, has failed or has recovered.
	changed       func(before, after T)
	statusChanged func()

	mu      sync.Mutex
	watches map[Selection]*Watch[T]
}

// Watch is one of them.
type Watch[T Object] struct {
	*Cache[T]
	stop    context.CancelFunc
	failure atomic.Pointer[error]
}

// Err returns why the last request failed, if it did. The cache is then incomplete or stale.
func (w *Watch[T]) Err() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// NewWatches returns a set that watches nothing yet. client takes a namespace.
func NewWatches[T Object, List runtime.Object](client func(string) Source[List], example T, trim func(T), changed func(before, after T), statusChanged func()) *Watches[T] {
	return &Watches[T]{
		changed: changed, statusChanged: statusChanged, watches: map[Selection]*Watch[T]{},
		inform: func(selection Selection, w *Watch[T]) cache.TypedSharedIndexInformer[T] {
			source := selected[List]{client(selection.Namespace), selection.Labels, func(err error) {
				if before := w.failure.Swap(&err); (before == nil || *before == nil) != (err == nil) {
					statusChanged()
				}
			}}
			return NewInformer(source, example, selection.Fields, trim)
		},
	}
}

// Keep starts and stops watches, so that there is one for each selection.
func (s *Watches[T]) Keep(ctx context.Context, selections sets.Set[Selection]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for selection, w := range s.watches {
		if !selections.Has(selection) {
			w.stop()
			delete(s.watches, selection)
		}
	}
	for selection := range selections {
		if s.watches[selection] != nil {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		w := &Watch[T]{stop: stop}
		w.Cache, s.watches[selection] = NewCache(s.inform(selection, w)), w
		synced := w.OnChange(s.changed)
		go w.Run(ctx)
		go func() {
			select {
			case <-synced.Done():
				s.statusChanged()
			case <-ctx.Done():
			}
		}()
	}
}

// Get returns a selection's watch, or nil.
func (s *Watches[T]) Get(selection Selection) *Watch[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[selection]
}

// selected adds a label selector to a source, and reports how each request went.
type selected[List runtime.Object] struct {
	source Source[List]
	labels string
	report func(error)
}

func (s selected[List]) List(ctx context.Context, options metav1.ListOptions) (List, error) {
	options.LabelSelector = s.labels
	list, err := s.source.List(ctx, options)
	if err != nil {
		s.report(err)
	}
	return list, err
}

func (s selected[List]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector = s.labels
	stream, err := s.source.Watch(ctx, options)
	// A server that cannot stream a list is asked for a plain one next. One that is away or busy is not.
	if err == nil || options.SendInitialEvents == nil || utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err) {
		s.report(err)
	}
	return stream, err
}
