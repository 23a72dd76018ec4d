package plugin

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/kube/snat"
)

type gatewayRow struct {
	Name     string `json:"name"`
	Pool     string `json:"pool"`
	Serving  int32  `json:"serving"`
	Replicas int    `json:"replicas"`
	Proxy    string `json:"proxy"`
}

func (s *snapshot) gatewayRows() (rows []gatewayRow) {
	for _, pool := range s.pools {
		if name := addresspool.GatewayOf(pool); name != "" {
			replicas := slices.DeleteFunc(slices.Clone(s.workloads[pool.Name].Pods), func(pod *corev1.Pod) bool { return !addresspool.Staying(pod) })
			proxy := "http://" + gatewayPrefix + name + "." + pool.Spec.Pods.Namespace + ":3128"
			rows = append(rows, gatewayRow{name, pool.Name, pool.Status.Serving, len(replicas), proxy})
		}
	}
	return rows
}

func gatewayTable(p printer, rows []gatewayRow) {
	table(p, "GATEWAY POOL SERVING PROXY", rows, func(row gatewayRow) []string {
		return []string{row.Name, row.Pool, fmt.Sprint(row.Serving, "/", row.Replicas), row.Proxy}
	})
}

// checkGateway checks that the pool's gateway serves, and that no other pod can leave from its addresses.
func (p *plugin) checkGateway(ctx context.Context, d *diagnosis, pool *v1alpha1.AddressPool) error {
	name := addresspool.GatewayOf(pool)
	if name == "" {
		return nil
	}
	subject := "Gateway " + name
	if pool.Status.Serving == 0 {
		d.add(subject, "no replica serves", "kubectl mooring status lists its pods, and kubectl mooring why pod/NAME says what to do")
	} else {
		d.add(subject, fmt.Sprintf("serving replicas: %d", pool.Status.Serving), "")
	}
	if g, err := p.readGateway(ctx, pool.Spec.Pods.Namespace, name); err == nil && g.config.Refused != nil {
		d.add(subject, strings.ReplaceAll(g.config.Refused.Error(), "\n", "; "), "correct that rule in the chart's values")
	}
	if err := p.checkMasquerade(ctx, d, subject, pool); err != nil {
		return err
	}
	holders, err := p.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.PoolLabel + "=" + pool.Name})
	if err != nil {
		return err
	}
	for _, node := range holders.Items {
		pods, err := p.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: kube.PodsOn(node.Name).Fields})
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return kube.PinnedToNode(&pod) || addresspool.Ended(&pod) || (pod.Namespace == pool.Spec.Pods.Namespace && pod.Labels[v1alpha1.GatewayLabel] == name)
		})
		if len(others) > 0 {
			d.add(subject+", node "+node.Name, fmt.Sprintf("pod %s/%s%s runs there, and so leaves from the gateway's address", others[0].Namespace, others[0].Name, andMore(len(others)-1)),
				"evict the other pods, and have the pool's nodes register with the taint "+v1alpha1.GatewayLabel+":NoSchedule")
		}
	}
	return nil
}

// checkMasquerade checks that clients reach the gateway from their own IPs, by which it knows them.
func (p *plugin) checkMasquerade(ctx context.Context, d *diagnosis, subject string, pool *v1alpha1.AddressPool) error {
	replicas, err := p.readWorkload(ctx, addresspool.Compile(pool, nil))
	if err != nil {
		return err
	}
	settings := snat.Read(ctx, p.kube)
	for _, pod := range replicas.Pods {
		if ip, err := netip.ParseAddr(pod.Status.PodIP); err == nil && settings.Masquerades(ip) {
			d.add(subject, "it refuses every client, because ip-masq-agent gives traffic to "+ip.String()+" the source IP of the client's node",
				"add the cluster's pod range to nonMasqueradeCIDRs in the ConfigMap ip-masq-agent")
			break
		}
	}
	return nil
}
