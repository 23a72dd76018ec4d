package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// silence is a server that never ends an answer. It may begin one.
type silence struct{ sendsHeaders bool }

func (s silence) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if !s.sendsHeaders {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	body, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: body}, nil
}

// busy is a server that asks for a pause of so many seconds, and then answers.
type busy struct {
	seconds string
	asked   bool
}

func (b *busy) RoundTrip(*http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(strings.NewReader("{}"))}
	if !b.asked {
		b.asked, response.StatusCode = true, http.StatusTooManyRequests
		response.Header.Set("Retry-After", b.seconds)
	}
	return response, nil
}

func gatedNodes(t *testing.T, gate *Gate, server http.RoundTripper) corev1client.NodeInterface {
	t.Helper()
	client, err := NewNodeClient(&rest.Config{Host: "http://127.0.0.1", Transport: server, WrapTransport: gate.Wrap(nil)})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestALostAnswerIsGivenUpAfterAMinute(t *testing.T) {
	for name, send := range map[string]func(context.Context, corev1client.NodeInterface) (runtime.Object, error){
		"get": func(ctx context.Context, nodes corev1client.NodeInterface) (runtime.Object, error) {
			return nodes.Get(ctx, "a", metav1.GetOptions{})
		},
		"list": func(ctx context.Context, nodes corev1client.NodeInterface) (runtime.Object, error) {
			return nodes.List(ctx, metav1.ListOptions{})
		},
		"create": func(ctx context.Context, nodes corev1client.NodeInterface) (runtime.Object, error) {
			return nodes.Create(ctx, &corev1.Node{}, metav1.CreateOptions{})
		},
		"patch": func(ctx context.Context, nodes corev1client.NodeInterface) (runtime.Object, error) {
			return nodes.Patch(ctx, "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		},
	} {
		for _, server := range []silence{{sendsHeaders: false}, {sendsHeaders: true}} {
			synctest.Test(t, func(t *testing.T) {
				gate, start := &Gate{}, time.Now()
				_, err := send(t.Context(), gatedNodes(t, gate, server))
				if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrNotSent) || time.Since(start) != time.Minute {
					t.Errorf("%s, %+v: got %v after %v", name, server, err, time.Since(start))
				}
				if !server.sendsHeaders && !gate.LastOutage().Equal(time.Now()) {
					t.Errorf("%s: the last outage was at %v", name, gate.LastOutage())
				}
			})
		}
	}
}

func TestAWatchIsGivenUpAMinuteAfterItShouldHaveEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		nodes, start := gatedNodes(t, &Gate{}, silence{sendsHeaders: true}), time.Now()
		for _, c := range []struct {
			seconds *int64
			endsAt  time.Duration
		}{{new(int64(300)), 6 * time.Minute}, {nil, time.Hour}} {
			watcher, err := nodes.Watch(ctx, metav1.ListOptions{TimeoutSeconds: c.seconds})
			if err != nil {
				t.Fatal(err)
			}
			// With no error event, an informer goes on from where it was and lists nothing.
			if event, open := <-watcher.ResultChan(); open || time.Since(start) != c.endsAt {
				t.Errorf("got %+v after %v, want the end after %v", event, time.Since(start), c.endsAt)
			}
		}
	})
}

func TestAPauseThatTheServerAsksForLastsAMinuteAtMost(t *testing.T) {
	for seconds, want := range map[string]time.Duration{"32": 32 * time.Second, "3600": time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := gatedNodes(t, &Gate{}, &busy{seconds: seconds}).Patch(t.Context(), "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
			if err != nil || time.Since(start) != want {
				t.Errorf("Retry-After %s: got %v after %v, want success after %v", seconds, err, time.Since(start), want)
			}
		})
	}
}
