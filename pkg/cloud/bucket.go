package cloud

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Limit is a token bucket.
type Limit struct {
	QPS   float64
	Burst int
}

type urgentKey struct{}

// Urgently makes calls under the returned context go ahead of those that wait for the rate limit.
func Urgently(ctx context.Context) context.Context {
	return context.WithValue(ctx, urgentKey{}, true)
}

// bucket is a rate limiter with two classes of caller. Routine callers stand in
// line and never reserve a token ahead of time, so an urgent caller's
// reservation is for the very next one.
type bucket struct {
	limiter *rate.Limiter
	line    chan struct{}
	waiting atomic.Int32
}

func newBucket(limit Limit) *bucket {
	return &bucket{limiter: rate.NewLimiter(rate.Limit(limit.QPS), limit.Burst), line: make(chan struct{}, 1)}
}

func (b *bucket) wait(ctx context.Context) error {
	if ctx.Value(urgentKey{}) != nil {
		return b.limiter.Wait(ctx)
	}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	select {
	case b.line <- struct{}{}:
		defer func() { <-b.line }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for !b.limiter.Allow() {
		seconds := (b.group() - b.limiter.Tokens()) / float64(b.limiter.Limit())
		select {
		case <-time.After(time.Duration(seconds * float64(time.Second))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ctx.Err()
}

// group is how many tokens to sleep for. A long line moves in groups of up to a
// second's worth: calls made together take less CPU than calls that each wake
// the process, the last in line is served no later, and an urgent caller mostly finds a token.
func (b *bucket) group() float64 {
	return float64(max(1, min(int(b.waiting.Load())/8, int(b.limiter.Limit()), b.limiter.Burst()/2)))
}
