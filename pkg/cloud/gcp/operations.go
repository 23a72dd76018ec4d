package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/api/compute/v1"

	"mooring.dev/mooring/pkg/cloud"
)

const (
	// longestOperation is when Mooring stops following one, and goes by the instance instead.
	longestOperation = 10 * time.Minute
	// The wait call may return at once, so there is a pause between two, which doubles.
	minWaitPause, maxWaitPause = 20 * time.Millisecond, 5 * time.Second
)

// requestID makes Compute Engine treat a repeat of one step of a change as the same request.
func requestID(change cloud.Change, step, subject string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(strings.Join([]string{change.Token, string(change.Instance.ID), step, subject}, " "))).String()
}

func (e *externalAddresses) followInZone(ctx context.Context, action cloud.Action, v vm, operation *compute.Operation) error {
	return e.follow(ctx, action, operation, waitForOperation, func(ctx context.Context) (*compute.Operation, error) {
		return e.compute.waitForOperation(ctx, v, operation.Name)
	})
}

// follow returns an operation's real outcome. It repeats the reading, never the change.
func (e *externalAddresses) follow(ctx context.Context, action cloud.Action, operation *compute.Operation,
	waitAction cloud.Action, wait func(context.Context) (*compute.Operation, error),
) error {
	ctx, cancel := context.WithTimeout(ctx, longestOperation)
	defer cancel()
	for pause := time.Duration(0); operation.Status != "DONE"; pause = min(max(2*pause, minWaitPause), maxWaitPause) {
		select {
		case <-ctx.Done():
			return unconfirmed(fmt.Errorf("operation %s: %w", operation.Name, ctx.Err()))
		case <-time.After(pause):
		}
		next, err := call(ctx, e.session, waitAction, nil, wait)
		switch {
		case err == nil:
			operation = next
		case errors.Is(err, cloud.ErrDenied), errors.Is(err, cloud.ErrRefused):
			return unconfirmed(err)
		}
	}
	if operation.Error == nil || len(operation.Error.Errors) == 0 {
		return nil
	}
	first, meaning := operation.Error.Errors[0], cloud.ErrRefused
	switch status := operation.HttpErrorStatusCode; {
	case status == http.StatusTooManyRequests, first.Code == "RATE_LIMIT_EXCEEDED", first.Code == "RESOURCE_OPERATION_RATE_EXCEEDED":
		meaning = cloud.ErrThrottled
	case first.Code == "QUOTA_EXCEEDED":
		meaning = errOverQuota
	case status == http.StatusForbidden:
		meaning = cloud.ErrDenied
	case status >= http.StatusInternalServerError:
		meaning = cloud.ErrFailed
	}
	return fmt.Errorf("%s: %w: %s: %s", action.Name, meaning, first.Code, first.Message)
}

// unconfirmed keeps only the text of an error from reading a change's outcome,
// since its kind would say that the change itself was not made.
func unconfirmed(err error) error {
	return errors.New("the change is unconfirmed: " + err.Error())
}
