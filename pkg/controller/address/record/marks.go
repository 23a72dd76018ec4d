package record

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// Marks are a record's pool, pod and conditions: everything except the node that the address is on.
// Two are equal if a write would change nothing.
type Marks struct {
	Pool string
	// Pod and Claimant are zero for none.
	Pod      v1alpha1.PodReference
	Claimant v1alpha1.Claimant
	// These three are empty for no such condition, and so is Retiring, which is a reason.
	Approved, Serving, Reachable metav1.ConditionStatus
	Retiring                     string
	// Held is true while the release is held, and Confirmed once someone has confirmed it.
	Held, Confirmed bool
	Evicted         bool
	PTR             string
	Pending         Pending
}

// Pending says what the failover of an address waits for. It is zero while the holder is well.
type Pending struct{ Reason, Message string }

// MarksOf returns what the record has.
func MarksOf(record *v1alpha1.PublicAddress) Marks {
	s := StatusOf(record)
	return Marks{
		Pool: record.Spec.Pool, Pod: ptr.Deref(s.Pod, v1alpha1.PodReference{}), Claimant: ptr.Deref(s.Claimant, v1alpha1.Claimant{}),
		Approved: s.Approval(), Serving: s.Serving(), Reachable: s.Reachable(), Retiring: s.whyRetiring(),
		Held: s.HeldSince() != nil, Confirmed: ConfirmsRelease(record.Annotations), Evicted: s.EvictedAt() != nil, PTR: PTROf(record),
		Pending: s.Pending(),
	}
}

// Apply gives the record the marks.
func (m Marks) Apply(record *v1alpha1.PublicAddress, now time.Time) {
	s := StatusOf(record)
	record.Spec.Pool, s.Pod, s.Claimant = m.Pool, nilIfZero(m.Pod), nilIfZero(m.Claimant)
	if m.Held {
		s.hold(m.Confirmed, now)
	} else {
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionReleaseHeld)
	}
	s.setEvicted(m.Evicted, now)
	s.setApproval(m.Approved, now)
	s.setRetiring(m.Retiring, now)
	s.SetServing(m.Serving, now)
	s.setReachable(m.Reachable, now)
	s.setPending(m.Pending, now)
	if !m.Confirmed && ConfirmsRelease(record.Annotations) {
		delete(record.Annotations, v1alpha1.ConfirmReleaseAnnotation)
	} else if m.Confirmed && !ConfirmsRelease(record.Annotations) {
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.ConfirmReleaseAnnotation, "true")
	}
	if m.PTR != PTROf(record) {
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.PTRNameAnnotation, m.PTR)
	}
}

func nilIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func (s *Status) hold(confirmed bool, now time.Time) {
	message := "the pool no longer selects the holder, which keeps the address until the release is confirmed or the pool's releaseHold is over"
	if confirmed {
		message = "the pool no longer selects the holder, and the release is confirmed"
	}
	s.SetCondition(v1alpha1.ConditionReleaseHeld, metav1.ConditionTrue, ReasonDeselected, message, now)
}

// HeldSince returns nil unless the record says that its release is held.
func (s *Status) HeldSince() *metav1.Time {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionReleaseHeld); c != nil {
		return &c.LastTransitionTime
	}
	return nil
}

// EvictedAt returns when an eviction from the holder was recorded, or nil.
func (s *Status) EvictedAt() *metav1.Time {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionEvicted); c != nil {
		return &c.LastTransitionTime
	}
	return nil
}

func (s *Status) setEvicted(evicted bool, now time.Time) {
	if evicted {
		s.SetCondition(v1alpha1.ConditionEvicted, metav1.ConditionTrue, "HolderIsDrained", "a pod has been evicted from the holder since it began to leave", now)
	} else {
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionEvicted)
	}
}

// Approval returns the status of the Approved condition, or "".
func (s *Status) Approval() metav1.ConditionStatus { return s.statusOf(v1alpha1.ConditionApproved) }

func (s *Status) statusOf(kind string) metav1.ConditionStatus {
	if c := meta.FindStatusCondition(s.Conditions, kind); c != nil {
		return c.Status
	}
	return ""
}

func (s *Status) setApproval(approval metav1.ConditionStatus, now time.Time) {
	switch approval {
	case metav1.ConditionTrue:
		s.SetCondition(v1alpha1.ConditionApproved, approval, "Approved", "the pool approves the address", now)
	case metav1.ConditionFalse:
		s.SetCondition(v1alpha1.ConditionApproved, approval, "NotApproved", "not approved: it is not given out while it is free", now)
	default:
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionApproved)
	}
}

