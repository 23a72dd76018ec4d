package cloud

import "errors"

// What a failed call means. An error that is none of these leaves it unknown
// whether a change was made.
var (
	// ErrThrottled is the account's rate limit, which is no resource's fault.
	ErrThrottled = errors.New("throttled")
	// ErrDenied is a missing permission or credential.
	ErrDenied = errors.New("not permitted")
	// ErrInUse means that the address is attached to something.
	ErrInUse = errors.New("address in use")
	// ErrRefused is any other definite no.
	ErrRefused = errors.New("refused")
	// ErrQuota comes with ErrRefused if the account may have no more of something.
	ErrQuota = errors.New("over the quota")
	// ErrFailed means that the cloud tried, failed through a fault of its own, and changed nothing.
	ErrFailed = errors.New("failed")
	// ErrNotSent means that a guard, the lease or a shutdown stopped the call.
	ErrNotSent = errors.New("not sent")
	// ErrNotSeen comes from a detachment if only reads say that there is nothing to detach. They may be stale. It may come with ErrDenied.
	ErrNotSeen = errors.New("the address is not seen on the instance")
	// ErrNoEphemeral means that the cloud gives the instance no ephemeral IP.
	ErrNoEphemeral = errors.New("no ephemeral IP to be had")
)

// OutcomeUnknown reports whether a change that ended with err may have been made, or may yet be.
func OutcomeUnknown(err error) bool { return result(err) == resultUnknown }

const resultUnknown = "unknown"

// result is the metric label for err.
func result(err error) string {
	switch {
	case err == nil:
		return "success"
	case errors.Is(err, ErrNotSent):
		return "not_sent"
	case errors.Is(err, ErrThrottled):
		return "throttled"
	case errors.Is(err, ErrDenied):
		return "denied"
	case errors.Is(err, ErrInUse), errors.Is(err, ErrRefused), errors.Is(err, ErrFailed), errors.Is(err, ErrNotSeen), errors.Is(err, ErrNoEphemeral):
		return "refused"
	default:
		return resultUnknown
	}
}
