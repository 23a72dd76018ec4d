package cloud

import (
	"context"
	"errors"
	"time"
)

// AccessChecker is an Addresses, a DNS or a Groups that can test its permissions without changing anything.
type AccessChecker interface {
	// CheckAccess tests them for changes such as these.
	CheckAccess(ctx context.Context, samples []Change) []AccessCheck
}

// AccessCheck is the test of one permission. If neither Denied nor Untested is set, it is granted.
type AccessCheck struct {
	Action string `json:"action"`
	// On names what it was tested on, if anything.
	On string `json:"on,omitempty"`
	// Denied has the cloud's refusal, and Untested why nothing is known.
	Denied   string `json:"denied,omitempty"`
	Untested string `json:"untested,omitempty"`
}

// NewAccessCheck returns the check for a trial call that ended with err.
func NewAccessCheck(action, on string, err error) AccessCheck {
	check := AccessCheck{Action: action, On: on}
	if errors.Is(err, ErrDenied) {
		check.Denied = err.Error()
	} else if err != nil {
		check.Untested = err.Error()
	}
	return check
}

// kubectl mooring doctor learns what the leader's own credentials may do in the cloud. It puts the annotation
// AccessQuestion on the leader's Lease, and the leader replaces that with AccessAnswer, a JSON list of AccessCheck.
const (
	AccessQuestion = "mooring.dev/check-access"
	AccessAnswer   = "mooring.dev/access"
	// AccessTimeout is how long the leader takes at most.
	AccessTimeout = 10 * time.Second
)
