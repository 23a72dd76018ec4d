package gateway

import (
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// logBufferSize is how much of the log may wait in memory.
	logBufferSize = 1 << 20
	// logChunkSize is that of a pipe, so that a slow reader shows some progress.
	logChunkSize = 64 << 10
	// logPatience is how long a write may hang before the log counts as unread.
	logPatience = time.Second
)

// LogWriter keeps a log that nobody reads from stopping the gateway. While the log is read, it loses no line:
// a burst waits for room. Once a write has hung for logPatience, it drops the lines that do not fit, and counts them.
type LogWriter struct {
	out io.Writer

	mu sync.Mutex
	// changed is signalled when lines are added, when a chunk has been written, and when the patience may have run out.
	changed *sync.Cond
	waiting []byte
	// writingSince is zero while no write is under way.
	writingSince time.Time
}

// NewLogWriter returns a writer that takes one line with each Write.
func NewLogWriter(out io.Writer) *LogWriter {
	registerMetrics()
	w := &LogWriter{out: out}
	w.changed = sync.NewCond(&w.mu)
	go w.run()
	return w
}

func (w *LogWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.awaitReader(func() bool { return len(w.waiting) < logBufferSize }) {
		droppedLogLines.Inc()
		return len(line), nil
	}
	w.waiting = append(w.waiting, line...)
	w.changed.Broadcast()
	return len(line), nil
}

// Flush waits until all is written, unless the log is not read.
func (w *LogWriter) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaitReader(func() bool { return len(w.waiting) == 0 && w.writingSince.IsZero() })
}

// awaitReader returns false if the reader stops before the condition holds. It needs w.mu.
func (w *LogWriter) awaitReader(condition func() bool) bool {
	for !condition() {
		if !w.writingSince.IsZero() && time.Since(w.writingSince) >= logPatience {
			return false
		}
		timer := time.AfterFunc(logPatience, w.changed.Broadcast)
		w.changed.Wait()
		timer.Stop()
	}
	return true
}

func (w *LogWriter) run() {
	var batch []byte
	w.mu.Lock()
	for {
		for len(w.waiting) == 0 {
			w.changed.Wait()
		}
		batch, w.waiting = w.waiting, batch[:0]
		for chunk := range slices.Chunk(batch, logChunkSize) {
			w.writingSince = time.Now()
			w.mu.Unlock()
			_, _ = w.out.Write(chunk)
			w.mu.Lock()
		}
		w.writingSince = time.Time{}
		w.changed.Broadcast()
	}
}
