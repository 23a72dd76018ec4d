package kube

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
	return slimNodes{corev1client.New(client).Nodes(), client}, err
}

type slimNodes struct {
	corev1client.NodeInterface
	client rest.Interface
}

var pageBuffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// List reads each page into the buffer of the one before. client-go would leave twice a page's size as garbage.
func (n slimNodes) List(ctx context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	body, err := n.client.Get().UseProtobufAsDefault().Resource("nodes").VersionedParams(&options, scheme.ParameterCodec).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	page, _ := pageBuffers.Get().(*bytes.Buffer)
	defer pageBuffers.Put(page)
	page.Reset()
	if _, err := page.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("reading a list of nodes: %w", err)
	}
	list := &corev1.NodeList{}
	return list, runtime.DecodeInto(slimDecoder{scheme.Codecs.UniversalDeserializer()}, page.Bytes(), list)
}
