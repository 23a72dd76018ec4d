package gateway

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"k8s.io/component-base/metrics"
)

// relay copies both ways until both have ended, and closes them. early goes to the server first.
func relay(client, server *net.TCPConn, early []byte) {
	defer client.Close()
	defer server.Close()
	openConnections.Inc()
	defer openConnections.Dec()
	if len(early) > 0 {
		size, _ := server.Write(early)
		relayedBytes.WithLabelValues("sent").Add(float64(size))
	}
	var back sync.WaitGroup
	back.Go(func() { pass(client, server, relayedBytes.WithLabelValues("received")) })
	pass(server, client, relayedBytes.WithLabelValues("sent"))
	back.Wait()
}

const idleBuffer, busyBuffer, busyTime = 1 << 10, 128 << 10, 20 * time.Millisecond

var busyBuffers = sync.Pool{New: func() any { return new([busyBuffer]byte) }}

// pass is io.Copy with a large buffer only while there is much to read. io.Copy itself would hold two
// pipes for each idle connection, and the kernel gives a user who has some dozens only tiny ones.
func pass(to, from *net.TCPConn, count metrics.CounterMetric) {
	var small [idleBuffer]byte
	size, err := 0, error(nil)
	step := func(buffer []byte) {
		if size, err = from.Read(buffer); size > 0 {
			_, err = to.Write(buffer[:size])
			count.Add(float64(size))
		}
	}
	for err == nil {
		if step(small[:]); err == nil && size == idleBuffer {
			large, _ := busyBuffers.Get().(*[busyBuffer]byte)
			// The burst may have ended just there, and the buffer must not wait for the next.
			_ = from.SetReadDeadline(time.Now().Add(busyTime))
			for err == nil && size >= idleBuffer {
				step(large[:])
			}
			busyBuffers.Put(large)
			if _ = from.SetReadDeadline(time.Time{}); errors.Is(err, os.ErrDeadlineExceeded) {
				err = nil
			}
		}
	}
	if errors.Is(err, io.EOF) {
		_ = to.CloseWrite()
		return
	}
	// A reset passes on as one, so that the other side does not take what it has for all.
	_, _, _ = to.SetLinger(0), to.Close(), from.Close()
}
