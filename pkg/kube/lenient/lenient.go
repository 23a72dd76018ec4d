// Package lenient reads custom resources so that one which does not fit its Go type spoils only itself.
// The CRD of format 1, or another tool's, may have let in a number that is too large, for example. client-go
// would then fail every list and watch of that resource.
package lenient

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/client/clientset/versioned/scheme"
)

// problemAnnotation is only ever set in memory.
const problemAnnotation = "mooring.dev/unreadable"

// Problem returns an error that names the fields of the object's spec which could not be read, or nil.
// Those are empty in the object, so it must be neither followed nor written back.
func Problem(object metav1.Object) error {
	if text := object.GetAnnotations()[problemAnnotation]; text != "" {
		return errors.New(text)
	}
	return nil
}

type codecs struct{ runtime.NegotiatedSerializer }

func (c codecs) DecoderToVersion(inner runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return decoder{c.NegotiatedSerializer.DecoderToVersion(inner, version)}
}

type decoder struct{ runtime.Decoder }

func (d decoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := d.Decoder.Decode(data, defaults, into)
	if err == nil || kind == nil || !scheme.Scheme.Recognizes(*kind) {
		return object, kind, err
	}
	repaired, repairErr := repair(data, *kind)
	if repairErr != nil {
		return object, kind, err
	}
	// The first try has left its half of the work there.
	if into != nil {
		if err := runtime.SetZeroValue(into); err != nil {
			return nil, kind, err
		}
	}
	return d.Decoder.Decode(repaired, defaults, into)
}

type fields = map[string]json.RawMessage

// repair returns an object, or a list, without the fields that cannot be read.
func repair(data []byte, kind schema.GroupVersionKind) ([]byte, error) {
	itemKind, isList := strings.CutSuffix(kind.Kind, "List")
	if !isList {
		return repairObject(data, kind)
	}
	var list fields
	var items []json.RawMessage
	err := json.Unmarshal(data, &list)
	if err == nil {
		err = json.Unmarshal(list["items"], &items)
	}
	for i := 0; err == nil && i < len(items); i++ {
		items[i], err = repairObject(items[i], kind.GroupVersion().WithKind(itemKind))
	}
	if err == nil {
		list["items"], err = json.Marshal(items)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(list)
}

func repairObject(data []byte, kind schema.GroupVersionKind) ([]byte, error) {
	var object runtime.Object
	decode := func(data []byte) (err error) {
		if object, err = scheme.Scheme.New(kind); err != nil {
			return err
		}
		return json.Unmarshal(data, object)
	}
	pruned, dropped := prune(data, "", decode)
	if len(dropped) == 0 {
		return data, nil
	}
	if err := decode(pruned); err != nil {
		return nil, err
	}
	accessor, err := meta.Accessor(object)
	if err != nil {
		return nil, err
	}
	klog.Background().Error(nil, "An object has fields that cannot be read", "kind", kind.Kind, "object", klog.KObj(accessor), "fields", dropped)
	// A status is Mooring's own, and its next write repairs it.
	if dropped = slices.DeleteFunc(dropped, func(field string) bool { return !strings.HasPrefix(field, "spec") }); len(dropped) > 0 {
		annotations := map[string]string{}
		maps.Copy(annotations, accessor.GetAnnotations())
		annotations[problemAnnotation] = strings.Join(dropped, "; ")
		accessor.SetAnnotations(annotations)
	}
	return json.Marshal(object)
}

// prune drops the innermost fields that decode refuses, and describes each. A list is kept or dropped whole.
func prune(data json.RawMessage, path string, decode func([]byte) error) (pruned json.RawMessage, dropped []string) {
	if decode(data) == nil {
		return data, nil
	}
	var inner fields
	if json.Unmarshal(data, &inner) != nil || decode([]byte("{}")) != nil {
		return json.RawMessage("null"), []string{fmt.Sprintf("%s: %.80s is out of range, or of the wrong type", strings.TrimPrefix(path, "."), data)}
	}
	for _, name := range slices.Sorted(maps.Keys(inner)) {
		var below []string
		inner[name], below = prune(inner[name], path+"."+name, func(value []byte) error {
			alone, err := json.Marshal(fields{name: value})
			return errors.Join(err, decode(alone))
		})
		if len(below) > 0 && string(inner[name]) == "null" {
			delete(inner, name)
		}
		dropped = append(dropped, below...)
	}
	// Each part of it is JSON already.
	pruned, _ = json.Marshal(inner)
	return pruned, dropped
}
