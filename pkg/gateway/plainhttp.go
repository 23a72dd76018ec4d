package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"mooring.dev/mooring/pkg/gateway/rules"
)

const (
	// httpIdleTimeout is how long a connection may wait for its next request.
	httpIdleTimeout = 90 * time.Second
	// replyPatience is how long a request goes on after its client has finished sending, or has gone.
	replyPatience = time.Minute
)

// noLog is for net/http's own messages. The audit log has what matters of them.
var noLog = log.New(io.Discard, "", 0)

// serveHTTP passes on the plain requests of one connection. Each client's connection has
// upstream connections of its own, so that each of those belongs to one pod and one rule.
func (g *Gateway) serveHTTP(ctx context.Context, c *connection) {
	transport := &http.Transport{
		DisableCompression: true, MaxIdleConns: 1, IdleConnTimeout: httpIdleTimeout, ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: 4 * maxRequestSize,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			destination, err := rules.ParseDestination(address)
			if err != nil {
				return nil, err
			}
			server, refused := g.open(ctx, c, destination)
			if refused != nil {
				return nil, refused
			}
			return server, nil
		},
	}
	defer transport.CloseIdleConnections()
	proxy := &httputil.ReverseProxy{
		Transport: transport, Rewrite: keepAsSent, BufferPool: bodyBuffers{}, ErrorLog: noLog,
		ErrorHandler: func(w http.ResponseWriter, request *http.Request, err error) {
			refused, isRefusal := errors.AsType[*refusal](err)
			if !isRefusal {
				refused = refuse(http.StatusBadGateway, "NoResponse", err.Error())
			}
			g.refuseRequest(c, w, request, refused)
		},
	}
	server := &http.Server{
		ReadHeaderTimeout: greetingTimeout, IdleTimeout: httpIdleTimeout, MaxHeaderBytes: maxRequestSize, ErrorLog: noLog,
		DisableGeneralOptionsHandler: true, BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if _, err := destinationOf(request); err != nil {
				g.refuseRequest(c, w, request, badRequest(err))
				return
			}
			// Otherwise net/http would add these to a response that lacks them.
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			// A partner may answer before an upload has ended.
			_ = http.NewResponseController(w).EnableFullDuplex()
			// net/http cancels a request whose client has finished sending, though that client may await its reply.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			stop := context.AfterFunc(request.Context(), func() { time.AfterFunc(replyPatience, cancel) })
			defer stop()

			// The proxy panics if a response breaks off. A reset then keeps the client from taking a part for the whole.
			complete := false
			defer func() {
				if !complete {
					_ = c.tcp.SetLinger(0)
				}
			}()
			proxy.ServeHTTP(w, request.WithContext(ctx))
			complete = true
		}),
	}
	defer context.AfterFunc(g.closing, func() { server.SetKeepAlivesEnabled(false) })()
	_ = server.Serve(newSingleListener(c))
}

// keepAsSent undoes what a reverse proxy does for a server of its own. The partner gets the request that the client made.
func keepAsSent(request *httputil.ProxyRequest) {
	in, out := request.In, request.Out
	destination, _ := destinationOf(in)
	out.URL.Scheme = "http"
	out.URL.Host = destination.String()
	out.URL.RawQuery = in.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, sent := in.Header[name]; sent {
			out.Header[name] = values
		}
	}
}

// refuseRequest takes the connection over, because net/http would not put the reason into the status line.
func (g *Gateway) refuseRequest(c *connection, w http.ResponseWriter, request *http.Request, r *refusal) {
	taken, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer taken.Close()
	destination, _ := destinationOf(request)
	g.turnAway(c, destination, r)
}

const bodyBufferSize = 32 << 10

var bodyBufferPool = sync.Pool{New: func() any { return new([bodyBufferSize]byte) }}

// bodyBuffers saves the proxy an allocation for each response.
type bodyBuffers struct{}

func (bodyBuffers) Get() []byte {
	buffer, _ := bodyBufferPool.Get().(*[bodyBufferSize]byte)
	return buffer[:]
}

func (bodyBuffers) Put(buffer []byte) { bodyBufferPool.Put((*[bodyBufferSize]byte)(buffer)) }

// singleListener gives an http.Server one connection, from its first byte, and ends when that connection is closed.
type singleListener struct {
	pending chan net.Conn
	address net.Addr
}

func newSingleListener(c *connection) *singleListener {
	l := &singleListener{pending: make(chan net.Conn, 1), address: c.tcp.LocalAddr()}
	l.pending <- &replayedConn{
		Conn: c.tcp, tcp: c.tcp, reader: io.MultiReader(bytes.NewReader(c.early), c.tcp),
		closed: sync.OnceFunc(func() { close(l.pending) }),
	}
	c.early = nil
	return l
}

func (l *singleListener) Accept() (net.Conn, error) {
	if connection, ok := <-l.pending; ok {
		return connection, nil
	}
	return nil, net.ErrClosed
}

func (*singleListener) Close() error     { return nil }
func (l *singleListener) Addr() net.Addr { return l.address }

type replayedConn struct {
	net.Conn
	tcp    *net.TCPConn
	reader io.Reader
	closed func()
}

func (c *replayedConn) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }

// CloseWrite passes a half-close on after an upgrade.
func (c *replayedConn) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *replayedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
