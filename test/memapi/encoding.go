package memapi

import (
	"errors"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	kubescheme "k8s.io/client-go/kubernetes/scheme"

	mooringscheme "mooring.dev/mooring/pkg/client/clientset/versioned/scheme"
)

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

var (
	scheme = newScheme()
	codecs = serializer.NewCodecFactory(scheme)
	kinds  = kindsByResource()
)

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(kubescheme.AddToScheme(scheme), mooringscheme.AddToScheme(scheme)))
	return scheme
}

func kindsByResource() map[schema.GroupVersionResource]schema.GroupVersionKind {
	kinds := map[schema.GroupVersionResource]schema.GroupVersionKind{}
	for kind := range scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		kinds[resource] = kind
	}
	return kinds
}

// entry is one version of an object, which never changes. Each encoding is made once.
type entry struct {
	object         runtime.Object
	json, protobuf func() []byte
}

func newEntry(object runtime.Object) *entry {
	encode := func(mediaType string) func() []byte {
		return sync.OnceValue(func() []byte {
			data, err := runtime.Encode(serializerFor(mediaType).Serializer, object)
			utilruntime.Must(err)
			return data
		})
	}
	return &entry{object: object, json: encode(runtime.ContentTypeJSON), protobuf: encode(runtime.ContentTypeProtobuf)}
}

func (e *entry) stored() Object {
	object, _ := e.object.(Object)
	return object
}

func (e *entry) encoded(mediaType string) []byte {
	if mediaType == runtime.ContentTypeProtobuf {
		return e.protobuf()
	}
	return e.json()
}

func serializerFor(mediaType string) runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	return info
}

// mediaType is JSON also for a client that asks for metadata alone. It picks that out of the whole object.
func (q *request) mediaType() string {
	if strings.HasPrefix(q.Header.Get("Accept"), runtime.ContentTypeProtobuf+",") {
		return runtime.ContentTypeProtobuf
	}
	return runtime.ContentTypeJSON
}

func (q *request) decode(data []byte) (Object, error) {
	decoded, _, err := codecs.UniversalDeserializer().Decode(data, &q.kind, nil)
	object, ok := decoded.(Object)
	if err != nil || !ok {
		return nil, apierrors.NewBadRequest("not a " + q.kind.Kind)
	}
	object.GetObjectKind().SetGroupVersionKind(q.kind)
	return object, nil
}

func newObject(kind schema.GroupVersionKind) runtime.Object {
	object, err := scheme.New(kind)
	utilruntime.Must(err)
	object.GetObjectKind().SetGroupVersionKind(kind)
	return object
}

func statusOf(err error) *metav1.Status {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		failure = apierrors.NewInternalError(err)
	}
	status := failure.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return &status
}
