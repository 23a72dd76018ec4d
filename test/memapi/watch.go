package memapi

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// Change is one write that changed an object.
type Change struct {
	At   time.Time
	Type watch.EventType
	// Before is nil for a new object. Do not change either.
	Before, Object Object
	UserAgent      string

	entry    *entry
	version  int
	delivery time.Time
}

// Changes returns every change to a resource so far.
func (s *Server) Changes(resource string) []Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.table(resource).changes)
}

// LagWatches has a resource's watches deliver each change from now on that much later. They keep their order.
func (s *Server) LagWatches(resource string, lag time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table(resource).lag = lag
}

// watcher is one watch.
type watcher struct {
	*request
	frames  io.Writer
	flush   func() error
	stopped <-chan struct{}
	// next is the index of the first change that it has not delivered.
	next int
}

func (s *Server) watch(out http.ResponseWriter, q *request) {
	out.Header().Set("Content-Type", q.mediaType())
	w := &watcher{request: q, frames: serializerFor(q.mediaType()).StreamSerializer.NewFrameWriter(out), flush: http.NewResponseController(out).Flush}
	t, ok := s.begin(w)
	for ; ok; ok = s.follow(w, t) {
		_ = w.flush()
	}
}

// begin sends the objects that exist, if the client asks for them, and otherwise finds its place among the changes.
func (s *Server) begin(w *watcher) (t *table, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		panic(http.ErrAbortHandler)
	}
	t, query := s.table(w.resource.Resource), w.URL.Query()
	w.stopped, w.next = s.stopped, len(t.changes)
	from, _ := strconv.Atoi(query.Get("resourceVersion"))
	streamsList := query.Get("sendInitialEvents") == "true"
	if from > 0 && !streamsList {
		if from < s.compacted {
			w.send(watch.Error, newEntry(statusOf(apierrors.NewResourceExpired("too old resource version"))))
			return t, false
		}
		w.next, _ = slices.BinarySearchFunc(t.changes, from+1, func(c Change, version int) int { return c.version - version })
		return t, true
	}
	for _, e := range t.sorted() {
		if w.selects(e.stored()) {
			w.send(watch.Added, e)
		}
	}
	if streamsList {
		end := newEntry(newObject(w.kind))
		end.stored().SetResourceVersion(strconv.Itoa(s.version))
		end.stored().SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		w.send(watch.Bookmark, end)
	}
	return t, true
}

// follow sends the next change, or waits for it. It returns false when the watch is over.
func (s *Server) follow(w *watcher, t *table) bool {
	s.mu.Lock()
	changes, changed := t.changes, t.changed
	s.mu.Unlock()

	var due <-chan time.Time
	if w.next < len(changes) {
		change := changes[w.next]
		if wait := time.Until(change.delivery); wait > 0 {
			due, changed = time.After(wait), nil
		} else {
			w.next++
			w.deliver(change)
			return true
		}
	}
	select {
	case <-w.Context().Done():
		return false
	case <-w.stopped:
		return false
	case <-changed:
	case <-due:
	}
	return true
}

// deliver turns a change into an addition or a deletion if the object enters or leaves the watch's selectors.
func (w *watcher) deliver(change Change) {
	was, is := change.Before != nil && w.selects(change.Before), change.Type != watch.Deleted && w.selects(change.Object)
	switch {
	case was && is:
		w.send(watch.Modified, change.entry)
	case was:
		w.send(watch.Deleted, change.entry)
	case is:
		w.send(watch.Added, change.entry)
	}
}

func (w *watcher) send(kind watch.EventType, e *entry) {
	event := &metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: e.encoded(w.mediaType())}}
	utilruntime.Must(serializerFor(w.mediaType()).StreamSerializer.Encode(event, w.frames))
}
