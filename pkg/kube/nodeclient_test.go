package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func slimClientOf(t *testing.T, qps float32, serve http.HandlerFunc) corev1client.NodeInterface {
	t.Helper()
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	client, err := NewNodeClient(&rest.Config{Host: server.URL, QPS: qps, Burst: 1})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestStoppingSeesASentPatchThroughAndSendsNoOther(t *testing.T) {
	for _, qps := range []float32{-1, 0.001} {
		ctx, stop := context.WithCancel(t.Context())
		var patches atomic.Int32
		client := slimClientOf(t, qps, func(w http.ResponseWriter, _ *http.Request) {
			patches.Add(1)
			stop()
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"Node","metadata":{"resourceVersion":"7"}}`)
		})
		patch := func() (*corev1.Node, error) {
			return client.Patch(ctx, "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		}
		if reply, err := patch(); err != nil || reply.ResourceVersion != "7" {
			t.Errorf("at %v a second, the sent patch got %v, %v", qps, reply, err)
		}
		if _, err := patch(); !errors.Is(err, ErrNotSent) || patches.Load() != 1 {
			t.Errorf("at %v a second, the next got %v, and %d arrived", qps, err, patches.Load())
		}
		stop()
	}
}

func TestStoppingEndsTheRepeatsOfAThrottledPatch(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var patches atomic.Int32
	client := slimClientOf(t, -1, func(w http.ResponseWriter, _ *http.Request) {
		if patches.Add(1) == 2 {
			stop()
		}
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	if _, err := client.Patch(ctx, "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{}); !errors.Is(err, ErrNotSent) || patches.Load() != 2 {
		t.Errorf("got %v after %d patches", err, patches.Load())
	}
}

func TestWorkersAreAtMostASecondsWorthOfTheRateLimit(t *testing.T) {
	for qps, want := range map[float32]int{-1: 64, 0.1: 1, 5: 5, 300: 64} {
		if got := (&Nodes{client: slimClientOf(t, qps, nil)}).Workers(64); got != want {
			t.Errorf("at %v a second there are %d workers, want %d", qps, got, want)
		}
	}
}
