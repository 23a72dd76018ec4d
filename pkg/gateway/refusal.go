package gateway

import (
	"fmt"
	"net/http"
)

// refusal is why a client gets no connection. reason is a label of the metrics.
type refusal struct {
	status          int
	reason, message string
	// rule is set if a rule lists the destination.
	rule string
}

func refuse(status int, reason, message string) *refusal {
	return &refusal{status: status, reason: reason, message: message}
}

func badRequest(err error) *refusal { return refuse(http.StatusBadRequest, "BadRequest", err.Error()) }

func tooMany(limit int, what string) *refusal {
	return refuse(http.StatusServiceUnavailable, "TooManyConnections",
		fmt.Sprintf("this replica has its limit of %d %s, or this pod has its share of them", limit, what))
}

func (r *refusal) Error() string { return "mooring gateway: " + r.reason + ": " + r.message }

// accessDeniedAlert is a fatal TLS alert, which is all that a TLS client can be told.
const accessDeniedAlert = "\x15\x03\x03\x00\x02\x02\x31"

// in returns the refusal as a client of that protocol can read it.
func (r *refusal) in(p protocol) string {
	text := r.Error() + "\n"
	switch p {
	case byPort:
		return text
	case byTLSName:
		return accessDeniedAlert
	default:
		// Many clients show only the status line.
		return fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", r.status, r.reason, len(text), text)
	}
}
