package address

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/kube/lenient"
)

// syncPool keeps a pool's finalizer, and publishes the last plan's report on it.
func (c *addressController) syncPool(ctx context.Context, name string) error {
	pool := c.poolCache.Get(name)
	if c.DryRun {
		return nil
	}
	if pool == nil {
		return c.createOwnPool(ctx, name)
	}
	report := c.reports.Load().Pools[name]
	current := report != nil && report.Ready != nil && report.UID == pool.UID && report.Generation == pool.Generation

	client := c.Mooring.MooringV1alpha1().AddressPools()
	next := c.withOwnSelectors(pool)
	var err error
	switch held := slices.Contains(pool.Finalizers, v1alpha1.PoolFinalizer); {
	case !held && pool.DeletionTimestamp == nil:
		next, err = kube.SetFinalizer(ctx, client, pool, v1alpha1.PoolFinalizer, true)
	case held && current && report.Cleared:
		next, err = kube.SetFinalizer(ctx, client, pool, v1alpha1.PoolFinalizer, false)
	case current && report.Confirmed && record.ConfirmsRelease(pool.Annotations):
		next, err = kube.SetAnnotation(ctx, client, pool, v1alpha1.ConfirmReleaseAnnotation, nil)
	case !equality.Semantic.DeepEqual(pool, next) && lenient.Problem(pool) == nil:
		next, err = client.Update(ctx, next, metav1.UpdateOptions{})
	case current:
		if next.Status = report.Status(&pool.Status, time.Now()); equality.Semantic.DeepEqual(pool.Status, next.Status) {
			return nil
		}
		if next, err = client.UpdateStatus(ctx, next, metav1.UpdateOptions{}); err == nil {
			c.reportConditions(pool, next, report)
		}
	}
	if kube.Gone(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("writing AddressPool %s: %w", name, err)
	}
	c.poolCache.Wrote(next)
	return nil
}

func (c *addressController) createOwnPool(ctx context.Context, name string) error {
	if c.Pool == nil || c.Pool.Name != name {
		return nil
	}
	_, err := c.Mooring.MooringV1alpha1().AddressPools().Create(ctx, c.Pool, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating AddressPool %s: %w", name, err)
	}
	klog.FromContext(ctx).V(2).Info("Created the pool", "pool", klog.KObj(c.Pool))
	return nil
}

// withOwnPool plans with the pool that the command line asks for, even before it is written.
func (c *addressController) withOwnPool(pools []*v1alpha1.AddressPool) []*v1alpha1.AddressPool {
	if c.Pool == nil {
		return pools
	}
	i := slices.IndexFunc(pools, func(p *v1alpha1.AddressPool) bool { return p.Name == c.Pool.Name })
	switch {
	case i >= 0:
		pools[i] = c.withOwnSelectors(pools[i])
	case c.DryRun:
		pools = append(pools, c.Pool)
	}
	return pools
}

// withOwnSelectors returns a copy of the pool, with what the command line sets if it is that pool.
func (c *addressController) withOwnSelectors(pool *v1alpha1.AddressPool) *v1alpha1.AddressPool {
	pool = pool.DeepCopy()
	if c.Pool != nil && c.Pool.Name == pool.Name {
		pool.Spec.NodeSelector, pool.Spec.AddressSelector = c.Pool.Spec.NodeSelector, c.Pool.Spec.AddressSelector
		for key, value := range c.Pool.Annotations {
			metav1.SetMetaDataAnnotation(&pool.ObjectMeta, key, value)
		}
	}
	return pool
}
