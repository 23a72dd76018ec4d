package record

import (
	"strings"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// RequestedNode returns the node that the record's move-to annotation names, if it has one.
func RequestedNode(record *v1alpha1.PublicAddress) (name string, requested bool) {
	if record != nil {
		name, requested = record.Annotations[v1alpha1.MoveToAnnotation]
	}
	return strings.ToLower(strings.TrimSpace(name)), requested
}

// WithoutRequest returns a copy of the record that asks for nothing.
func WithoutRequest(record *v1alpha1.PublicAddress) *v1alpha1.PublicAddress {
	record = record.DeepCopy()
	for _, key := range []string{v1alpha1.MoveToAnnotation, v1alpha1.ReplaceAnnotation, v1alpha1.GiveAnnotation, v1alpha1.ExpectAnnotation} {
		delete(record.Annotations, key)
	}
	return record
}

// AsksToReplace reports whether the requested move may take the place of the node's address.
func AsksToReplace(record *v1alpha1.PublicAddress) bool {
	return strings.EqualFold(strings.TrimSpace(record.Annotations[v1alpha1.ReplaceAnnotation]), "true")
}

// AsksToGive reports whether the address is to go to another cluster.
func AsksToGive(record *v1alpha1.PublicAddress) bool {
	return strings.EqualFold(strings.TrimSpace(record.Annotations[v1alpha1.GiveAnnotation]), "true")
}

// ExpectedSince returns when another cluster gave the address up for this one, if the record says so.
func ExpectedSince(record *v1alpha1.PublicAddress) (since time.Time, expected bool) {
	text, expected := record.Annotations[v1alpha1.ExpectAnnotation]
	if expected {
		since, _ = time.Parse(time.RFC3339, strings.TrimSpace(text))
	}
	return since, expected
}
