package record

import (
	"strings"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// RequestedNode returns the node that the record's move-to annotation names, if it has one.
func RequestedNode(record *v1alpha1.PublicAddress) (name string, requested bool) {
	if record != nil {
		name, requested = record.Annotations[v1alpha1.MoveToAnnotation]
	}
	return strings.ToLower(strings.TrimSpace(name)), requested
}

// WithoutRequest returns a copy of the record that asks for no move.
func WithoutRequest(record *v1alpha1.PublicAddress) *v1alpha1.PublicAddress {
	record = record.DeepCopy()
	delete(record.Annotations, v1alpha1.MoveToAnnotation)
	delete(record.Annotations, v1alpha1.ReplaceAnnotation)
	return record
}

// AsksToReplace reports whether the requested move may take the place of the node's address.
func AsksToReplace(record *v1alpha1.PublicAddress) bool {
	return strings.EqualFold(strings.TrimSpace(record.Annotations[v1alpha1.ReplaceAnnotation]), "true")
}
