package kube

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"
)

// Gate sits under each of the manager's clients of the API server. It stops writes that the
// fence refuses, gives up on lost answers, and notes when the server last failed to answer.
type Gate struct {
	lastOutage atomic.Pointer[time.Time]
	failing    atomic.Bool
}

// LastOutage is when the API server last failed to answer, or first answered again; zero if it never failed.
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
	response, err := sendWithDeadline(t.next, request)
	if errors.Is(request.Context().Err(), context.Canceled) {
		return response, err
	}
	if failing := err != nil || response.StatusCode > http.StatusInternalServerError; t.gate.failing.Swap(failing) || failing {
		t.gate.lastOutage.Store(new(time.Now()))
	}
	if err != nil {
		return nil, err
	}
	limitPause(response.Header)
	if request.Method != http.MethodGet && response.StatusCode >= http.StatusInternalServerError {
		// client-go would send the write again, and the refusal of that repeat would hide that the first had landed.
		response.Header.Del("Retry-After")
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *gated) WrappedRoundTripper() http.RoundTripper { return t.next }
