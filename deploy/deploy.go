// Package deploy embeds the shipped manifests, so that the sandbox and the tests
// run Mooring under exactly what users install.
package deploy

import "embed"

// Files holds crds/, manifests/ and iam/.
//
//go:embed crds manifests iam
var Files embed.FS
