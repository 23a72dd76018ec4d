package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

// drainTime is how long the last words of a peer that has reset its connection may take to reach the other peer.
const drainTime = 5 * time.Second

// peer is one end of a tunnel.
type peer struct {
	*net.TCPConn
	// count is told of the bytes that come from this peer.
	count func(int)
	// broken is true once a read from this peer, or a write to it, has failed.
	broken atomic.Bool
}

// relay copies both ways until both have ended. early goes to the server first. The caller closes the connections.
func relay(clientConn *net.TCPConn, upstream *upstream, early []byte) {
	if len(early) > 0 {
		_, _ = upstream.Write(early)
	}
	client := &peer{TCPConn: clientConn, count: upstream.countSent}
	server := &peer{TCPConn: upstream.tcp, count: upstream.countReceived}
	var open atomic.Int32
	open.Store(2)
	var directions sync.WaitGroup
	directions.Go(func() { forward(client, server, &open) })
	forward(server, client, &open)
	directions.Wait()
}

// forward is one direction of a tunnel. open counts the directions that are still copying.
func forward(to, from *peer, open *atomic.Int32) {
	err := copyUntilEOF(to.TCPConn, from.TCPConn, from.count)
	isLast := open.Add(-1) == 0
	switch {
	case errors.Is(err, errSinkBroken):
		// That peer may have said why before it closed, as with a 413 during an upload. The other direction delivers that.
		to.broken.Store(true)
		if isLast {
			reset(from)
			break
		}
		_ = to.SetReadDeadline(time.Now().Add(drainTime))
		_ = from.SetWriteDeadline(time.Now().Add(drainTime))
		return
	case err != nil || from.broken.Load():
		// A failed write uses up the socket's error, so a read then sees a clean end.
		reset(to)
	default:
		_ = to.CloseWrite()
		if !isLast {
			awaitDeath(from.TCPConn)
		}
	}
	interrupt(to.TCPConn, from.TCPConn)
}

// reset has the close of a connection be a reset, so that the peer does not take what it has got for all.
// A reset discards what is unsent, so this first gives that a moment.
func reset(p *peer) {
	if raw, err := p.SyscallConn(); err == nil {
		_ = wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, lingerTime, true, func(context.Context) (done bool, _ error) {
			err := raw.Control(func(fd uintptr) {
				unsent, err := unix.IoctlGetInt(int(fd), unix.TIOCOUTQ)
				done = err != nil || unsent == 0
			})
			return done, err
		})
	}
	_ = p.SetLinger(0)
}

// interrupt ends every read and write of the connections. Close would wait for those.
func interrupt(connections ...*net.TCPConn) {
	for _, connection := range connections {
		_ = connection.SetDeadline(time.Unix(1, 0))
	}
}

// awaitDeath takes a peer that has finished sending, and returns once that peer no longer listens either, or at an interrupt.
// Both look the same at first. Only the answer to a keep-alive probe tells a peer that has closed from one that awaits its reply.
func awaitDeath(peer *net.TCPConn) {
	raw, err := peer.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		pending, err := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR)
		return err != nil || pending != 0
	})
}

const bufferSize = 128 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copyUntilEOF is io.Copy without a buffer for each connection. io.Copy itself would hold two pipes for each idle connection.
// Here the bytes stay in the sender's socket until the receiver's has room, so an idle or slow connection holds no buffer.
func copyUntilEOF(to, from *net.TCPConn, count func(int)) error {
	source, sourceErr := from.SyscallConn()
	sink, sinkErr := to.SyscallConn()
	if err := errors.Join(sourceErr, sinkErr); err != nil {
		return err
	}
	var failure error
	// Each callback returns false to wait until its socket is ready, and is then called again.
	err := source.Read(func(sourceFD uintptr) bool {
		waitErr := sink.Write(func(sinkFD uintptr) bool {
			failure = moveBytes(int(sinkFD), int(sourceFD), count)
			return !errors.Is(failure, errSinkFull)
		})
		if waitErr != nil {
			failure = waitErr
		}
		return !errors.Is(failure, errSourceEmpty)
	})
	if err == nil && !errors.Is(failure, io.EOF) {
		return failure
	}
	return err
}

var (
	errSourceEmpty = errors.New("there is nothing to read")
	errSinkBroken  = errors.New("the receiver has gone")
	errSinkFull    = errors.New("there is no room to write")
)

// moveBytes moves bytes between two sockets until that would block. It peeks, and takes out only what it could write.
func moveBytes(sink, source int, count func(int)) error {
	buffer, _ := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		size, _, err := syscall.Recvfrom(source, buffer[:], syscall.MSG_PEEK)
		switch {
		case errors.Is(err, syscall.EAGAIN):
			return errSourceEmpty
		case err != nil:
			return err
		case size == 0:
			return io.EOF
		}
		written, err := syscall.Write(sink, buffer[:size])
		switch {
		case errors.Is(err, syscall.EAGAIN):
			return errSinkFull
		case err != nil:
			return errSinkBroken
		}
		count(written)
		// With MSG_TRUNC, Linux discards the bytes without copying them again.
		if _, _, err := syscall.Recvfrom(source, buffer[:written], syscall.MSG_TRUNC); err != nil {
			return err
		}
	}
}
