package leaderelection

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

// Answer lets whoever may edit the Lease ask the leader something, with no port or permission of
// the leader's own. Until ctx ends, it replaces the annotation question with the annotation answer.
func (e *Elector) Answer(ctx context.Context, question, answer string, respond func(context.Context) string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.asked:
		}
		if lease := e.lease(); lease == nil || lease.Annotations[question] == "" {
			continue
		}
		text := respond(ctx)
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			lease, err := e.leases.Get(ctx, e.config.Name, metav1.GetOptions{})
			if err != nil || lease.Annotations[question] == "" {
				return err
			}
			delete(lease.Annotations, question)
			lease.Annotations[answer] = text
			_, err = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
			return err
		})
		if err != nil {
			klog.FromContext(ctx).V(2).Info("Could not answer on the lease", "question", question, "err", err)
		}
		// The cache may not have the answer yet. It signals again when it does.
		select {
		case <-e.asked:
		default:
		}
	}
}
