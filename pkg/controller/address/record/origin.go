package record

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

// A PublicAddress that is restored from a backup has its old status and a new UID. That status may be about
// another cluster's nodes, which would all count as gone here. So each status names the UID that it was
// written for. It does so in a condition, which needs neither a newer CRD nor a write of its own.

// Stamp marks a stored record's status as written for that very object.
func Stamp(record *v1alpha1.PublicAddress, now time.Time) {
	StatusOf(record).SetCondition(v1alpha1.ConditionRecorded, metav1.ConditionTrue, "WrittenByMooring", "written for the object with the UID "+string(record.UID), now)
}

// Restored reports whether the record's status was written for another object.
func Restored(record *v1alpha1.PublicAddress) bool {
	if record == nil || record.UID == "" || record.Status.Phase == "" {
		return false
	}
	if stamp := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionRecorded); stamp != nil {
		return !strings.HasSuffix(stamp.Message, string(record.UID))
	}
	// Earlier releases left no stamp.
	return kube.Predates(record.Status.Since.Time, record)
}

// UnlessRestored returns the record or, if it was restored, a copy without its status.
// Its address is then adopted if it is on a selected node, and is foreign if it is on anything else.
func UnlessRestored(record *v1alpha1.PublicAddress) *v1alpha1.PublicAddress {
	if !Restored(record) {
		return record
	}
	record = record.DeepCopy()
	record.Status = v1alpha1.PublicAddressStatus{}
	return record
}
