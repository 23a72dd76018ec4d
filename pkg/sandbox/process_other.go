//go:build !linux

package sandbox

import "syscall"

// childAttributes leave the child in our process group: only Linux can end it when we are killed.
func childAttributes() *syscall.SysProcAttr { return nil }
