// Package access is how kubectl mooring doctor learns what the leader's own credentials may do in the cloud:
// it puts Question on the leader's Lease, and the leader replaces that with Answer.
package access

import "time"

// The annotations on the Lease. Answer is a JSON list of cloud.AccessCheck.
const (
	Question = "mooring.dev/check-access"
	Answer   = "mooring.dev/access"
)

// Timeout is how long the leader takes at most.
const Timeout = 10 * time.Second
