package gateway

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
)

// maxStaleness is how long the gateway goes on with what it last knew, while a watch fails.
const maxStaleness = 10 * time.Minute

// pods knows the clients, and the gateway's own pod.
type pods struct {
	watches *kube.Watches[*corev1.Pod]
	own     kube.Selection

	mu           sync.Mutex
	from         sets.Set[kube.Selection]
	failingSince map[kube.Selection]time.Time
	// current is nil after a change, until it is next needed.
	current *roster
}

// roster is what is known at one moment.
type roster struct {
	clients map[netip.Addr]*corev1.Pod
	// starting is true if some client's IP may be missing from it.
	starting bool
	// address is the one that the gateway was told, if its node holds that.
	address netip.Addr
	// listed is true once each watch has synced or failed.
	listed bool
	// problem is why some clients are not known, and blind is true if none is.
	problem error
	blind   bool
	// outdated is closed at the next change.
	outdated chan struct{}
}

func newPods(client corev1client.PodsGetter, namespace, name string) *pods {
	p := &pods{own: kube.Selection{Namespace: namespace, Fields: fields.OneTermEqualSelector("metadata.name", name).String()}}
	p.watches = kube.NewWatches(kube.PodSource(client), &corev1.Pod{}, trimPod, func(_, _ *corev1.Pod) { p.outdate() }, p.outdate)
	return p
}

func trimPod(pod *corev1.Pod) {
	trimmed := corev1.Pod{
		ObjectMeta: kube.Identity(&pod.ObjectMeta), Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs},
	}
	if gate := pool.PodCondition(pod, v1alpha1.PodAddressCondition); gate.Type != "" {
		trimmed.Status.Conditions = []corev1.PodCondition{gate}
	}
	*pod = trimmed
}

// watch has these pods be the clients from now on. It is called every second, and so also notices a watch that has failed for too long.
func (p *pods) watch(ctx context.Context, from sets.Set[kube.Selection]) {
	p.mu.Lock()
	selections, failing := from.Clone().Insert(p.own), map[kube.Selection]time.Time{}
	p.watches.Keep(ctx, selections)
	for selection := range selections {
		if since, known := p.failingSince[selection]; p.watches.Get(selection).Err() != nil {
			if failing[selection] = since; !known {
				failing[selection] = time.Now()
			}
		}
	}
	changed := !from.Equal(p.from) || len(failing)+len(p.failingSince) > 0
	p.from, p.failingSince = from, failing
	p.mu.Unlock()
	if changed {
		p.outdate()
	}
}

func (p *pods) outdate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		close(p.current.outdated)
		p.current = nil
	}
}

func (p *pods) roster() *roster {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		return p.current
	}
	r := &roster{clients: map[netip.Addr]*corev1.Pod{}, listed: true, blind: true, outdated: make(chan struct{})}
	list := func(selection kube.Selection) []*corev1.Pod {
		watch := p.watches.Get(selection)
		r.listed = r.listed && (watch.Synced() || watch.Err() != nil)
		if since, failing := p.failingSince[selection]; failing && watch.Err() != nil && (!watch.Synced() || time.Since(since) > maxStaleness) {
			r.problem = fmt.Errorf("the gateway cannot list the pods of the namespace %s: %w", selection.Namespace, watch.Err())
			return nil
		}
		r.blind = r.blind && selection == p.own
		return watch.List()
	}
	for _, own := range list(p.own) {
		if pool.HasItsAddress(own) {
			r.address = pool.Told(own)
		}
	}
	for selection := range p.from {
		for _, pod := range list(selection) {
			r.add(pod)
		}
	}
	r.starting = r.starting || !r.listed
	p.current = r
	return r
}

func (r *roster) add(pod *corev1.Pod) {
	if pod.Spec.HostNetwork || pod.Spec.NodeName == "" || pool.Ended(pod) {
		return
	}
	r.starting = r.starting || (pod.Status.PodIP == "" && pod.DeletionTimestamp == nil)
	for _, text := range append([]corev1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
		ip, err := netip.ParseAddr(text.IP)
		if other := r.clients[ip]; err == nil && (other == nil || other.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			r.clients[ip] = pod
		}
	}
}

// client returns the pod that has the IP, or nil. One on a dead node never ends, and its IP may pass to another once its grace period is over.
func (r *roster) client(ip netip.Addr) *corev1.Pod {
	if pod := r.clients[ip]; pod != nil && (pod.DeletionTimestamp == nil || time.Now().Before(pod.DeletionTimestamp.Time)) {
		return pod
	}
	return nil
}

// awaitClient allows for a pod that connects before its kubelet has reported its IP.
func (p *pods) awaitClient(ctx context.Context, ip netip.Addr) *corev1.Pod {
	for {
		r := p.roster()
		if pod := r.client(ip); pod != nil || !r.starting {
			return pod
		}
		select {
		case <-r.outdated:
		case <-ctx.Done():
			return nil
		}
	}
}
