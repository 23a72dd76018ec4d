// Package aws implements the cloud interfaces with aws-sdk-go-v2.
package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	route53types "github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"mooring.dev/mooring/pkg/cloud"
)

// requestTimeout bounds every request of the SDK, so no Action can have longer. Those for credentials need it:
// the SDK makes one for all callers and drops their deadlines from it, so a lost answer would hold up every later call.
const requestTimeout = 30 * time.Second

// session is what the clients of all services share.
type session struct {
	config aws.Config
	caller *cloud.Caller
}

// newSession uses fallbackRegion if neither region nor the SDK's rules give one.
func newSession(ctx context.Context, region, fallbackRegion string, caller *cloud.Caller) (session, error) {
	cfg, err := loadConfig(ctx, region, fallbackRegion, requestTimeout)
	if err != nil {
		return session{}, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	if caller.Transport != nil {
		cfg.HTTPClient = &http.Client{Transport: caller.Transport, Timeout: requestTimeout}
	}
	return session{config: cfg, caller: caller}, nil
}

func loadConfig(ctx context.Context, region, fallbackRegion string, timeout time.Duration) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithDialerOptions(func(d *net.Dialer) { d.KeepAliveConfig = cloud.KeepAlive }).WithTimeout(timeout)
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithDefaultRegion(fallbackRegion),
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }),
		config.WithHTTPClient(client),
		config.WithAPIOptions([]func(*middleware.Stack) error{hideWriteTo}),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }))
	// AWS_MAX_ATTEMPTS would otherwise bring the SDK's retries back.
	cfg.RetryMaxAttempts = 0
	return cfg, err
}

// hideWriteTo makes a request's body a plain reader. The SDK closes the body as soon as the reply begins, and from then on its
// WriteTo fails with io.EOF. If net/http has yet to check for bytes left over, it then closes the connection under the reply.
func hideWriteTo(stack *middleware.Stack) error {
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("HideWriteTo",
		func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (out middleware.DeserializeOutput, _ middleware.Metadata, err error) {
			if request, ok := in.Request.(*smithyhttp.Request); ok && request.GetStream() != nil {
				if in.Request, err = request.SetStream(struct{ io.Reader }{request.GetStream()}); err != nil {
					return out, middleware.Metadata{}, err
				}
			}
			return next.HandleDeserialize(ctx, in)
		}), middleware.After)
}

func newRegionalSession(ctx context.Context, region string, caller *cloud.Caller) (session, error) {
	s, err := newSession(ctx, region, "", caller)
	if err == nil && s.config.Region == "" {
		err = errors.New("no AWS region: set --region or AWS_REGION")
	}
	return s, err
}

// globalRegion returns the region that serves the global services in the partition of a role, which may be empty.
func globalRegion(role string) string {
	parsed, _ := arn.Parse(role)
	return cmp.Or(map[string]string{"aws-cn": "cn-northwest-1", "aws-us-gov": "us-gov-west-1"}[parsed.Partition], "us-east-1")
}

// call sends one request of an SDK client through the Caller.
func call[In, Out, Option any](ctx context.Context, s session, action cloud.Action, guard func(context.Context) error,
	send func(context.Context, *In, ...Option) (*Out, error), in *In,
) (out *Out, err error) {
	err = s.caller.Do(ctx, action, guard, func(ctx context.Context) error {
		// The SDK would report this like a lost reply, though nothing was sent.
		if _, err := s.config.Credentials.Retrieve(ctx); err != nil {
			return fmt.Errorf("%w: no AWS credentials: %w", cloud.ErrDenied, err)
		}
		out, err = send(ctx, in)
		return translate(err)
	})
	return out, err
}

// translate gives an SDK error its meaning. It drops the request ID, so that a
// repeated failure reads the same and rewrites no condition.
func translate(err error) error {
	reply, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	if batch, ok := errors.AsType[*route53types.InvalidChangeBatch](err); ok && len(batch.Messages) > 0 {
		batch.Message = new(strings.Join(batch.Messages, "; "))
	}
	status := 0
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
	}
	_, throttled := retry.DefaultThrottleErrorCodes[reply.ErrorCode()]
	switch {
	case throttled:
		return fmt.Errorf("%w: %w", cloud.ErrThrottled, reply)
	case reply.ErrorCode() == "Resource.AlreadyAssociated":
		return fmt.Errorf("%w: %w", cloud.ErrInUse, reply)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: %w", cloud.ErrDenied, reply)
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError:
		return fmt.Errorf("%w: %w", cloud.ErrRefused, reply)
	default:
		return reply
	}
}

func hasCode(err error, code string) bool {
	reply, ok := errors.AsType[smithy.APIError](err)
	return ok && reply.ErrorCode() == code
}

// allPages returns a whole listing, or nothing. token is the field of in that asks for the next page.
func allPages[In, Out, Option, Item any](ctx context.Context, s session, action cloud.Action,
	send func(context.Context, *In, ...Option) (*Out, error), in *In, token **string, page func(*Out) ([]Item, *string),
) (all []Item, err error) {
	for {
		out, err := call(ctx, s, action, nil, send, in)
		if err != nil {
			return nil, err
		}
		items, next := page(out)
		if all, *token = append(all, items...), next; aws.ToString(next) == "" {
			return all, nil
		}
	}
}
