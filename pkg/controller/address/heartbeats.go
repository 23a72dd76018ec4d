package address

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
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

// fewLeases is the most that are watched by name, at 120 KiB each. For more, one watch of all is cheaper.
const fewLeases = 32

// heartbeats owns when the nodes' Leases were seen to change.
type heartbeats struct {
	client  coordinationclient.LeasesGetter
	watches *kube.Watches[*coordinationv1.Lease]

	mu   sync.Mutex
	seen map[string]plan.Heartbeat
}

func newHeartbeats(client coordinationclient.LeasesGetter, statusChanged func()) *heartbeats {
	h := &heartbeats{client: client, seen: map[string]plan.Heartbeat{}}
	h.watches = kube.NewWatches(func(namespace string) kube.Source[*coordinationv1.LeaseList] { return client.Leases(namespace) },
		&coordinationv1.Lease{}, func(l *coordinationv1.Lease) { *l = coordinationv1.Lease{ObjectMeta: kube.Identity(&l.ObjectMeta)} }, h.note, statusChanged)
	return h
}

// leaseOf returns the watch that has a node's Lease, if that many are wanted.
func leaseOf(node string, wanted int) kube.Selection {
	if wanted > fewLeases {
		return kube.Selection{Namespace: corev1.NamespaceNodeLease}
	}
	return kube.Selection{Namespace: corev1.NamespaceNodeLease, Fields: fields.OneTermEqualSelector("metadata.name", node).String()}
}

func (h *heartbeats) note(before, after *coordinationv1.Lease) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if after == nil {
		delete(h.seen, before.Name)
	} else if h.seen[after.Name].Version != after.ResourceVersion {
		h.seen[after.Name] = plan.Heartbeat{Version: after.ResourceVersion, Last: time.Now(), Renewed: before != nil}
	}
}

func (h *heartbeats) watch(ctx context.Context, nodes map[string]netip.Addr) {
	selections := sets.New[kube.Selection]()
	for name := range nodes {
		selections.Insert(leaseOf(name, len(nodes)))
	}
	h.watches.Keep(ctx, selections)
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.seen, func(name string, _ plan.Heartbeat) bool { return !selections.Has(leaseOf(name, len(nodes))) })
}

// of leaves out a node whose watch is failing, and returns the first such error.
func (h *heartbeats) of(nodes map[string]netip.Addr) (beats map[string]plan.Heartbeat, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	beats = make(map[string]plan.Heartbeat, len(nodes))
	for name := range nodes {
		if w := h.watches.Get(leaseOf(name, len(nodes))); w != nil && w.Err() != nil {
			err = cmp.Or(err, w.Err())
		} else if seen, ok := h.seen[name]; ok {
			beats[name] = seen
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
