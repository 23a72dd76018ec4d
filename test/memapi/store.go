package memapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
)

var errModified = errors.New("the object has been modified")

// Objects returns a resource's objects, such as the "nodes", by name. Do not change them.
func Objects[T Object](s *Server, resource string) (objects []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.table(resource).sorted() {
		object, _ := e.object.(T)
		objects = append(objects, object)
	}
	return objects
}

func (t *table) sorted() []*entry {
	return slices.SortedFunc(maps.Values(t.objects), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.stored().GetNamespace(), b.stored().GetNamespace()), cmp.Compare(a.stored().GetName(), b.stored().GetName()))
	})
}

func (q *request) selects(object Object) bool {
	own := fields.Set{"metadata.name": object.GetName()}
	if event, ok := object.(*corev1.Event); ok {
		own["involvedObject.name"] = event.InvolvedObject.Name
	}
	if pod, ok := object.(*corev1.Pod); ok {
		own["spec.nodeName"] = pod.Spec.NodeName
	}
	return (q.key.Namespace == "" || q.key.Namespace == object.GetNamespace()) && q.fields.Matches(own) && q.labels.Matches(labels.Set(object.GetLabels()))
}

func (s *Server) list(t *table, q *request) (*entry, error) {
	var items []runtime.Object
	for _, e := range t.sorted() {
		if q.selects(e.stored()) {
			items = append(items, e.object)
		}
	}
	list := newObject(q.kind.GroupVersion().WithKind(q.kind.Kind + "List"))
	return newEntry(list), errors.Join(meta.SetList(list, items), meta.NewAccessor().SetResourceVersion(list, strconv.Itoa(s.version)))
}

func (s *Server) create(t *table, q *request) (*entry, error) {
	object, err := q.decode(q.body)
	if err != nil {
		return nil, err
	}
	object.SetName(cmp.Or(object.GetName(), fmt.Sprint(object.GetGenerateName(), s.version)))
	if _, isEvent := object.(*corev1.Event); isEvent && t.objects[types.NamespacedName{Namespace: q.key.Namespace, Name: object.GetName()}] != nil {
		// An Event is named by its nanosecond, and in virtual time two often share one.
		object.SetName(fmt.Sprint(object.GetName(), ".", s.version))
	}
	if q.key.Name = object.GetName(); t.objects[q.key] != nil {
		return nil, apierrors.NewAlreadyExists(q.resource, q.key.Name)
	}
	object.SetNamespace(q.key.Namespace)
	object.SetUID(uuid.NewUUID())
	object.SetGeneration(1)
	object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	// A kubelet registers its Node with a status. Tests may do the same with other core objects.
	if status := fieldOf(object, "Status"); status.IsValid() && q.kind.Group != "" {
		status.SetZero()
	}
	return s.commit(t, q, watch.Added, object), nil
}

func (s *Server) update(t *table, q *request, stored *entry) (*entry, error) {
	sent, err := q.desired(stored)
	if err != nil {
		return nil, err
	}
	old := stored.stored()
	if !unsetOr(sent.GetResourceVersion(), old.GetResourceVersion()) || !unsetOr(sent.GetUID(), old.GetUID()) {
		return nil, apierrors.NewConflict(q.resource, q.key.Name, errModified)
	}
	next, statusFrom := sent, old
	if q.subresource == "status" {
		next, statusFrom = clone(old), sent
		if _, isPod := sent.(*corev1.Pod); isPod {
			next.SetAnnotations(sent.GetAnnotations())
		}
	}
	if status := fieldOf(next, "Status"); status.IsValid() {
		status.Set(fieldOf(statusFrom, "Status"))
	}
	next.SetUID(old.GetUID())
	next.SetResourceVersion(old.GetResourceVersion())
	next.SetCreationTimestamp(old.GetCreationTimestamp())
	next.SetDeletionTimestamp(old.GetDeletionTimestamp())
	next.SetGeneration(old.GetGeneration())
	if spec := fieldOf(next, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), fieldOf(old, "Spec").Interface()) {
		next.SetGeneration(old.GetGeneration() + 1)
	} else if equality.Semantic.DeepEqual(old, next) {
		return stored, nil
	}
	if next.GetDeletionTimestamp() != nil && len(next.GetFinalizers()) == 0 && next.GetDeletionGracePeriodSeconds() == nil {
		return s.commit(t, q, watch.Deleted, next), nil
	}
	return s.commit(t, q, watch.Modified, next), nil
}

// desired returns the object that an update or a patch asks for.
func (q *request) desired(stored *entry) (Object, error) {
	data, err := q.body, error(nil)
	switch kind := types.PatchType(q.Header.Get("Content-Type")); {
	case q.Method == http.MethodPut:
	case kind == types.MergePatchType:
		data, err = jsonpatch.MergePatch(stored.json(), q.body)
	case kind == types.StrategicMergePatchType:
		data, err = strategicpatch.StrategicMergePatch(stored.json(), q.body, stored.object)
	default:
		err = fmt.Errorf("%s is not implemented", kind)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return q.decode(data)
}

// delete also serves evictions. Only a pod that is on a node and states a grace period gets one. There are no disruption budgets.
func (s *Server) delete(t *table, q *request, stored *entry) (*entry, error) {
	options := &metav1.DeleteOptions{}
	switch sent, _, _ := codecs.UniversalDeserializer().Decode(q.body, nil, options); sent := sent.(type) {
	case *policyv1.Eviction:
		options = cmp.Or(sent.DeleteOptions, options)
	case *metav1.DeleteOptions:
		options = sent
	}
	next := clone(stored.stored())
	if p := options.Preconditions; p != nil && ((p.UID != nil && *p.UID != next.GetUID()) || (p.ResourceVersion != nil && *p.ResourceVersion != next.GetResourceVersion())) {
		return nil, apierrors.NewConflict(q.resource, q.key.Name, errModified)
	}
	var grace int64
	if pod, ok := next.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
		grace = *cmp.Or(options.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds, &grace)
	}
	switch forced := grace == 0 && next.GetDeletionGracePeriodSeconds() != nil; {
	case len(options.DryRun) > 0, next.GetDeletionTimestamp() != nil && !forced:
		return stored, nil
	case grace > 0:
		next.SetDeletionGracePeriodSeconds(&grace)
	case len(next.GetFinalizers()) == 0:
		return s.commit(t, q, watch.Deleted, next), nil
	}
	next.SetDeletionTimestamp(new(metav1.NewTime(time.Now().Add(time.Duration(grace) * time.Second)).Rfc3339Copy()))
	next.SetGeneration(next.GetGeneration() + 1)
	return s.commit(t, q, watch.Modified, next), nil
}

// commit stores a change under the next resourceVersion, and wakes the watches.
func (s *Server) commit(t *table, q *request, kind watch.EventType, object Object) *entry {
	if q.URL.Query().Has("dryRun") {
		return newEntry(object)
	}
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	e := newEntry(object)
	change := Change{At: time.Now(), Type: kind, Object: object, UserAgent: q.UserAgent(), entry: e, version: s.version, delivery: time.Now().Add(t.lag)}
	if before := t.objects[q.key]; before != nil {
		change.Before = before.stored()
	}
	if t.objects[q.key] = e; kind == watch.Deleted {
		delete(t.objects, q.key)
	}
	t.changes = append(t.changes, change)
	close(t.changed)
	t.changed = make(chan struct{})
	return e
}

func fieldOf(object Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

func clone(object Object) Object {
	copied, _ := object.DeepCopyObject().(Object)
	return copied
}

func unsetOr[T ~string](given, stored T) bool { return given == "" || given == stored }
