package gateway

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// relay copies both ways until both have ended. early goes to the server first. The caller closes the connections.
func relay(client *net.TCPConn, server *upstream, early []byte) {
	if len(early) > 0 {
		_, _ = server.Write(early)
	}
	var directions sync.WaitGroup
	var open atomic.Int32
	open.Store(2)
	forward := func(to, from *net.TCPConn, count func(int)) {
		err := copyUntilEOF(to, from, count)
		if err != nil {
			// A reset passes on as one, so that the other side does not take what it has for all.
			_ = to.SetLinger(0)
		} else {
			_ = to.CloseWrite()
		}
		if isLast := open.Add(-1) == 0; err == nil && !isLast {
			awaitDeath(from)
		}
		interrupt(to, from)
	}
	directions.Go(func() { forward(client, server.tcp, server.countReceived) })
	forward(server.tcp, client, server.countSent)
	directions.Wait()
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
			return err
		}
		count(written)
		// With MSG_TRUNC, Linux discards the bytes without copying them again.
		if _, _, err := syscall.Recvfrom(source, buffer[:written], syscall.MSG_TRUNC); err != nil {
			return err
		}
	}
}
