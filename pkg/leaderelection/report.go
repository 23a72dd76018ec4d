package leaderelection

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// Report puts text on the Lease for whoever may read that. The annotation's first line
// is the leader's identity, so that it lapses with the term. e may be nil.
func (e *Elector) Report(ctx context.Context, annotation, text string) error {
	if e == nil {
		return nil
	}
	text = e.lock.Identity() + "\n" + text
	if lease := e.lease(); lease != nil && lease.Annotations[annotation] == text {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := e.leases.Get(ctx, e.config.Name, metav1.GetOptions{})
		if err == nil {
			err = e.Fresh()
		}
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotation, text)
		_, err = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
}

// Reported returns the text that this or an earlier leader has put on the Lease. e may be nil.
func (e *Elector) Reported(annotation string) (text string) {
	if e == nil {
		return ""
	}
	if lease := e.lease(); lease != nil {
		_, text, _ = strings.Cut(lease.Annotations[annotation], "\n")
	}
	return text
}

// Is reports whether the Lease is the one that this replica competes for. e may be nil.
func (e *Elector) Is(lease metav1.Object) bool {
	return e != nil && lease.GetNamespace() == e.config.Namespace && lease.GetName() == e.config.Name
}
