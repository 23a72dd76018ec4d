package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
)

const (
	// maxClockSkew is how far Mooring's clock may be behind the API server's.
	maxClockSkew = time.Minute
	// rollbackPoll is how often the storage's revision is read.
	rollbackPoll = 10 * time.Second
)

// Predates reports whether a time in an object's status is from before the object existed, as after a restore from a backup.
func Predates(at time.Time, object metav1.Object) bool {
	return !at.IsZero() && at.Add(maxClockSkew).Before(object.GetCreationTimestamp().Time)
}

// AwaitRollback returns an error once etcd has gone back to an earlier revision, and nil when ctx ends.
// Every cache is useless then: its watch waits, without an error, for a revision that is yet to come.
func AwaitRollback(ctx context.Context, client metadata.Interface, caches *Caches) (rolledBack error) {
	// A list has the storage's revision, even if it finds nothing. No Node can have this name.
	options := metav1.ListOptions{FieldSelector: "metadata.name=-"}
	nodes, highest := client.Resource(corev1.SchemeGroupVersion.WithResource("nodes")), &metav1.ObjectMeta{ResourceVersion: "1"}
	_ = wait.PollUntilContextCancel(ctx, rollbackPoll, false, func(ctx context.Context) (bool, error) {
		// Only the Nodes' cache: other resources may be stored in another etcd.
		for _, entry := range caches.entries {
			if cached := (&metav1.ObjectMeta{ResourceVersion: entry.cache.version()}); entry.Resource == "nodes" && Newer(cached, highest) {
				highest = cached
			}
		}
		ctx, cancel := context.WithTimeout(ctx, rollbackPoll)
		defer cancel()
		// An outage is reported by the caches themselves.
		if list, err := nodes.List(ctx, options); err == nil {
			if now := (&metav1.ObjectMeta{ResourceVersion: list.ResourceVersion}); Newer(highest, now) {
				rolledBack = fmt.Errorf("etcd has gone back from revision %s to %s, so the caches must be filled anew", highest.ResourceVersion, now.ResourceVersion)
			} else if Newer(now, highest) {
				highest = now
			}
		}
		return rolledBack != nil, nil
	})
	return rolledBack
}
