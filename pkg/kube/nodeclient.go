package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// ErrNotSent marks a patch that never left this process, or was only ever told to come back later.
var ErrNotSent = errors.New("not sent")

// answerGrace is how long a stopping leader waits for an answer.
const answerGrace = 10 * time.Second

// NewNodeClient returns a client with two rate limits, so that no read waits behind thousands of patches.
func NewNodeClient(config *rest.Config) (corev1client.NodeInterface, error) {
	reader, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	writer, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return nodeClient{reader.Nodes(), writer.RESTClient()}, nil
}

type nodeClient struct {
	corev1client.NodeInterface
	writer rest.Interface
}

// Patch returns a Node that has only the bare bones of its metadata. If ctx ends, a patch
// that is under way is seen through, so that the next leader need not wonder whether it landed.
func (n nodeClient) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (*corev1.Node, error) {
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(answerGrace, cancel) })
	defer stop()

	var reply metav1.PartialObjectMetadata
	err := n.writer.Patch(kind).Resource("nodes").Name(name).SubResource(subresources...).
		Throttle(callerWait{n.writer.GetRateLimiter(), ctx}).
		SetHeader("Accept", runtime.ContentTypeProtobuf+";as=PartialObjectMetadata;g=meta.k8s.io;v=v1,"+runtime.ContentTypeJSON).
		VersionedParams(&options, scheme.ParameterCodec).Body(patch).Do(sending).Into(&reply)
	return &corev1.Node{ObjectMeta: reply.ObjectMeta}, err
}

// callerWait is a patch's wait for the rate limit, which ends with its caller's context and not its own.
// client-go waits before it sends a patch, and again before it repeats one that got a 429.
// The Gate keeps it from repeating one that may have landed.
type callerWait struct {
	flowcontrol.RateLimiter
	caller context.Context
}

func (t callerWait) Wait(context.Context) error {
	err := t.caller.Err()
	if t.RateLimiter != nil {
		err = t.RateLimiter.Wait(t.caller)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return nil
}
