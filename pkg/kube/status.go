package kube

import (
	"context"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// statusRetry is how long a CRD that has no status is taken to stay so.
const statusRetry = 10 * time.Minute

// Statusless remembers the objects whose status cannot be written, as under
// another tool's CRD or RBAC. Its zero value is ready, for one goroutine.
type Statusless struct{ since map[types.UID]time.Time }

// Has reports whether another write would be in vain.
func (s *Statusless) Has(uid types.UID) bool { return time.Since(s.since[uid]) < statusRetry }

// Excuse takes the outcome of a write, and returns it unless it means that there is no status to write.
func (s *Statusless) Excuse(ctx context.Context, object metav1.Object, err error) error {
	if !Gone(err) && !apierrors.IsForbidden(err) {
		return err
	}
	klog.FromContext(ctx).Info("An object's status is not kept: the CRD has none, or RBAC does not allow it", "object", klog.KObj(object), "err", err)
	if s.since == nil {
		s.since = map[types.UID]time.Time{}
	}
	maps.DeleteFunc(s.since, func(uid types.UID, _ time.Time) bool { return !s.Has(uid) })
	s.since[object.GetUID()] = time.Now()
	return nil
}
