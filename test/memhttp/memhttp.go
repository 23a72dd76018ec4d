// Package memhttp carries HTTP requests to a handler without a socket, so that they work in virtual time.
package memhttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
)

// RoundTripFunc makes a function an http.RoundTripper.
type RoundTripFunc func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (f RoundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

var errReset = errors.New("connection reset")

// Transport sends each request to the handler. As on a network, the handler goes on when its
// client has given up, and a panic with http.ErrAbortHandler breaks the connection.
func Transport(handler http.Handler) http.RoundTripper {
	return RoundTripFunc(func(request *http.Request) (*http.Response, error) {
		ctx := request.Context()
		received, err := receive(request)
		if err != nil {
			return nil, err
		}
		w := &writer{header: http.Header{}, status: http.StatusOK, body: make(chan io.ReadCloser, 1), ctx: ctx}
		go w.serve(handler, received)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case body := <-w.body:
			if body == nil {
				return nil, errReset
			}
			return &http.Response{StatusCode: w.status, Header: w.header, Body: body, ContentLength: -1, Request: request}, nil
		}
	})
}

// receive returns the server's copy of a request.
func receive(request *http.Request) (*http.Request, error) {
	var body []byte
	var err error
	if request.Body != nil {
		body, err = io.ReadAll(request.Body)
		request.Body.Close()
	}
	received := request.Clone(request.Context())
	received.Body = io.NopCloser(bytes.NewReader(body))
	return received, errors.Join(err, request.Context().Err())
}

// writer buffers a reply until the handler ends or flushes. After a flush it streams.
type writer struct {
	ctx    context.Context
	header http.Header
	status int
	buffer bytes.Buffer
	stream *io.PipeWriter
	// body delivers the reply's body, or nil for a broken connection.
	body chan io.ReadCloser
}

func (w *writer) Header() http.Header    { return w.header }
func (w *writer) WriteHeader(status int) { w.status = status }

func (w *writer) Write(data []byte) (int, error) { return w.buffer.Write(data) }

func (w *writer) Flush() {
	if w.stream == nil {
		reader, stream := io.Pipe()
		context.AfterFunc(w.ctx, func() { stream.CloseWithError(w.ctx.Err()) })
		w.stream = stream
		w.body <- reader
	}
	// If the client has gone, the handler learns it from its context.
	_, _ = w.buffer.WriteTo(w.stream)
}

func (w *writer) serve(handler http.Handler, request *http.Request) {
	defer func() {
		failure := recover()
		if err, _ := failure.(error); failure != nil && !errors.Is(err, http.ErrAbortHandler) {
			panic(failure)
		}
		switch {
		case w.stream != nil:
			w.stream.Close()
		case failure != nil:
			w.body <- nil
		default:
			w.body <- io.NopCloser(&w.buffer)
		}
	}()
	handler.ServeHTTP(w, request)
}