// Retiring returns the Retiring condition, or nil.
func (s *Status) Retiring() *metav1.Condition {
	return meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionRetiring)
}

func (s *Status) whyRetiring() string {
	if c := s.Retiring(); c != nil {
		return c.Reason
	}
	return ""
}

func (s *Status) setRetiring(reason string, now time.Time) {
	switch reason {
	case ReasonNotInPool:
		s.SetCondition(v1alpha1.ConditionRetiring, metav1.ConditionTrue, reason, "the address no longer matches its pool", now)
	case ReasonNotListed:
		s.SetCondition(v1alpha1.ConditionRetiring, metav1.ConditionTrue, reason, "the cloud no longer lists the address", now)
	default:
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionRetiring)
	}
}

// Serving returns the status of the Serving condition, or "".
func (s *Status) Serving() metav1.ConditionStatus { return s.statusOf(v1alpha1.ConditionServing) }

// DarkSince returns when the record began to say that the address does not serve. It is zero unless the record says so.
func (s *Status) DarkSince() time.Time {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionServing); c != nil && c.Status == metav1.ConditionFalse {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// SetServing takes "" for no condition.
func (s *Status) SetServing(status metav1.ConditionStatus, now time.Time) {
	switch status {
	case metav1.ConditionTrue:
		s.SetCondition(v1alpha1.ConditionServing, status, "Serving", "its node is Ready, and so is its pod if the pool has pods", now)
	case metav1.ConditionFalse:
		s.SetCondition(v1alpha1.ConditionServing, status, "NotServing", "it is on no Ready node, or lacks a Ready pod there", now)
	default:
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionServing)
	}
}

// Reachable returns the status of the Reachable condition, or "".
func (s *Status) Reachable() metav1.ConditionStatus { return s.statusOf(v1alpha1.ConditionReachable) }

func (s *Status) setReachable(status metav1.ConditionStatus, now time.Time) {
	switch status {
	case metav1.ConditionTrue:
		s.SetCondition(v1alpha1.ConditionReachable, status, "HolderAnswers", "the leader reaches its node", now)
	case metav1.ConditionFalse:
		s.SetCondition(v1alpha1.ConditionReachable, status, "NoAnswer", "the leader's probes of its node get no answer", now)
	default:
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionReachable)
	}
}

// Pending returns what the FailoverPending condition says.
func (s *Status) Pending() Pending {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionFailoverPending); c != nil {
		return Pending{Reason: c.Reason, Message: c.Message}
	}
	return Pending{}
}

func (s *Status) setPending(pending Pending, now time.Time) {
	if pending.Reason == "" {
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionFailoverPending)
	} else {
		s.SetCondition(v1alpha1.ConditionFailoverPending, metav1.ConditionTrue, pending.Reason, pending.Message, now)
	}
}

// The reasons of the Retiring condition.
const (
	ReasonNotInPool = "NotInPool"
	ReasonNotListed = "NotListed"
)

// RetiringSince returns when the address was seen to stop matching its pool, or the zero time if it matches.
func RetiringSince(record *v1alpha1.PublicAddress) time.Time {
	if c := StatusOf(record).Retiring(); c != nil {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// GivenBack reports whether the address is on no node, and the cloud no longer lists it. Anyone may have it by now.
func GivenBack(record *v1alpha1.PublicAddress) bool {
	return record.Status.Target == nil && StatusOf(record).whyRetiring() == ReasonNotListed
}

// Unapproved reports whether the record says that its pool does not approve the address.
func Unapproved(record *v1alpha1.PublicAddress) bool {
	return StatusOf(record).Approval() == metav1.ConditionFalse
}

// Staged reports whether the address is free and not approved.
func Staged(record *v1alpha1.PublicAddress) bool {
	return Unapproved(record) && record.Status.Phase == v1alpha1.PhaseFree
}

// PTROf returns the record's copy of the name. The record may be nil.
func PTROf(record *v1alpha1.PublicAddress) string {
	if record == nil {
		return ""
	}
	return strings.TrimSpace(record.Annotations[v1alpha1.PTRNameAnnotation])
}

// ReverseNameOf returns the PTR name that Mooring has set, or "". The record may be nil.
func ReverseNameOf(record *v1alpha1.PublicAddress) string {
	if record == nil {
		return ""
	}
	return record.Annotations[v1alpha1.ReverseNameAnnotation]
}
