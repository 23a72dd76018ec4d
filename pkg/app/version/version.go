// Package version says which build this is.
package version

import (
	"runtime/debug"
	"strings"

	"k8s.io/component-base/version"
)

// String returns the version that the Makefile stamped in, or else the one that the Go toolchain did.
func String() string {
	if stamped := version.Get().GitVersion; !strings.HasPrefix(stamped, "v0.0.0-master") {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "v0.0.0-dev"
}
