// Package deploy embeds the shipped manifests, so that the sandbox and the tests
// run Mooring under exactly what users install.
package deploy

import "embed"

// Files holds crds/, examples/, manifests/ and iam/.
//
//go:embed crds examples manifests iam
var Files embed.FS
