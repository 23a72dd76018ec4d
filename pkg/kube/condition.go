package kube

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetCondition changes the transition time only with the status, and cuts it to the whole
// seconds that are stored, so that an unchanged condition causes no write. It
// shortens a message that the API server would refuse.
func SetCondition(conditions *[]metav1.Condition, c metav1.Condition, now time.Time) {
	c.Message, c.LastTransitionTime = fmt.Sprintf("%.8000s", c.Message), metav1.NewTime(now).Rfc3339Copy()
	meta.SetStatusCondition(conditions, c)
}
