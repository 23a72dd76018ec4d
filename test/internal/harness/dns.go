package harness

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/simulator"
)

// Answers maps "NAME TYPE" to the values, with spaces between them.
type Answers = map[string]string

// DNSActions returns the cloud's names for listing and for changing records.
func (f *Fixture) DNSActions() (list, change string) {
	if f.Cloud.Kind() == simulator.AWS {
		return "route53:ListResourceRecordSets", "route53:ChangeResourceRecordSets"
	}
	return "dns.resourceRecordSets.list", "dns.changes.create"
}

// Zone makes the public zone example.com, and turns on the dns controller for it alone.
func (f *Fixture) Zone() string {
	id := f.Cloud.AddZone("example.com", false)
	f.Env = append(f.Env, "MOORING_CONTROLLERS=dns", "MOORING_DNS_ZONE="+id, "MOORING_DNS_RESYNC_PERIOD=400ms")
	return id
}

// Service applies a LoadBalancer Service with the annotations, given as YAML, and the IPs or hostnames.
func (f *Fixture) Service(name, annotations string, targets ...string) {
	f.TB.Helper()
	f.Must(f.Apply(f.TB.Context(), fmt.Appendf(nil, `apiVersion: v1
kind: Service
metadata: {name: %s, namespace: default, annotations: {%s}}
spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 443}]}`, name, annotations)))
	f.Balance(name, targets...)
}

// Balance sets a Service's IPs or hostnames, as a cloud controller manager would.
func (f *Fixture) Balance(name string, targets ...string) {
	f.TB.Helper()
	client := f.Kube.CoreV1().Services("default")
	service, err := client.Get(f.TB.Context(), name, metav1.GetOptions{})
	f.Must(err)
	service.Status.LoadBalancer.Ingress, service.ResourceVersion = nil, ""
	for _, target := range targets {
		ip, hostname := ipOrHostname(target)
		service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: ip, Hostname: hostname})
	}
	_, err = client.UpdateStatus(f.TB.Context(), service, metav1.UpdateOptions{})
	f.Must(err)
}

// Ingress is Service for an Ingress.
func (f *Fixture) Ingress(name, annotations string, targets ...string) {
	f.TB.Helper()
	f.Must(f.Apply(f.TB.Context(), fmt.Appendf(nil, `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %s, namespace: default, annotations: {%s}}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}`, name, annotations)))
	client := f.Kube.NetworkingV1().Ingresses("default")
	ingress, err := client.Get(f.TB.Context(), name, metav1.GetOptions{})
	f.Must(err)
	ingress.Status.LoadBalancer.Ingress, ingress.ResourceVersion = nil, ""
	for _, target := range targets {
		ip, hostname := ipOrHostname(target)
		ingress.Status.LoadBalancer.Ingress = append(ingress.Status.LoadBalancer.Ingress, networkingv1.IngressLoadBalancerIngress{IP: ip, Hostname: hostname})
	}
	_, err = client.UpdateStatus(f.TB.Context(), ingress, metav1.UpdateOptions{})
	f.Must(err)
}

func ipOrHostname(target string) (ip, hostname string) {
	if _, err := netip.ParseAddr(target); err == nil {
		return target, ""
	}
	return "", target
}

// Answers returns a zone's address records, with ".example.com." cut off their names.
func (f *Fixture) Answers(zone string) Answers {
	answers := Answers{}
	for _, r := range f.Cloud.Records(zone) {
		if slices.Contains([]string{"A", "AAAA", "CNAME"}, r.Type) {
			answers[strings.TrimSuffix(r.Name, ".example.com.")+" "+r.Type] = r.Alias + strings.Join(r.Values, " ")
		}
	}
	return answers
}

// AwaitAnswers waits until a zone has exactly these address records.
func (f *Fixture) AwaitAnswers(zone string, want Answers) {
	f.TB.Helper()
	f.Eventually(func() error {
		if got := f.Answers(zone); !maps.Equal(got, want) {
			return fmt.Errorf("the zone has %v, not %v", got, want)
		}
		return nil
	})
}

// ZoneUnchanged fails if Mooring changes a record during the action, or while it lists zones a few more times.
func (f *Fixture) ZoneUnchanged(action func()) {
	f.TB.Helper()
	before := len(f.Cloud.RecordChanges())
	action()
	list, _ := f.DNSActions()
	want := f.CallsOf(list) + 4
	f.Until("the zone is listed again", func() bool { return f.CallsOf(list) >= want })
	if made := f.Cloud.RecordChanges()[before:]; len(made) > 0 {
		f.TB.Fatalf("Mooring changed %+v", made)
	}
}

// Named returns the annotation that asks for these names.
func Named(hostnames string) string { return fmt.Sprintf("mooring.dev/hostnames: %q", hostnames) }

// Record returns a record in the zone example.com.
func Record(name, kind string, values ...string) simulator.Record {
	return simulator.Record{Name: name + ".example.com.", Type: kind, TTL: 300, Values: values}
}
