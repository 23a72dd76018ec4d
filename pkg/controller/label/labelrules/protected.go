package labelrules

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// markerPrefix begins the labels that say which protected labels are Mooring's. A kubelet can write
// OwnedAnnotation, but the NodeRestriction admission plugin keeps it from these.
const markerPrefix = "mooring.node-restriction.kubernetes.io/"

// The values of a marker. Someone else's label has one too if a rule has its key, so that no kubelet can list it later.
const markedDerived, markedForeign = "derived", "foreign"

// marker has a hash, because a key does not fit into the name of another.
func marker(key string) string {
	return fmt.Sprintf("%s%.16x", markerPrefix, sha256.Sum256([]byte(key)))
}

// isProtected reports whether the label is in a domain where NodeRestriction keeps a kubelet from changing labels.
func isProtected(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	under := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	return domain != key && (under("kubernetes.io") || under("k8s.io")) && !under("node.kubernetes.io") && !under("kubelet.kubernetes.io")
}
