package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/gateway/rules"
	"mooring.dev/mooring/pkg/kube"
)

// maxStaleness is how long the gateway goes on with what it last knew, while a watch fails.
const maxStaleness = 10 * time.Minute

// client is one version of a pod that may connect.
type client struct {
	pod *corev1.Pod
	// matched saves going through the rules for each connection.
	matched atomic.Pointer[matchedRules]
}

type matchedRules struct {
	config *rules.Config
	rules  rules.Set
}

// rules returns those that select the pod. c may be nil.
func (c *client) rules(config *rules.Config) rules.Set {
	if c == nil {
		return nil
	}
	matched := c.matched.Load()
	if matched == nil || matched.config != config {
		matched = &matchedRules{config, config.For(c.pod)}
		c.matched.Store(matched)
	}
	return matched.rules
}

func (c *client) name() string { return c.pod.Namespace + "/" + c.pod.Name }

// pods knows the gateway's own pod, and every pod in the rules' namespaces. A pod that no rule selects matters too:
// it may have taken over the IP that a listed pod's status still shows.
type pods struct {
	clients, own *kube.Watches[*corev1.Pod]
	ownSelection kube.Selection

	mu sync.Mutex
	// byIP has the pods whose status shows each IP. Those that show none yet are under the zero value.
	byIP map[netip.Addr][]*client
	// namespaces are watched. failingSince has the watches that fail, the own pod's among them.
	namespaces   sets.Set[string]
	failingSince map[kube.Selection]time.Time
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// newPods tells ownPodChanged of each change to the gateway's own pod.
func newPods(api corev1client.PodsGetter, namespace, name string, ownPodChanged func(*corev1.Pod)) *pods {
	p := &pods{byIP: map[netip.Addr][]*client{}, changed: make(chan struct{})}
	p.ownSelection = kube.Selection{Namespace: namespace, Fields: fields.OneTermEqualSelector("metadata.name", name).String()}
	p.own = kube.NewWatches(kube.PodSource(api), &corev1.Pod{}, trimPod, func(_, after *corev1.Pod) { ownPodChanged(after) }, func() {})
	p.clients = kube.NewWatches(kube.PodSource(api), &corev1.Pod{}, trimPod, p.index, func() { p.index(nil, nil) })
	return p
}

func trimPod(pod *corev1.Pod) {
	trimmed := corev1.Pod{
		ObjectMeta: kube.Identity(&pod.ObjectMeta),
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, ServiceAccountName: pod.Spec.ServiceAccountName},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs},
	}
	trimmed.Labels = pod.Labels
	if gate := pool.PodCondition(pod, v1alpha1.PodAddressCondition); gate.Type != "" {
		trimmed.Status.Conditions = []corev1.PodCondition{gate}
	}
	// A pod without a sandbox has no network, whatever IP its status still shows.
	if pool.PodCondition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse {
		trimmed.Status.PodIP, trimmed.Status.PodIPs = "", nil
	}
	*pod = trimmed
}

// keysOf returns where byIP has the pod, which may be nil.
func keysOf(pod *corev1.Pod) []netip.Addr {
	if pod == nil || pod.Spec.HostNetwork || pod.Spec.NodeName == "" || pool.Ended(pod) {
		return nil
	}
	primary, _ := netip.ParseAddr(pod.Status.PodIP)
	keys := []netip.Addr{primary}
	for _, other := range pod.Status.PodIPs {
		if ip, err := netip.ParseAddr(other.IP); err == nil && ip != primary {
			keys = append(keys, ip)
		}
	}
	return keys
}

