package podcidr

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/podcidr/cidrrange"
	"mooring.dev/mooring/pkg/kube"
)

// The reasons why a range with free blocks gives out none.
const reasonOtherAllocator, reasonServiceRangeUnknown = "OtherAllocator", "ServiceRangeUnknown"

const (
	rivalLease = "node-ipam-controller"
	// clockSkew is how far behind another machine's clock is taken to be at most.
	clockSkew = time.Minute
)

// rival is another allocator, for as long as it renews its Lease.
type rival struct {
	lease string
	until time.Time
}

func (r rival) String() string {
	return fmt.Sprintf("node-ipam-controller holds the Lease %s, and two allocators could give out one block; stop it, or take the same lease", r.lease)
}

func shareRivalLeases(env *controller.Env) *kube.Cache[*coordinationv1.Lease] {
	return kube.Share(env.Caches, "leases.coordination.k8s.io", func() cache.TypedSharedIndexInformer[*coordinationv1.Lease] {
		return kube.NewInformer(env.Kube.CoordinationV1().Leases(""), &coordinationv1.Lease{}, "metadata.name="+rivalLease, func(*coordinationv1.Lease) {})
	})
}

// rivalChanged also waits after a release, since the rival's last writes may not be in the cache yet.
func (c *podCIDRController) rivalChanged(ctx context.Context, before, after *coordinationv1.Lease) {
	held := func(lease *coordinationv1.Lease) bool {
		return lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") != ""
	}
	lease := kube.Latest(before, after)
	if c.Term.Is(lease) || (!held(before) && !held(after)) {
		return
	}
	renewed := time.Now()
	if at := lease.Spec.RenewTime; before == nil && at != nil && time.Since(at.Time) > clockSkew {
		renewed = at.Add(clockSkew)
	}
	next := rival{klog.KObj(lease).String(), renewed.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 15)) * time.Second)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !next.until.After(time.Now()) || !next.until.After(c.rival.until) {
		return
	}
	if !c.rival.until.After(time.Now()) {
		klog.FromContext(ctx).Info("Waiting for another allocator", "reason", next.String())
		c.rangeJob.Now()
	}
	c.rival = next
}

// findServiceIP is for clusters whose ServiceCIDRs cannot be read. One IP of the Service range is still known.
func (c *podCIDRController) findServiceIP(ctx context.Context) error {
	if len(c.serviceCIDRs.List()) > 0 {
		return nil
	}
	service, err := c.Kube.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the API server's Service: %w", err)
	}
	if ip, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
		c.ServiceIP = ip
	}
	return nil
}

// unknownServiceRange returns why the range may give out Service IPs, or "".
func (c *podCIDRController) unknownServiceRange(r *cidrrange.Range) string {
	holdsIP := func(p netip.Prefix) bool { return p.Contains(c.ServiceIP) }
	if !slices.ContainsFunc(r.Prefixes, holdsIP) || slices.ContainsFunc(c.ServiceRanges, holdsIP) || len(c.serviceCIDRs.List()) > 0 {
		return ""
	}
	return fmt.Sprintf("ClusterCIDR %s contains the API server's Service IP %s, and ServiceCIDRs cannot be read; set --service-cluster-ip-range", r.Name, c.ServiceIP)
}
