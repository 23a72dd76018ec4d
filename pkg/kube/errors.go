package kube

import (
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Refused reports whether the API server has said that it did not apply a write. After any other error, it may have.
func Refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && slices.Contains([]int32{
		http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound,
		http.StatusConflict, http.StatusUnprocessableEntity, http.StatusTooManyRequests,
	}, status.Status().Code)
}

// Gone reports whether the API server itself has said that there is no such object.
// A 404 from a gateway on the way to it proves nothing, and no deletion will follow it.
func Gone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// IgnoreNotFound returns nil for an object that is gone.
func IgnoreNotFound(err error) error {
	if Gone(err) {
		return nil
	}
	return err
}

// Rejected reports whether admission or RBAC forbids a write, so that a quick retry is pointless.
func Rejected(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
