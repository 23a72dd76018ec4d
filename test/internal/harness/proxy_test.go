package harness

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"
)

func serveHTTP2(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestProxyEndsARefusalThatOvertakesTheRequestsBody(t *testing.T) {
	backend := serveHTTP2(t, http.NotFoundHandler())
	target, err := url.Parse(backend.URL)
	Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.Transport = -1, backend.Client().Transport
	front := serveHTTP2(t, &Proxy{forward: forward})

	body, sender := io.Pipe()
	time.AfterFunc(300*time.Millisecond, func() { _ = sender.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, front.URL, body)
	Must(t, err)
	reply, err := front.Client().Do(request)
	Must(t, err)
	defer reply.Body.Close()
	if _, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusNotFound {
		t.Errorf("got %s, %v", reply.Status, err)
	}
}
