package address

import (
	"context"
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
)

// pulls owns which new pods have to pull an image. It reads a Node once for each, because the cache has no images.
type pulls struct {
	client corev1client.NodeInterface

	mu    sync.Mutex
	needs map[types.UID]bool
}

// find reports whether it has learnt something.
func (p *pulls) find(ctx context.Context, pod *corev1.Pod) (bool, error) {
	p.mu.Lock()
	_, known := p.needs[pod.UID]
	p.mu.Unlock()
	if known || !pool.MayBePulling(pod) {
		return false, nil
	}
	node, err := p.client.Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading the images of node %s: %w", pod.Spec.NodeName, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.needs[pod.UID] = err == nil && pool.NeedsRegistry(pod, node.Status.Images)
	return true, nil
}

// fillIn takes a pod to be pulling until more is known, and forgets those that have started. It comes after the workloads.
func (p *pulls) fillIn(state *plan.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	state.Pulling = sets.New[types.UID]()
	starting := sets.New[types.UID]()
	for _, workload := range state.Workloads {
		for _, pod := range workload.Pods {
			if !pool.MayBePulling(pod) {
				continue
			}
			starting.Insert(pod.UID)
			if needs, known := p.needs[pod.UID]; needs || !known {
				state.Pulling.Insert(pod.UID)
			}
		}
	}
	maps.DeleteFunc(p.needs, func(uid types.UID, _ bool) bool { return !starting.Has(uid) })
}
