package kube

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"
)

// Gate sits under every client of the API server. It stops writes that the
// fence refuses, and notes when the server last failed to answer.
type Gate struct {
	lastOutage atomic.Pointer[time.Time]
}

// LastOutage is when the API server last failed to answer; zero if it never has.
func (g *Gate) LastOutage() time.Time {
	if at := g.lastOutage.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// Wrap returns a wrapper for rest.Config.Wrap. The fence may be nil.
func (g *Gate) Wrap(fence func() error) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper { return &gated{gate: g, fence: fence, next: next} }
}

type gated struct {
	gate  *Gate
	fence func() error
	next  http.RoundTripper
}

func (t *gated) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && t.fence != nil {
		if err := t.fence(); err != nil {
			return nil, err
		}
	}
	response, err := t.next.RoundTrip(request)
	if (err != nil && !errors.Is(request.Context().Err(), context.Canceled)) || (err == nil && response.StatusCode > http.StatusInternalServerError) {
		t.gate.lastOutage.Store(new(time.Now()))
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *gated) WrappedRoundTripper() http.RoundTripper { return t.next }
