package address

import (
	"cmp"
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/kube"
)

// heartbeats owns when the nodes' Leases were seen to change. It watches each by its name, so
// that its cost follows the pools that have a heartbeatTimeout, and not the size of the cluster.
type heartbeats struct {
	client  coordinationclient.LeasesGetter
	watches *kube.Watches[*coordinationv1.Lease]

	mu   sync.Mutex
	seen map[string]heartbeat
}

type heartbeat struct {
	plan.Heartbeat
	// renewed is false while Last is the first sight.
	renewed bool
}

func newHeartbeats(client coordinationclient.LeasesGetter, statusChanged func()) *heartbeats {
	h := &heartbeats{client: client, seen: map[string]heartbeat{}}
	h.watches = kube.NewWatches(func(namespace string) kube.Source[*coordinationv1.LeaseList] { return client.Leases(namespace) },
		&coordinationv1.Lease{}, func(l *coordinationv1.Lease) { *l = coordinationv1.Lease{ObjectMeta: kube.Identity(&l.ObjectMeta)} }, h.note, statusChanged)
	return h
}

func leaseOf(node string) kube.Selection {
	return kube.Selection{Namespace: corev1.NamespaceNodeLease, Fields: fields.OneTermEqualSelector("metadata.name", node).String()}
}

func (h *heartbeats) note(before, after *coordinationv1.Lease) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if after == nil {
		delete(h.seen, before.Name)
		return
	}
	last := h.seen[after.Name]
	if before != nil && last.Version == after.ResourceVersion {
		return
	}
	next := heartbeat{plan.Heartbeat{Version: after.ResourceVersion, Last: time.Now()}, before != nil}
	if next.renewed && last.renewed {
		next.BeforeLast = last.Last
	}
	h.seen[after.Name] = next
}

func (h *heartbeats) watch(ctx context.Context, nodes []string) {
	selections := sets.New[kube.Selection]()
	for _, name := range nodes {
		selections.Insert(leaseOf(name))
	}
	h.watches.Keep(ctx, selections)
	h.mu.Lock()
	defer h.mu.Unlock()
	for name := range h.seen {
		if !selections.Has(leaseOf(name)) {
			delete(h.seen, name)
		}
	}
}

// of leaves out a node whose watch is failing, and returns the first such error.
func (h *heartbeats) of(nodes []string) (beats map[string]plan.Heartbeat, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	beats = make(map[string]plan.Heartbeat, len(nodes))
	for _, name := range nodes {
		if w := h.watches.Get(leaseOf(name)); w != nil && w.Err() != nil {
			err = cmp.Or(err, w.Err())
		} else if seen, ok := h.seen[name]; ok {
			beats[name] = seen.Heartbeat
		}
	}
	return beats, err
}

// read returns the version of a node's Lease from the API server, or "" if there is none.
func (h *heartbeats) read(ctx context.Context, node string) (string, error) {
	lease, err := h.client.Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return "", kube.IgnoreNotFound(err)
	}
	return lease.ResourceVersion, nil
}
