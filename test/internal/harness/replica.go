package harness

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/test/virtual"
)

// Replica is one manager: a process, or in virtual time a set of goroutines. Only a process has probes and metrics.
type Replica struct {
	*sandbox.Replica
	virtual *virtual.Replica
}

// Kill ends the replica at once.
func (r *Replica) Kill() { r.Signal(syscall.SIGKILL) }

// Signal sends a signal. In virtual time, that is SIGKILL or SIGTERM.
func (r *Replica) Signal(signal syscall.Signal) {
	switch {
	case r.virtual == nil && signal == syscall.SIGKILL:
		r.Replica.Kill()
	case r.virtual == nil:
		r.Replica.Signal(signal)
	case signal == syscall.SIGKILL:
		r.virtual.Kill()
	default:
		go func() { _ = r.virtual.Stop() }()
	}
}

// ExitCode reports whether the replica has exited, and how.
func (r *Replica) ExitCode() (code int, exited bool) {
	switch {
	case r.virtual == nil:
		return r.Exited().ExitCode(), r.Exited() != nil
	case r.virtual.Running():
		return 0, false
	case r.virtual.Stop() != nil:
		return 1, true
	default:
		return 0, true
	}
}

// Running reports whether the replica has not exited.
func (r *Replica) Running() bool {
	_, exited := r.ExitCode()
	return !exited
}

// Log returns the output so far.
func (r *Replica) Log() string {
	if r.virtual == nil {
		return r.Replica.Log()
	}
	var log strings.Builder
	for _, line := range r.virtual.Log() {
		fmt.Fprintln(&log, line.At.Format("04:05.000"), line.Text)
	}
	return log.String()
}

// Replicas returns every replica that was started, running or not.
func (f *Fixture) Replicas() []*Replica { return slices.Clone(f.replicas) }
