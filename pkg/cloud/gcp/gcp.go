// Package gcp implements the cloud interfaces with Google's Go client.
package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"cloud.google.com/go/compute/metadata"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"mooring.dev/mooring/pkg/cloud"
)

// Config says where to work. Empty fields follow Google's usual rules.
type Config struct {
	Project string
	// Region may also be a zone in it.
	Region string
	// Endpoint is a base URL in place of Google's.
	Endpoint string
}

// session is what the clients of all services share.
type session struct {
	project  string
	endpoint string
	identity *identity
	caller   *cloud.Caller
}

func newSession(ctx context.Context, config Config, caller *cloud.Caller) (*session, error) {
	s := &session{project: cmp.Or(config.Project, os.Getenv("GOOGLE_CLOUD_PROJECT")), endpoint: config.Endpoint, identity: &identity{base: caller.Transport}, caller: caller}
	found, _, err := s.identity.current()
	if err != nil {
		return nil, err
	}
	if s.project == "" {
		if s.project, err = found.ProjectID(ctx); s.project == "" {
			return nil, errors.Join(errors.New("no GCP project: set --gcp-project or GOOGLE_CLOUD_PROJECT"), err)
		}
	}
	return s, nil
}

// clientOptions are for the service whose URLs begin with path.
func (s *session) clientOptions(path string) []option.ClientOption {
	options := []option.ClientOption{option.WithHTTPClient(&http.Client{Transport: s.identity})}
	if s.endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimRight(s.endpoint, "/")+path))
	}
	return options
}

func findRegion(ctx context.Context, configured string) (string, error) {
	place := cmp.Or(configured, os.Getenv("CLOUDSDK_COMPUTE_REGION"))
	if place == "" && metadata.OnGCEWithContext(ctx) {
		// An error leaves it empty, and the flag is the remedy either way.
		place, _ = metadata.ZoneWithContext(ctx)
	}
	if place == "" {
		return "", errors.New("no GCP region: set --region or CLOUDSDK_COMPUTE_REGION")
	}
	return regionOf(place), nil
}

// regionOf turns the zone "europe-west1-b" into its region, and leaves a region as it is.
func regionOf(place string) string {
	parts := strings.SplitN(place, "-", 3)
	return strings.Join(parts[:min(len(parts), 2)], "-")
}

// call sends one request through the Caller.
func call[Out any](ctx context.Context, s *session, action cloud.Action, guard func(context.Context) error,
	send func(context.Context) (*Out, error),
) (out *Out, err error) {
	err = s.caller.Do(ctx, action, guard, func(ctx context.Context) error {
		// The client would report this like a lost reply, though nothing was sent.
		found, _, failure := s.identity.current()
		if failure == nil {
			_, failure = found.Token(ctx)
		}
		if failure != nil {
			return fmt.Errorf("%w: no Google access token: %w", cloud.ErrDenied, failure)
		}
		out, err = send(ctx)
		return translate(err)
	})
	return out, err
}

// apiError words a googleapi.Error in one line, without its details.
type apiError struct{ reply *googleapi.Error }

func (e apiError) Error() string {
	return fmt.Sprintf("%d %s", e.reply.Code, cmp.Or(e.reply.Message, http.StatusText(e.reply.Code)))
}

var errOverQuota = fmt.Errorf("%w: %w", cloud.ErrRefused, cloud.ErrQuota)

func translate(err error) error {
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	err = apiError{reply}
	switch {
	case reply.Code == http.StatusTooManyRequests, hasReason(err, "rateLimitExceeded"), hasReason(err, "userRateLimitExceeded"):
		return fmt.Errorf("%w: %w", cloud.ErrThrottled, err)
	case hasReason(err, "quotaExceeded"):
		return fmt.Errorf("%w: %w", errOverQuota, err)
	case reply.Code == http.StatusUnauthorized, reply.Code == http.StatusForbidden:
		return fmt.Errorf("%w: %w", cloud.ErrDenied, err)
	case reply.Code >= http.StatusBadRequest && reply.Code < http.StatusInternalServerError:
		return fmt.Errorf("%w: %w", cloud.ErrRefused, err)
	default:
		return err
	}
}

func hasReason(err error, reason string) bool {
	e, ok := errors.AsType[apiError](err)
	return ok && slices.ContainsFunc(e.reply.Errors, func(item googleapi.ErrorItem) bool { return item.Reason == reason })
}

func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[apiError](err)
	return ok && e.reply.Code == status
}
