package cycle

import (
	"fmt"
	"time"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

type outcome int

const (
	// outcomeDone: nothing was in the way.
	outcomeDone outcome = iota
	// outcomeNotYet: the step is waiting for something, and runs again in the next sync.
	outcomeNotYet
	// outcomeFailed: waiting will not help, so the request is rolled back.
	outcomeFailed
)

// result is what a step, or a part of one, reports.
//
// A step returns an error as well only if a call to the cloud or the API server failed.
// Its result is then ignored, and the step is retried like one that is waiting.
type result struct {
	outcome outcome
	// next is the step to record after outcomeDone. If it is empty, the node stays at its step.
	next v1.Step
	// reason explains the other outcomes in the request's message.
	reason string
}

func done() result { return result{outcome: outcomeDone} }

func goTo(next v1.Step) result { return result{outcome: outcomeDone, next: next} }

func notYet(reason string) result { return result{outcome: outcomeNotYet, reason: reason} }

func failed(reason string) result { return result{outcome: outcomeFailed, reason: reason} }

func (r result) isDone() bool { return r.outcome == outcomeDone }

func (r result) isFailed() bool { return r.outcome == outcomeFailed }

// retryOnError turns a failed call into a reason to wait.
func retryOnError(r result, err error) result {
	if err != nil {
		return notYet(err.Error())
	}
	return r
}

// withTimeout turns "not yet" into a failure once more than limit has passed since start.
func (r result) withTimeout(limit time.Duration, start time.Time) result {
	if r.outcome == outcomeNotYet && time.Since(start) > limit {
		return failed(fmt.Sprintf("gave up after %s: %s", limit, r.reason))
	}
	return r
}
