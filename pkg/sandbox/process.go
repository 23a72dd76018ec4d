package sandbox

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Process is a program that the sandbox started.
type Process struct {
	// LogPath is the file that has its output.
	LogPath string

	command *exec.Cmd
	exited  chan struct{}
}

// StartProcess starts a program with no environment but env, and appends its output to logPath.
func StartProcess(path string, args, env []string, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{LogPath: logPath, command: exec.Command(path, args...), exited: make(chan struct{})}
	p.command.Env, p.command.Stdout, p.command.Stderr = append([]string{}, env...), log, log
	p.command.SysProcAttr = childAttributes()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = p.command.Wait()
	}()
	return p, nil
}

// PID is the process's ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Kill ends the process at once, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Exited returns the process's final state, or nil while it runs.
func (p *Process) Exited() *os.ProcessState {
	select {
	case <-p.exited:
		return p.command.ProcessState
	default:
		return nil
	}
}

// Log returns the output so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

var handedOut sync.Map

// FreeAddress returns a loopback address that nothing listens on. Its port is
// below the ephemeral range, so no outgoing connection takes it in the meantime.
func FreeAddress() (string, error) {
	var last error
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if _, used := handedOut.LoadOrStore(address, true); used {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if last = err; err == nil {
			return address, listener.Close()
		}
	}
	return "", fmt.Errorf("no free port on loopback: %w", last)
}
