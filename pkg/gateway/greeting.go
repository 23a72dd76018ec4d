package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"mooring.dev/mooring/pkg/gateway/rules"
)

// protocol is how a client says where it wants to go.
type protocol int

const (
	// byPort is a client on a listen port, which says nothing.
	byPort protocol = iota
	byCONNECT
	byTLSName
	// byHTTPRequest is plain HTTP, in which each request names its own destination.
	byHTTPRequest
)

const (
	// maxRequestSize bounds the head of a first request, and maxHelloSize a ClientHello with its records' headers.
	maxRequestSize, maxHelloSize = 32 << 10, 32 << 10
	// handshakeRecord is the first byte of TLS. No HTTP request begins with it.
	handshakeRecord = 0x16
	tlsPort         = 443
)

// greeting is what a client on the proxy's port has sent first.
type greeting struct {
	protocol    protocol
	destination rules.Destination
	// early is what has been read and is still to be passed on.
	early []byte
}

// readGreeting tells the three protocols apart by how they begin. With an error, it still returns the protocol in which to refuse.
func readGreeting(client io.Reader) (greeting, error) {
	var seen bytes.Buffer
	reader := bufio.NewReaderSize(io.TeeReader(io.LimitReader(client, max(maxRequestSize, maxHelloSize)), &seen), 2<<10)
	if first, _ := reader.Peek(1); len(first) == 1 && first[0] == handshakeRecord {
		name, err := readServerName(reader)
		return greeting{protocol: byTLSName, destination: rules.NewDestination(name, tlsPort), early: seen.Bytes()}, err
	}

	request, err := http.ReadRequest(reader)
	if err != nil {
		return greeting{protocol: byHTTPRequest},
			fmt.Errorf("a request must be HTTP or TLS, of at most 32 KiB, and arrive within %s: %.200q", greetingTimeout, err.Error())
	}
	if request.Method != http.MethodConnect {
		destination, err := destinationOf(request)
		return greeting{protocol: byHTTPRequest, destination: destination, early: seen.Bytes()}, err
	}
	destination, err := rules.ParseDestination(request.RequestURI)
	return greeting{protocol: byCONNECT, destination: destination, early: seen.Bytes()[seen.Len()-reader.Buffered():]}, err
}

// errDoesNotTunnel is for a client that has sent its https URL, and so perhaps its secrets, in clear text.
var errDoesNotTunnel = errors.New("this client does not tunnel: it sent an https URL to the proxy in place of CONNECT; " +
	"upgrade it, or remove its proxy setting and have the partner's name resolve to the gateway")

// destinationOf is for a plain request, to a proxy or to what the client takes for the server.
func destinationOf(request *http.Request) (rules.Destination, error) {
	host := url.URL{Host: request.Host}
	switch scheme := request.URL.Scheme; {
	case scheme == "https":
		destination, _ := rules.ParseDestination(net.JoinHostPort(host.Hostname(), cmp.Or(host.Port(), "443")))
		return destination, errDoesNotTunnel
	case scheme != "" && scheme != "http", request.Method == http.MethodConnect:
		return rules.Destination{}, errors.New("the gateway passes on only http URLs, and takes CONNECT only as a connection's first request")
	case request.Host == "":
		return rules.Destination{}, errors.New("the request has no Host header")
	default:
		return rules.ParseDestination(net.JoinHostPort(host.Hostname(), cmp.Or(host.Port(), "80")))
	}
}

var errHelloRead = errors.New("the ClientHello has been read")

// readServerName lets crypto/tls read the ClientHello, and ends the handshake there.
func readServerName(client io.Reader) (name string, err error) {
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name = hello.ServerName
		return nil, errHelloRead
	}}
	switch err := tls.Server(readOnlyConn{reader: client}, config).Handshake(); { //nolint:noctx // The client's deadline bounds it.
	case !errors.Is(err, errHelloRead):
		return "", fmt.Errorf("the ClientHello cannot be read: %w", err)
	case name == "":
		return "", errors.New("the ClientHello names no server")
	default:
		return name, nil
	}
}

// readOnlyConn keeps crypto/tls from answering the client. A handshake that ends at the ClientHello uses no other method.
type readOnlyConn struct {
	net.Conn
	reader io.Reader
}

func (c readOnlyConn) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }
func (readOnlyConn) Write([]byte) (int, error)         { return 0, io.ErrClosedPipe }
