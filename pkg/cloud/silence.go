package cloud

import (
	"errors"
	"sync"
	"time"
)

// silence is how long calls have gone without a useful answer.
type silence struct {
	mu sync.Mutex
	// since is when the first call after the last such answer was sent.
	since time.Time
}

func (s *silence) noteSent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.IsZero() {
		s.since = time.Now()
	}
}

func (s *silence) noteOutcome(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if Answered(err) {
		s.since = time.Time{}
	}
}

// Answered reports whether a call that ended with err shows that the cloud can be reached.
// A denial does not: it is also the error of a replica that cannot fetch its credentials.
func Answered(err error) bool {
	return !OutcomeUnknown(err) && !errors.Is(err, ErrDenied) && !errors.Is(err, ErrNotSent)
}

// SilentFor returns how long ago the first call was sent after which none has been Answered, or zero.
func (c *Caller) SilentFor() time.Duration {
	c.silence.mu.Lock()
	defer c.silence.mu.Unlock()
	if c.silence.since.IsZero() {
		return 0
	}
	return time.Since(c.silence.since)
}
