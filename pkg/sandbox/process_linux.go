package sandbox

import "syscall"

// childAttributes keep a terminal's Ctrl-C from the child, which the sandbox
// stops in its own order, and end the child if the sandbox is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
