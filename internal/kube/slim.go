package kube

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// NewSlimNodeClient returns a client that does not decode the bulk of a Node,
// which the cache would drop anyway. What it reads must never be written back whole.
func NewSlimNodeClient(config *rest.Config) (corev1client.NodeInterface, error) {
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = &corev1.SchemeGroupVersion, "/api"
	config.NegotiatedSerializer = slimCodecs{scheme.Codecs.WithoutConversion()}
	client, err := rest.RESTClientFor(config)
	return corev1client.New(client).Nodes(), err
}

// fields maps protobuf field numbers to what is dropped inside them; nil drops the whole field.
type fields map[protowire.Number]fields

var (
	// These are metadata.managedFields, and the capacity, allocatable, nodeInfo and images of the status.
	nodeBulk = fields{1: {17: nil}, 3: {1: nil, 2: nil, 7: nil, 8: nil}}
	// An envelope has the type in its first field, and the object in its second.
	bulkByKind = map[string]fields{"Node": {2: nodeBulk}, "NodeList": {2: {2: nodeBulk}}}
)

type slimCodecs struct{ runtime.NegotiatedSerializer }

func (c slimCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return slimDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

type slimDecoder struct{ runtime.Decoder }

func (d slimDecoder) Decode(data []byte, kind *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	const magic = "k8s\x00"
	if envelope, ok := bytes.CutPrefix(data, []byte(magic+"\x0a")); ok {
		var meta runtime.TypeMeta
		if first, _ := protowire.ConsumeBytes(envelope); meta.Unmarshal(first) == nil && bulkByKind[meta.Kind] != nil {
			data = bulkByKind[meta.Kind].strip([]byte(magic), data[len(magic):])
		}
	}
	return d.Decoder.Decode(data, kind, into)
}

// strip appends the message without these fields. It leaves what is malformed for the decoder to refuse.
func (f fields) strip(out, message []byte) []byte {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return append(out, message...)
		}
		if inner, listed := f[number]; !listed || kind != protowire.BytesType {
			out = append(out, message[:length]...)
		} else if inner != nil {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			out = protowire.AppendBytes(append(out, message[:tag]...), inner.strip(make([]byte, 0, min(len(value), 2048)), value))
		}
		message = message[length:]
	}
	return out
}
