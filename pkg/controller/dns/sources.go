package dns

import (
	"maps"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/dns/internal/plan"
)

// The kinds of source. Ownership records hold these words.
const (
	kindService = "Service"
	kindIngress = "Ingress"
	kindPool    = "AddressPool"
)

var apiVersions = map[string]string{kindService: "v1", kindIngress: "networking.k8s.io/v1", kindPool: "mooring.dev/v1alpha1"}

// object is what is needed of a source once its claims are made.
type object struct {
	reference *corev1.ObjectReference
	// estafette is nil unless that tool's annotations are served.
	estafette *estafetteObject
}

func shareServices(env *controller.Env) *kube.Cache[*corev1.Service] {
	return kube.Share(env.Caches, "services", func() cache.TypedSharedIndexInformer[*corev1.Service] {
		return kube.NewInformer(env.Kube.CoreV1().Services(""), &corev1.Service{}, "", func(s *corev1.Service) {
			*s = corev1.Service{ObjectMeta: trimMeta(&s.ObjectMeta), Spec: corev1.ServiceSpec{Type: s.Spec.Type}, Status: corev1.ServiceStatus{LoadBalancer: s.Status.LoadBalancer}}
		})
	})
}

func shareIngresses(env *controller.Env) *kube.Cache[*networkingv1.Ingress] {
	return kube.Share(env.Caches, "ingresses.networking.k8s.io", func() cache.TypedSharedIndexInformer[*networkingv1.Ingress] {
		return kube.NewInformer(env.Kube.NetworkingV1().Ingresses(""), &networkingv1.Ingress{}, "", func(i *networkingv1.Ingress) {
			*i = networkingv1.Ingress{ObjectMeta: trimMeta(&i.ObjectMeta), Status: i.Status}
		})
	})
}

func trimMeta(full *metav1.ObjectMeta) metav1.ObjectMeta {
	trimmed := kube.Identity(full)
	trimmed.Annotations = maps.Clone(full.Annotations)
	maps.DeleteFunc(trimmed.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, "mooring.dev/") && !strings.HasPrefix(key, estafetteEnabled)
	})
	return trimmed
}

func (c *dnsController) watchSources() {
	regather := func(relevant bool) {
		if relevant {
			c.gatherJob.After(gatherDelay)
		}
	}
	published := func(pool string) bool { p := c.pools.Get(pool); return p != nil && p.Spec.DNS != nil }
	c.services.OnChange(func(before, after *corev1.Service) {
		regather((before != nil && len(before.Annotations) > 0) || (after != nil && len(after.Annotations) > 0))
	})
	c.ingresses.OnChange(func(before, after *networkingv1.Ingress) {
		regather((before != nil && len(before.Annotations) > 0) || (after != nil && len(after.Annotations) > 0))
	})
	c.pools.OnChange(func(before, after *v1alpha1.AddressPool) {
		regather((before != nil && before.Spec.DNS != nil) || (after != nil && after.Spec.DNS != nil))
	})
	c.addresses.OnChange(func(before, after *v1alpha1.PublicAddress) {
		regather((before != nil && published(before.Spec.Pool)) || (after != nil && published(after.Spec.Pool)))
	})
	c.nodes.OnChange(func(before, after *corev1.Node) { regather(c.serves(before) != c.serves(after)) })
}

func (c *dnsController) serves(node *corev1.Node) bool {
	return node != nil && nodeutil.Ready(node) && !nodeutil.Leaving(node, c.LeavingTaints)
}

// readSources fills in the wishes' objects.
func (c *dnsController) readSources(w *wishes) (sources []plan.Source, problems []plan.Problem) {
	w.objects = map[plan.Owner]object{}
	add := func(meta *metav1.ObjectMeta, source plan.Source) {
		legacy := c.readEstafette(meta, &source)
		if source.Hostnames != "" {
			sources, w.objects[source.Owner] = append(sources, source), object{referenceTo(source.Kind, meta), legacy}
		}
	}
	for _, service := range c.services.List() {
		source := annotated(kindService, &service.ObjectMeta)
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			addTarget(&source, ingress.IP, ingress.Hostname)
		}
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			add(&service.ObjectMeta, source)
		} else if source.Hostnames != "" {
			w.objects[source.Owner] = object{reference: referenceTo(kindService, &service.ObjectMeta)}
			problems = append(problems, plan.Problem{Owner: source.Owner, Reason: plan.ReasonBadSetting, Message: "Only a Service of type LoadBalancer gets records"})
		}
	}
	for _, ingress := range c.ingresses.List() {
		source := annotated(kindIngress, &ingress.ObjectMeta)
		for _, target := range ingress.Status.LoadBalancer.Ingress {
			addTarget(&source, target.IP, target.Hostname)
		}
		add(&ingress.ObjectMeta, source)
	}
	live := c.liveAddresses()
	for _, pool := range c.pools.List() {
		if dns := pool.Spec.DNS; dns != nil && w.poolsKnown {
			source := annotated(kindPool, &pool.ObjectMeta)
			source.Hostnames, source.TTL, source.IPs = strings.Join(dns.Hostnames, ","), strconv.Itoa(int(dns.TTLSeconds)), live[pool.Name]
			add(&pool.ObjectMeta, source)
		}
	}
	return sources, problems
}

func referenceTo(kind string, meta *metav1.ObjectMeta) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: apiVersions[kind], Kind: kind, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID}
}

func annotated(kind string, meta *metav1.ObjectMeta) plan.Source {
	return plan.Source{
		Owner: plan.Owner{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}, Created: meta.CreationTimestamp.Time,
		Hostnames: meta.Annotations[v1alpha1.HostnamesAnnotation], TTL: meta.Annotations[v1alpha1.TTLAnnotation], Zones: meta.Annotations[v1alpha1.DNSZoneAnnotation],
	}
}

// addTarget takes the lowest of several hostnames, since a CNAME has one.
func addTarget(source *plan.Source, ip, hostname string) {
	if parsed, err := netip.ParseAddr(ip); err == nil {
		source.IPs = append(source.IPs, parsed.Unmap())
	}
	if hostname != "" && (source.Target == "" || hostname < source.Target) {
		source.Target = hostname
	}
}

// liveAddresses goes by the records, not by the Nodes' labels, which a kubelet can write.
func (c *dnsController) liveAddresses() map[string][]netip.Addr {
	byPool := map[string][]netip.Addr{}
	for _, record := range c.addresses.List() {
		if target := record.Status.Target; record.Status.Phase == v1alpha1.PhaseAttached && target != nil {
			if node := c.nodes.Get(target.NodeName); c.serves(node) && node.Spec.ProviderID == target.ProviderID {
				byPool[record.Spec.Pool] = append(byPool[record.Spec.Pool], addressplan.IP(record))
			}
		}
	}
	return byPool
}
