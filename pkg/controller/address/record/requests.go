package record

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// RequestedNode returns the node that the record's move-to annotation names, if it has one.
func RequestedNode(record *v1alpha1.PublicAddress) (name string, requested bool) {
	if record != nil {
		name, requested = record.Annotations[v1alpha1.MoveToAnnotation]
	}
	return strings.ToLower(strings.TrimSpace(name)), requested
}

// Request is one kind of thing that a user asks for with annotations on a record.
type Request int

// The requests.
const (
	MoveRequest Request = iota
	GiveRequest
	ExpectRequest
)

var annotationsOf = map[Request][]string{
	MoveRequest:   {v1alpha1.MoveToAnnotation, v1alpha1.ReplaceAnnotation},
	GiveRequest:   {v1alpha1.GiveAnnotation},
	ExpectRequest: {v1alpha1.ExpectAnnotation},
}

// Without returns a copy of the record that no longer has the request. Other requests stand.
func Without(record *v1alpha1.PublicAddress, request Request) *v1alpha1.PublicAddress {
	record = record.DeepCopy()
	for _, key := range annotationsOf[request] {
		delete(record.Annotations, key)
	}
	return record
}

// isYes is false for every other value, since a template may leave "false", "no" or nothing there.
func isYes(value string) bool {
	return slices.Contains([]string{"true", "yes", "y", "on", "1"}, strings.ToLower(strings.TrimSpace(value)))
}

// ConfirmsRelease takes the annotations of a record or of a pool.
func ConfirmsRelease(annotations map[string]string) bool {
	return isYes(annotations[v1alpha1.ConfirmReleaseAnnotation])
}

// AsksToReplace reports whether the requested move may take the place of the node's address.
func AsksToReplace(record *v1alpha1.PublicAddress) bool {
	return isYes(record.Annotations[v1alpha1.ReplaceAnnotation])
}

// AsksToGive reports whether the address is to go to another cluster.
func AsksToGive(record *v1alpha1.PublicAddress) bool {
	return isYes(record.Annotations[v1alpha1.GiveAnnotation])
}

// ExpectedSince returns when another cluster gave the address up for this one, if the record says so.
func ExpectedSince(record *v1alpha1.PublicAddress) (since time.Time, expected bool) {
	text, expected := record.Annotations[v1alpha1.ExpectAnnotation]
	if expected {
		since, _ = time.Parse(time.RFC3339, strings.TrimSpace(text))
	}
	return since, expected
}

const reasonNotDetached = "NotDetached"

// FailGive records that the address could not be detached for another cluster.
func (s *Status) FailGive(err error, now time.Time) {
	s.SetCondition(v1alpha1.ConditionMoveRefused, metav1.ConditionTrue, reasonNotDetached, "not given, because it could not be detached: "+err.Error(), now)
}

// FailedGive returns why a give has failed, until its request has been answered.
func (s *Status) FailedGive() string {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionMoveRefused); c != nil && c.Reason == reasonNotDetached {
		return c.Message
	}
	return ""
}

// StaysGiven reports whether another cluster has taken the address, and nobody has asked for it back.
// The address is then not this cluster's, even while it is on no node.
func StaysGiven(record *v1alpha1.PublicAddress) bool {
	if record == nil || record.Status.Phase != v1alpha1.PhaseForeign || !StatusOf(record).Given() {
		return false
	}
	_, expected := ExpectedSince(record)
	_, requested := RequestedNode(record)
	return !expected && !requested
}

// OnNoNode is the message of an address that stays given, and that nothing uses.
const OnNoNode = "on no node"

// GivenAndUnused reports whether the other cluster has had the address, and has it on no node now.
func (s *Status) GivenAndUnused() bool {
	attached := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionAttached)
	return s.Given() && s.Phase == v1alpha1.PhaseForeign && attached != nil && attached.Message == OnNoNode
}
