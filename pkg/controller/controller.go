// Package controller holds what Mooring's controllers share: their environment,
// and the runner of their workqueues.
package controller

import (
	"context"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/client/clientset/versioned"
	informers "mooring.dev/mooring/pkg/client/informers/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/leaderelection"
)

// Interface is a controller. Its constructor asks for caches and starts nothing.
type Interface interface {
	// Synced reports whether the controller's caches are filled.
	Synced() bool
	// Run works until ctx ends, and returns once its workers have stopped.
	// It is called once, on the leader, after Synced.
	Run(ctx context.Context)
}

// Env is what the manager gives each controller.
type Env struct {
	Kube     kubernetes.Interface
	Metadata metadata.Interface
	Mooring  versioned.Interface
	Caches   *kube.Caches
	Events   record.EventRecorder

	// Workers is the size of each queue's pool of workers.
	Workers int
	// DryRun asks for changes to be logged instead of made.
	DryRun bool
	// LastOutage is when the API server last failed to answer.
	LastOutage func() time.Time
	// Term is nil without leader election.
	Term *leaderelection.Elector
}

// Nodes returns the shared Node cache.
func (e *Env) Nodes() *kube.Nodes {
	return kube.ShareNodes(e.Caches, e.Kube.CoreV1().Nodes(), e.Metadata, e.DryRun)
}

// AddressPools returns the shared AddressPool cache.
func (e *Env) AddressPools() *kube.Cache[*v1alpha1.AddressPool] {
	return kube.Share(e.Caches, "addresspools.mooring.dev", func() cache.TypedSharedIndexInformer[*v1alpha1.AddressPool] {
		return informers.NewTypedAddressPoolInformer(e.Mooring, 0, nil)
	})
}

// PublicAddresses returns the shared PublicAddress cache.
func (e *Env) PublicAddresses() *kube.Cache[*v1alpha1.PublicAddress] {
	return kube.Share(e.Caches, "publicaddresses.mooring.dev", func() cache.TypedSharedIndexInformer[*v1alpha1.PublicAddress] {
		return kube.NewInformer(e.Mooring.MooringV1alpha1().PublicAddresses(), &v1alpha1.PublicAddress{}, "", func(a *v1alpha1.PublicAddress) { a.ManagedFields = nil })
	})
}
