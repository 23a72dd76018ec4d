package gateway

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
)

func clientHello(tb testing.TB, name string) []byte {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name}).HandshakeContext(tb.Context()) }()
	hello := make([]byte, maxHelloSize)
	size, err := server.Read(hello)
	if err != nil {
		tb.Fatal(err)
	}
	return hello[:size]
}

// inRecords splits a ClientHello's one record into records of that size.
func inRecords(hello []byte, size int) (records []byte) {
	for part := range slices.Chunk(hello[5:], size) {
		records = slices.Concat(records, hello[:3], []byte{byte(len(part) >> 8), byte(len(part))}, part)
	}
	return records
}

// packets returns its text in pieces of random sizes.
type packets struct {
	*bytes.Reader
	random *rand.Rand
}

func (p packets) Read(buffer []byte) (int, error) {
	return p.Reader.Read(buffer[:1+p.random.IntN(min(len(buffer), 300))])
}

// passedOn returns the greeting, and all that the server would get.
func passedOn(sent []byte, seed uint64) (greeting, []byte, error) {
	client := packets{bytes.NewReader(sent), rand.New(rand.NewPCG(seed, 1))}
	g, err := readGreeting(client)
	rest, _ := io.ReadAll(client)
	return g, slices.Concat(g.early, rest), err
}

func TestAGreetingReadsTheSameHoweverItArrives(t *testing.T) {
	const request, payload = "POST /a HTTP/1.1\r\nHost: API.bank.example\r\nContent-Length: 2\r\n\r\nhi", "\x16 payload"
	hello := clientHello(t, "api.bank.example")
	for seed := range uint64(300) {
		records := string(inRecords(hello, 1+int(seed)*7))
		for _, test := range []struct {
			sent, wantPassed, destination string
			protocol                      protocol
		}{
			{records + payload, records + payload, "api.bank.example:443", byTLSName},
			{request + request, request + request, "api.bank.example:80", byHTTPRequest},
			{"CONNECT api.bank.example:22 HTTP/1.1\r\n\r\n" + payload, payload, "api.bank.example:22", byCONNECT},
		} {
			g, passed, err := passedOn([]byte(test.sent), seed)
			if err != nil || g.protocol != test.protocol || g.destination.String() != test.destination || string(passed) != test.wantPassed {
				t.Fatalf("seed %d: %.40q gave %v for %s, and passed on %.40q: %v", seed, test.sent, g.protocol, g.destination, passed, err)
			}
		}
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add(clientHello(f, "api.bank.example"))
	f.Add([]byte("CONNECT a.example:22 HTTP/1.1\r\n\r\nhello"))
	f.Add([]byte("GET http://a.example/ HTTP/1.1\r\nHost: b.example\r\n\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		first, passed, err := passedOn(sent, 1)
		second, _, secondErr := passedOn(sent, 2)
		switch {
		case (err == nil) != (secondErr == nil) || (err == nil && first.destination != second.destination):
			t.Errorf("it was read as %s and as %s: %v, %v", first.destination, second.destination, err, secondErr)
		case err != nil:
		case first.destination.Port == 0:
			t.Error("it has no destination")
		case !bytes.HasSuffix(sent, passed) || (first.protocol != byCONNECT && len(passed) != len(sent)):
			t.Errorf("%q was passed on", passed)
		}
	})
}