func (p *pods) index(before, after *corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ip := range keysOf(before) {
		p.forget(ip, func(c *client) bool { return c.pod.UID == before.UID })
	}
	for _, ip := range keysOf(after) {
		if p.namespaces.Has(after.Namespace) {
			p.byIP[ip] = append(p.byIP[ip], &client{pod: after})
		}
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

// forget needs p.mu.
func (p *pods) forget(ip netip.Addr, gone func(*client) bool) {
	p.byIP[ip] = slices.DeleteFunc(p.byIP[ip], gone)
	if len(p.byIP[ip]) == 0 {
		delete(p.byIP, ip)
	}
}

// watch has these namespaces watched from now on. It is called every second, and so also notices a watch that has failed for too long.
func (p *pods) watch(ctx context.Context, namespaces sets.Set[string]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !namespaces.IsSuperset(p.namespaces) {
		for ip := range p.byIP {
			p.forget(ip, func(c *client) bool { return !namespaces.Has(c.pod.Namespace) })
		}
	}
	p.namespaces = namespaces
	selections := sets.New[kube.Selection]()
	for namespace := range namespaces {
		selections.Insert(kube.Selection{Namespace: namespace})
	}
	p.clients.Keep(ctx, selections)
	p.own.Keep(ctx, sets.New(p.ownSelection))

	failingSince := map[kube.Selection]time.Time{}
	for selection := range selections.Insert(p.ownSelection) {
		if p.watchOf(selection).Err() != nil {
			failingSince[selection] = cmp.Or(p.failingSince[selection], time.Now())
		}
	}
	p.failingSince = failingSince
}

func (p *pods) watchOf(selection kube.Selection) *kube.Watch[*corev1.Pod] {
	if selection == p.ownSelection {
		return p.own.Get(selection)
	}
	return p.clients.Get(selection)
}

// distrust returns why a watch's pods are not to be believed, or nil. It needs p.mu.
func (p *pods) distrust(selection kube.Selection) error {
	since, failing := p.failingSince[selection]
	if !failing {
		return nil
	}
	watch := p.watchOf(selection)
	if err := watch.Err(); err != nil && (!watch.Synced() || time.Since(since) > maxStaleness) {
		return fmt.Errorf("the gateway cannot list the pods of the namespace %s: %w", selection.Namespace, err)
	}
	return nil
}

// health is how well the clients are known.
type health struct {
	// listed is true once each watch has synced or failed.
	listed bool
	// problem is why some clients are not known, and blind is true if none is.
	problem error
	blind   bool
}

func (p *pods) health() health {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := health{listed: p.namespaces != nil, blind: len(p.namespaces) > 0}
	for namespace := range p.namespaces {
		selection := kube.Selection{Namespace: namespace}
		watch := p.watchOf(selection)
		h.listed = h.listed && (watch.Synced() || watch.Err() != nil)
		problem := p.distrust(selection)
		h.problem = cmp.Or(h.problem, problem)
		h.blind = h.blind && problem != nil
	}
	return h
}

// ownAddress returns the address that the gateway was told, if its node is known to hold that address.
func (p *pods) ownAddress() netip.Addr {
	p.mu.Lock()
	defer p.mu.Unlock()
	watch := p.watchOf(p.ownSelection)
	if watch == nil || p.distrust(p.ownSelection) != nil {
		return netip.Addr{}
	}
	for _, pod := range watch.List() {
		if pool.HasItsAddress(pod) {
			return pool.Told(pod)
		}
	}
	return netip.Addr{}
}

// clientAt returns the newest pod whose status shows the IP, or nil.
func (p *pods) clientAt(ip netip.Addr) (newest *client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.byIP[ip] {
		// A pod on a dead node never ends, and its IP may pass to another pod once its grace period is over.
		overdue := c.pod.DeletionTimestamp != nil && time.Now().After(c.pod.DeletionTimestamp.Time)
		if overdue || p.distrust(kube.Selection{Namespace: c.pod.Namespace}) != nil {
			continue
		}
		if newest == nil || !c.pod.CreationTimestamp.Before(&newest.pod.CreationTimestamp) {
			newest = c
		}
	}
	return newest
}

// listedWithoutIP returns the names of the pods that some rule selects, and whose status shows no IP yet.
func (p *pods) listedWithoutIP(config *rules.Config) (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.byIP[netip.Addr{}] {
		if c.pod.DeletionTimestamp == nil && len(c.rules(config)) > 0 {
			names = append(names, c.name())
		}
	}
	return names
}

// awaitClient is clientAt, but allows for a pod that connects before its kubelet has reported its IP.
func (p *pods) awaitClient(ctx context.Context, ip netip.Addr, config *rules.Config) *client {
	for {
		p.mu.Lock()
		changed := p.changed
		p.mu.Unlock()
		mayYetShow := len(p.listedWithoutIP(config)) > 0 || !p.health().listed
		c := p.clientAt(ip)
		if len(c.rules(config)) > 0 || !mayYetShow {
			return c
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return c
		}
	}
}
