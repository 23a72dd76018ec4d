package plugin

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"mooring.dev/mooring/pkg/kube"
)

// checkSNAT finds the network plugin's settings under which a pod's traffic does not leave through its node's address.
func (p *plugin) checkSNAT(ctx context.Context, d *diagnosis, subject string, pods []*corev1.Pod) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Spec.HostNetwork })
	if len(pods) == 0 {
		return
	}
	cni, err := p.kube.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "aws-node", metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		d.addUnknown(subject+", source address", err.Error())
		return
	}
	env := map[string]string{}
	for _, container := range cni.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			env[variable.Name] = strings.ToLower(strings.TrimSpace(variable.Value))
		}
	}
	agent, err := p.kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "ip-masq-agent", metav1.GetOptions{})
	var masquerade struct{ NonMasqueradeCIDRs []string }
	if err = kube.IgnoreNotFound(err); err == nil {
		err = yaml.Unmarshal([]byte(agent.Data["config"]), &masquerade)
	}
	if err != nil {
		d.addUnknown(subject+", source address", "the ConfigMap ip-masq-agent: "+err.Error())
	}

	fail := func(cause, fix string) {
		d.add(subject, "their traffic does not leave from their address, because "+cause, fix+", or give the pods hostNetwork")
	}
	if env["AWS_VPC_K8S_CNI_EXTERNALSNAT"] == "true" {
		fail("the VPC CNI has AWS_VPC_K8S_CNI_EXTERNALSNAT=true", "turn that off")
	}
	ownGroups := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Annotations["vpc.amazonaws.com/pod-eni"] != "" })
	if ownGroups && env["POD_SECURITY_GROUP_ENFORCING_MODE"] != "standard" {
		fail("they have security groups of their own, in strict mode", "set the VPC CNI's POD_SECURITY_GROUP_ENFORCING_MODE to standard")
	}
	for _, c := range []struct {
		setting string
		ranges  []string
	}{
		{"the VPC CNI's AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS", strings.Split(env["AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS"], ",")},
		{"nonMasqueradeCIDRs in the ConfigMap ip-masq-agent", masquerade.NonMasqueradeCIDRs},
	} {
		for _, text := range c.ranges {
			// No private range is wider than this. A narrow public one may be a peered network's.
			if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && prefix.Addr().Is4() && prefix.Bits() < 4 {
				fail(c.setting+" has "+prefix.String(), "list only your private ranges there")
			}
		}
	}
}
