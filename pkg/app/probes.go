package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"path"
	"strings"
	"time"

	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
)

// check is one named part of a probe.
type check struct {
	name string
	run  func() error
}

// probes returns the handler of the probes and the metrics. No check calls the cloud, since a restart would not end an outage there.
func (m *manager) probes() http.Handler {
	var live, ready []check
	for _, entry := range m.env.Caches.Entries() {
		ready = append(ready, check{"cache " + path.Join(entry.Namespace, entry.Resource), entry.Check})
	}
	if m.elector != nil {
		live = append(live, check{"leader-election", m.elector.Healthy})
		ready = append(ready, check{"lease-access", m.elector.Permitted})
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(live))
	if path := m.options.Takeover.LivenessPath; path != "" {
		mux.Handle("GET "+path, probe(live))
	}
	mux.Handle("GET /readyz", probe(ready))
	mux.Handle("GET /metrics", legacyregistry.Handler())
	if m.options.Profiling.On {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	return mux
}

// serve starts a server that runs until ctx ends.
func serve(ctx context.Context, address string, handler http.Handler) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	logger := klog.FromContext(ctx)
	logger.Info("Serving probes and metrics", "address", listener.Addr().String())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error(err, "The probe server stopped")
		}
	}()
	return nil
}

// probe answers as the API server's own probes do, but with the reasons.
func probe(checks []check) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var report strings.Builder
		failed := false
		for _, c := range checks {
			if err := c.run(); err != nil {
				failed = true
				fmt.Fprintf(&report, "[-]%s failed: %v\n", c.name, err)
			} else {
				fmt.Fprintf(&report, "[+]%s ok\n", c.name)
			}
		}
		switch {
		case failed:
			http.Error(w, strings.TrimSpace(report.String()), http.StatusServiceUnavailable)
		case r.URL.Query().Has("verbose"):
			fmt.Fprint(w, report.String(), "ok")
		default:
			fmt.Fprint(w, "ok")
		}
	}
}
