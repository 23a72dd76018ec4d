package harness

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Proxy stands between the replicas and the API server.
type Proxy struct {
	// Kubeconfig takes an administrator through the proxy. In virtual time there is none.
	Kubeconfig string

	forward http.Handler

	mu        sync.Mutex
	reads     map[string][]url.Values
	intercept func(w http.ResponseWriter, r *http.Request, forward http.Handler)
}

// ThroughProxy sends the requests of the replicas that start from now on through a proxy.
func (f *Fixture) ThroughProxy() *Proxy {
	f.TB.Helper()
	if f.virtual != nil {
		f.proxy = &Proxy{forward: f.virtual.API, reads: map[string][]url.Values{}}
		return f.proxy
	}
	target, err := url.Parse(f.Config.Host)
	f.Must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(f.Config))
	f.Must(err)

	proxy := &Proxy{forward: forward, reads: map[string][]url.Values{}}
	server := httptest.NewUnstartedServer(proxy)
	server.EnableHTTP2, server.Config.ErrorLog = true, forward.ErrorLog
	server.StartTLS()
	f.TB.Cleanup(func() { _ = server.Config.Close() })

	divert := func(path string) string {
		config, err := clientcmd.LoadFromFile(path)
		f.Must(err)
		for _, cluster := range config.Clusters {
			cluster.Server, cluster.CertificateAuthorityData = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		}
		path = filepath.Join(f.TB.TempDir(), "kubeconfig")
		f.Must(clientcmd.WriteToFile(*config, path))
		return path
	}
	replicas, err := f.ServiceAccountKubeconfig(f.TB.Context(), "mooring")
	f.Must(err)
	f.Env = append(f.Env, "KUBECONFIG="+divert(replicas))
	proxy.Kubeconfig = divert(f.Kubeconfig)
	return proxy
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The API server may refuse a request before its body has come. The sender would then
	// keep the body back, and ReverseProxy would wait for it and never end the reply.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	p.mu.Lock()
	intercept := p.intercept
	if r.Method == http.MethodGet {
		p.reads[r.URL.Path] = append(p.reads[r.URL.Path], r.URL.Query())
	}
	p.mu.Unlock()
	if intercept == nil {
		p.forward.ServeHTTP(w, r)
	} else {
		intercept(w, r, p.forward)
	}
}

// Intercept hands every request to handle from now on; nil ends that.
func (p *Proxy) Intercept(handle func(w http.ResponseWriter, r *http.Request, forward http.Handler)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = handle
}

// Reads returns the query of each GET of a path so far.
func (p *Proxy) Reads(path string) []url.Values {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reads[path]
}

// AfterWrite calls step between the application of each write and its reply.
// Events and pools' counts are left out: no decision depends on them.
func (p *Proxy) AfterWrite(step func()) {
	p.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "/events") || strings.Contains(r.URL.Path, "/addresspools/") {
			forward.ServeHTTP(w, r)
			return
		}
		reply := Deliver(r, forward)
		if reply.Code < http.StatusMultipleChoices {
			step()
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
}

// Deliver sends a request on, even if its sender has gone, and returns the reply.
func Deliver(r *http.Request, forward http.Handler) *httptest.ResponseRecorder {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	reply := httptest.NewRecorder()
	forward.ServeHTTP(reply, r.WithContext(ctx))
	return reply
}

// Grant applies a file of RBAC objects. They stay on a borrowed control plane.
func (f *Fixture) Grant(path string) {
	f.TB.Helper()
	content, err := os.ReadFile(path)
	f.Must(err)
	f.Must(f.Apply(f.TB.Context(), content))
}
