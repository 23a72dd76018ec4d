// Package unpublished is how the kubectl plugin learns of hostnames that the dns controller cannot publish. Events
// would not do: they outlast a repair, and expire without one. So the leader keeps a list on its Lease.
package unpublished

import (
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// Annotation has the leader's identity, and then a line for each problem.
const Annotation = "mooring.dev/unpublished-hostnames"

// Read returns the problems, and whether the Lease's holder runs the dns controller.
func Read(lease *coordinationv1.Lease) (problems []string, reported bool) {
	lines := strings.FieldsFunc(lease.Annotations[Annotation], func(r rune) bool { return r == '\n' })
	if len(lines) == 0 || lines[0] != ptr.Deref(lease.Spec.HolderIdentity, "") {
		return nil, false
	}
	return lines[1:], true
}
