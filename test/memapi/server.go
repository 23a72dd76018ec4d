// Package memapi is a Kubernetes API server in memory, for tests in virtual time.
//
// It has resourceVersions, preconditions, finalizers, generations, status subresources, selectors, and
// watches that can lag. It has no RBAC, admission, validation or defaults: test those on a real one.
package memapi

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Server is an http.Handler. Its zero value is not usable.
type Server struct {
	mu      sync.Mutex
	version int
	tables  map[string]*table
	// down is true between Stop and Start, and stopped is closed by Stop.
	down    bool
	stopped chan struct{}
	// compacted is the oldest version at which a watch can begin.
	compacted int
}

// table has the objects of one resource.
type table struct {
	objects map[types.NamespacedName]*entry
	changes []Change
	// changed is closed, and replaced, by each change.
	changed chan struct{}
	lag     time.Duration
}

// New returns an empty server.
func New() *Server {
	return &Server{version: 1, tables: map[string]*table{}, stopped: make(chan struct{})}
}

func (s *Server) table(resource string) *table {
	if s.tables[resource] == nil {
		s.tables[resource] = &table{objects: map[types.NamespacedName]*entry{}, changed: make(chan struct{})}
	}
	return s.tables[resource]
}

// Stop begins an outage: watches end, and connections are refused.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.down {
		s.down = true
		close(s.stopped)
	}
}

// Start ends an outage. As after a real restart, a watch that had fallen behind has to list again.
func (s *Server) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		s.down, s.stopped, s.compacted = false, make(chan struct{}), s.version
	}
}

// request is an HTTP request, parsed.
type request struct {
	*http.Request
	kind        schema.GroupVersionKind
	resource    schema.GroupResource
	key         types.NamespacedName
	subresource string
	body        []byte
	labels      labels.Selector
	fields      fields.Selector
}

func parse(r *http.Request) (*request, error) {
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	if parts[0] == "api" {
		parts = append([]string{"apis", ""}, parts[1:]...)
	}
	parts = append(parts, make([]string, 8)...)
	q := &request{Request: r}
	group, version, rest := parts[1], parts[2], parts[3:]
	if rest[0] == "namespaces" && rest[2] != "" {
		q.key.Namespace, rest = rest[1], rest[2:]
	}
	q.resource, q.key.Name, q.subresource = schema.GroupResource{Group: group, Resource: rest[0]}, rest[1], rest[2]
	if q.kind = kinds[q.resource.WithVersion(version)]; q.kind.Empty() {
		return q, apierrors.NewNotFound(q.resource, "")
	}
	var err error
	query := r.URL.Query()
	if q.labels, err = labels.Parse(query.Get("labelSelector")); err == nil {
		q.fields, err = fields.ParseSelector(query.Get("fieldSelector"))
	}
	if err == nil {
		q.body, err = io.ReadAll(r.Body)
	}
	if err != nil {
		return q, apierrors.NewBadRequest(err.Error())
	}
	return q, nil
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	q, err := parse(r)
	if err == nil && r.URL.Query().Get("watch") == "true" {
		s.watch(w, q)
		return
	}
	var reply *entry
	if err == nil {
		reply, err = s.answer(q)
	}
	if err != nil {
		status := statusOf(err)
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		w.WriteHeader(int(status.Code))
		_, _ = w.Write(newEntry(status).json())
		return
	}
	w.Header().Set("Content-Type", q.mediaType())
	_, _ = w.Write(reply.encoded(q.mediaType()))
}

func (s *Server) answer(q *request) (*entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		panic(http.ErrAbortHandler)
	}
	t := s.table(q.resource.Resource)
	stored := t.objects[q.key]
	switch {
	case q.key.Name == "" && q.Method == http.MethodGet:
		return s.list(t, q)
	case q.key.Name == "" && q.Method == http.MethodPost:
		return s.create(t, q)
	case stored == nil:
		return nil, apierrors.NewNotFound(q.resource, q.key.Name)
	case q.Method == http.MethodGet:
		return stored, nil
	case q.Method == http.MethodPut, q.Method == http.MethodPatch:
		return s.update(t, q, stored)
	case q.Method == http.MethodDelete, q.subresource == "eviction":
		return s.delete(t, q, stored)
	default:
		return nil, apierrors.NewMethodNotSupported(q.resource, q.Method)
	}
}
