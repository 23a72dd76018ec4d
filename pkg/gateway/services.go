package gateway

import (
	"context"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	networkingclient "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/klog/v2"
)

// serviceRanges knows where the cluster's ClusterIPs are. Some clusters take them from a range that looks public.
type serviceRanges struct {
	client networkingclient.ServiceCIDRsGetter
	known  atomic.Pointer[[]netip.Prefix]
	// answered is true once the API server has given the list, or has said that it never will.
	answered atomic.Bool
}

func newServiceRanges(client networkingclient.ServiceCIDRsGetter) *serviceRanges {
	s := &serviceRanges{client: client}
	var apiServer []netip.Prefix
	// A cluster before 1.33 has no ServiceCIDRs, but tells each pod the API server's ClusterIP.
	if ip, err := netip.ParseAddr(os.Getenv("KUBERNETES_SERVICE_HOST")); err == nil {
		apiServer = append(apiServer, netip.PrefixFrom(ip, ip.BitLen()))
	}
	s.known.Store(&apiServer)
	return s
}

func (s *serviceRanges) get() []netip.Prefix { return *s.known.Load() }

func (s *serviceRanges) run(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		s.refresh(ctx)
		return s.answered.Load(), nil
	})
	wait.UntilWithContext(ctx, s.refresh, time.Minute)
}

// refresh keeps what is known if the list fails.
func (s *serviceRanges) refresh(ctx context.Context) {
	list, err := s.client.ServiceCIDRs().List(ctx, metav1.ListOptions{})
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		defer s.answered.Store(true)
	}
	if err != nil || len(list.Items) == 0 {
		klog.FromContext(ctx).V(2).Info("The cluster's ServiceCIDRs are not known", "err", err)
		return
	}
	var ranges []netip.Prefix
	for _, item := range list.Items {
		for _, text := range item.Spec.CIDRs {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				ranges = append(ranges, prefix)
			}
		}
	}
	s.known.Store(&ranges)
}
