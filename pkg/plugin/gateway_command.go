package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/gateway/rules"
	"mooring.dev/mooring/pkg/kube"
)

// gatewayPrefix begins the name of each object that the chart makes for a gateway.
const gatewayPrefix = "mooring-gateway-"

// installedGateway is a gateway as the chart has made it.
type installedGateway struct {
	name, namespace string
	config          *rules.Config
}

func (g *installedGateway) objectName() string { return gatewayPrefix + g.name }

type gatewayResult struct {
	Gateway string    `json:"gateway"`
	Rules   []ruleRow `json:"rules"`
	Refused []string  `json:"refused,omitempty"`
}

type ruleRow struct {
	Name string   `json:"name"`
	From []string `json:"from"`
	To   []string `json:"to"`
}

func (r *gatewayResult) describe(p printer) {
	table(p, "RULE FROM TO", r.Rules, func(row ruleRow) []string {
		return []string{row.Name, strings.Join(row.From, "; "), strings.Join(row.To, ", ")}
	})
	for _, refused := range r.Refused {
		p.line("Refused: " + refused)
	}
}

func (p *plugin) gatewayCommand() *cobra.Command {
	printers := map[string]func(context.Context, *installedGateway) error{
		"host-aliases": p.printHostAliases, "coredns": p.printCoreDNS, "network-policy": p.printNetworkPolicies,
	}
	choices := strings.Join(slices.Sorted(maps.Keys(printers)), ", ")
	var what string
	command := &cobra.Command{
		Use: "gateway NAME", Short: "Show who may reach what through an egress gateway, or print what its clients need", Args: arguments(1),
		RunE: func(command *cobra.Command, args []string) error {
			printLines, known := printers[strings.ToLower(strings.TrimSpace(what))]
			if what != "" && !known {
				return fmt.Errorf("--print is %q, and must be one of %s", what, choices)
			}
			g, err := p.readGateway(command.Context(), p.namespace(), objectName(args[0]))
			if err != nil {
				return err
			}
			if known {
				err = printLines(command.Context(), g)
			} else {
				err = p.out.print(g.result())
			}
			if err == nil && g.config.Refused != nil {
				err = fmt.Errorf("the gateway refuses some rules: %w", g.config.Refused)
			}
			return err
		},
	}
	command.Flags().StringVar(&what, "print", "", "Print what to add for clients that know no proxy: "+choices)
	return command
}

func (p *plugin) readGateway(ctx context.Context, namespace, name string) (*installedGateway, error) {
	g := &installedGateway{name: name, namespace: namespace}
	configMap, err := p.kube.CoreV1().ConfigMaps(namespace).Get(ctx, g.objectName(), metav1.GetOptions{})
	if kube.Gone(err) {
		return nil, fmt.Errorf("there is no gateway %q in the namespace %s: see kubectl mooring status", name, namespace)
	}
	if err == nil {
		g.config, err = rules.Parse([]byte(configMap.Data["gateway.yaml"]), nil)
	}
	return g, err
}

func (g *installedGateway) result() *gatewayResult {
	r := &gatewayResult{Gateway: g.name, Rules: []ruleRow{}}
	for _, rule := range g.config.Rules {
		row := ruleRow{Name: rule.Name, To: rule.Destinations()}
		for _, clients := range rule.From {
			row.From = append(row.From, strings.TrimSpace(clients.Namespace+" "+clients.Selector.String()))
		}
		r.Rules = append(r.Rules, row)
	}
	if g.config.Refused != nil {
		r.Refused = strings.Split(g.config.Refused.Error(), "\n")
	}
	return r
}

// explainClient says what a pod may reach through each gateway. It returns false if no gateway concerns the pod's namespace.
func (p *plugin) explainClient(ctx context.Context, s *snapshot, pod *corev1.Pod) (e explanation, concerned bool) {
	for _, pool := range s.pools {
		name := addresspool.GatewayOf(pool)
		if name == "" {
			continue
		}
		g, err := p.readGateway(ctx, pool.Spec.Pods.Namespace, name)
		switch {
		case err != nil:
			e.say(fmt.Sprintf("The rules of gateway %s cannot be read: %v.", name, err))
		case g.config.Namespaces().Has(pod.Namespace):
			g.explain(&e, pod, pool)
		}
	}
	return e, len(e.Explanation) > 0
}

func (g *installedGateway) explain(e *explanation, pod *corev1.Pod, pool *v1alpha1.AddressPool) {
	applying := g.config.For(pod)
	switch {
	case len(applying) == 0:
		e.say(fmt.Sprintf("No rule of gateway %s selects pod %s/%s; see kubectl mooring gateway %[1]s.", g.name, pod.Namespace, pod.Name))
	case pod.Spec.HostNetwork:
		e.say(fmt.Sprintf("Pod %s/%s has hostNetwork, so it cannot use gateway %s.", pod.Namespace, pod.Name, g.name))
	default:
		e.Reason = "GatewayClient"
		e.say(fmt.Sprintf("Pod %s/%s is a client of gateway %s, and leaves from the addresses of pool %s.", pod.Namespace, pod.Name, g.name, pool.Name))
		for _, rule := range applying {
			e.say(fmt.Sprintf("Rule %s lets it reach %s.", rule.Name, strings.Join(rule.Destinations(), ", ")))
		}
	}
}
