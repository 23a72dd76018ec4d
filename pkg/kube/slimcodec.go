package kube

import (
	"bytes"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These are field numbers from Kubernetes's generated.proto files, which never change.
const (
	envelopeType, envelopeObject = 1, 2
	typeKind                     = 2
	eventType, eventObject       = 1, 2
	extensionRaw                 = 1
	listItems                    = 2
	nodeMeta, nodeStatus         = 1, 3
	entryKey, entryValue         = 1, 2
	partialMeta                  = 1

	metaLabels, metaAnnotations, metaManaged                                   = 11, 12, 17
	statusConditions                                                           = 4
	conditionHeartbeat, conditionTransition, conditionReason, conditionMessage = 3, 4, 5, 6
	statusCapacity, statusAllocatable, statusInfo, statusImages                = 1, 2, 7, 8
)

// envelopeMagic comes before each object.
const envelopeMagic = "k8s\x00"

var (
	// The labels are read apart, by sharedLabels.
	nodeBulk = protoFields{
		nodeMeta: {metaLabels: nil, metaManaged: nil},
		nodeStatus: {
			statusCapacity: nil, statusAllocatable: nil, statusInfo: nil, statusImages: nil,
			statusConditions: {conditionHeartbeat: nil, conditionTransition: nil, conditionReason: nil, conditionMessage: nil},
		},
	}
	bulkByKind = map[string]protoFields{
		"Node":                  {envelopeObject: nodeBulk},
		"NodeList":              {envelopeObject: {listItems: nodeBulk}},
		"PartialObjectMetadata": {envelopeObject: {partialMeta: {metaLabels: nil, metaAnnotations: nil, metaManaged: nil}}},
	}
)

type slimCodecs struct{ runtime.NegotiatedSerializer }

func (c slimCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return slimDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

func (c slimCodecs) SupportedMediaTypes() []runtime.SerializerInfo {
	types := slices.Clone(c.NegotiatedSerializer.SupportedMediaTypes())
	for i := range types {
		if types[i].MediaType == runtime.ContentTypeProtobuf {
			stream := *types[i].StreamSerializer
			stream.Serializer = eventDecoder{stream.Serializer}
			types[i].StreamSerializer = &stream
		}
	}
	return types
}

// eventDecoder leaves a watch event's object in the stream's buffer, where client-go decodes it before it reads on.
type eventDecoder struct{ runtime.Serializer }

func (d eventDecoder) Decode(data []byte, kind *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object := message(data).first(eventObject).first(extensionRaw)
	if event, ok := into.(*metav1.WatchEvent); ok && object != nil {
		event.Type, event.Object.Raw = string(message(data).first(eventType)), object
		return event, kind, nil
	}
	return d.Serializer.Decode(data, kind, into)
}

type slimDecoder struct{ runtime.Decoder }

func (d slimDecoder) Decode(data []byte, kind *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	body, isProtobuf := bytes.CutPrefix(data, []byte(envelopeMagic))
	if !isProtobuf {
		return d.Decoder.Decode(data, kind, into)
	}
	envelope := message(body)
	bulk := bulkByKind[string(envelope.first(envelopeType).first(typeKind))]
	object, kind, err := d.Decoder.Decode(envelope.appendWithout(append(make([]byte, 0, 1024), envelopeMagic...), bulk), kind, into)
	if err != nil {
		return nil, kind, err
	}
	switch decoded := object.(type) {
	case *corev1.Node:
		decoded.Labels = sharedLabels(envelope.first(envelopeObject))
	case *corev1.NodeList:
		for i, item := range slices.Collect(envelope.first(envelopeObject).all(listItems)) {
			decoded.Items[i].Labels = sharedLabels(item)
		}
	}
	return object, kind, nil
}

// sharedLabels reads a Node's labels into strings that it shares with other Nodes, since most are the same on thousands.
func sharedLabels(node message) map[string]string {
	entries := slices.AppendSeq(make([]message, 0, 64), node.first(nodeMeta).all(metaLabels))
	labels := make(map[string]string, len(entries))
	for _, entry := range entries {
		labels[unique.Make(string(entry.first(entryKey))).Value()] = unique.Make(string(entry.first(entryValue))).Value()
	}
	return labels
}
