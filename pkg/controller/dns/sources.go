package dns

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/controller/dns/plan"
	"mooring.dev/mooring/pkg/kube"
)

// The kinds of source. These strings are stored in the ownership records.
const (
	kindService = "Service"
	kindIngress = "Ingress"
	kindGateway = "Gateway"
	kindPool    = "AddressPool"
)

var apiVersions = map[string]string{kindService: "v1", kindIngress: "networking.k8s.io/v1", kindGateway: gatewayResource.GroupVersion().String(), kindPool: "mooring.dev/v1alpha1"}

// ipAddressTypeAnnotations are how the AWS Load Balancer Controller is asked for IPv6. A load balancer's hostname does not show it.
var ipAddressTypeAnnotations = []string{"alb.ingress.kubernetes.io/ip-address-type", "service.beta.kubernetes.io/aws-load-balancer-ip-address-type"}

// object is what the controller keeps of a source, for reporting on it.
type object struct {
	reference *corev1.ObjectReference
	// estafette is nil unless the object is published through estafette's annotations.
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
		return !strings.HasPrefix(key, "mooring.dev/") && !strings.HasPrefix(key, estafetteEnabled) && !slices.Contains(ipAddressTypeAnnotations, key)
	})
	return trimmed
}

func (c *dnsController) watchSources() {
	resync := func() { c.sourceJob.After(batchDelay) }
	onRelevantChange(c.services, hasAnnotations, resync)
	onRelevantChange(c.ingresses, hasAnnotations, resync)
	onRelevantChange(c.gateways, hasAnnotations, resync)
	onRelevantChange(c.pools, func(pool *v1alpha1.AddressPool) bool { return pool.Spec.DNS != nil }, resync)
	onRelevantChange(c.addresses, func(record *v1alpha1.PublicAddress) bool {
		return hasDNS(c.pools.Get(record.Spec.Pool)) || addressrecord.ReverseNameOf(record) != ""
	}, resync)
	c.nodes.OnChange(func(before, after *corev1.Node) {
		if before == nil || after == nil || kube.NodeFit(before) != kube.NodeFit(after) ||
			kube.NodeLeaving(before, c.LeavingTaints) != kube.NodeLeaving(after, c.LeavingTaints) {
			resync()
		}
	})
}

// onRelevantChange calls handle for each change to an object that was relevant before the change, or is after it.
func onRelevantChange[T kube.Object](objects *kube.Cache[T], relevant func(T) bool, handle func()) {
	var none T
	objects.OnChange(func(before, after T) {
		if (before != none && relevant(before)) || (after != none && relevant(after)) {
			handle()
		}
	})
}

// hasAnnotations relies on trimMeta, which keeps only the annotations that the controller reads.
func hasAnnotations[T kube.Object](object T) bool { return len(object.GetAnnotations()) > 0 }

func hasDNS(pool *v1alpha1.AddressPool) bool {
	return pool != nil && pool.Spec.DNS != nil && pool.DeletionTimestamp == nil
}

// readSources returns what each Service, Ingress, Gateway and pool asks for. It also fills in desired.objects.
func (c *dnsController) readSources(desired *desiredState) (sources []plan.Source, problems []plan.Problem) {
	desired.objects = map[plan.Owner]object{}
	add := func(meta *metav1.ObjectMeta, source plan.Source) {
		legacy := c.readEstafette(meta, &source)
		if source.Hostnames != "" {
			sources, desired.objects[source.Owner] = append(sources, source), object{referenceTo(source.Kind, meta), legacy}
		}
	}
	for _, service := range c.services.List() {
		source := sourceFromAnnotations(kindService, &service.ObjectMeta)
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			for _, ingress := range service.Status.LoadBalancer.Ingress {
				addTarget(&source, ingress.IP, ingress.Hostname)
			}
		} else if source.Hostnames != "" {
			problems = append(problems, plan.Problem{Owner: source.Owner, Reason: plan.ReasonBadSetting, Message: "Only a Service of type LoadBalancer gets records"})
		}
		add(&service.ObjectMeta, source)
	}
	for _, ingress := range c.ingresses.List() {
		source := sourceFromAnnotations(kindIngress, &ingress.ObjectMeta)
		for _, target := range ingress.Status.LoadBalancer.Ingress {
			addTarget(&source, target.IP, target.Hostname)
		}
		add(&ingress.ObjectMeta, source)
	}
	for _, gateway := range c.gateways.List() {
		add(gatewaySource(gateway))
	}
	if !slices.Contains(desired.knownKinds, kindPool) {
		return sources, problems
	}
	poolSources, poolProblems := c.readPools(desired)
	return append(sources, poolSources...), append(problems, poolProblems...)
}

func referenceTo(kind string, meta *metav1.ObjectMeta) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: apiVersions[kind], Kind: kind, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID}
}

func sourceFromAnnotations(kind string, meta *metav1.ObjectMeta) plan.Source {
	return plan.Source{
		Owner: plan.Owner{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}, Created: meta.CreationTimestamp.Time,
		Hostnames: meta.Annotations[v1alpha1.HostnamesAnnotation], TTL: meta.Annotations[v1alpha1.TTLAnnotation], Zones: meta.Annotations[v1alpha1.DNSZoneAnnotation],
		Share: meta.Annotations[v1alpha1.DNSShareAnnotation], OwnTargets: []string{},
		DualStack: slices.ContainsFunc(ipAddressTypeAnnotations, func(key string) bool { return strings.HasPrefix(meta.Annotations[key], "dualstack") }),
	}
}

// addTarget adds a load balancer's IP or hostname. Of several hostnames it keeps the first in sort order, because a CNAME has one target.
func addTarget(source *plan.Source, ip, hostname string) {
	if parsed, err := netip.ParseAddr(ip); err == nil {
		source.IPs, source.OwnTargets = append(source.IPs, parsed.Unmap()), append(source.OwnTargets, parsed.Unmap().String())
	}
	if hostname != "" {
		source.OwnTargets = append(source.OwnTargets, hostname)
	}
	if hostname != "" && (source.Target == "" || hostname < source.Target) {
		source.Target = hostname
	}
}
