package plugin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/app/controllerset"
	"mooring.dev/mooring/pkg/cloud/providers"
	"mooring.dev/mooring/pkg/kube"
)

// installation is Mooring as its Deployment describes it.
type installation struct {
	namespace, name string
	// deployment is nil if there is none; the settings are then the defaults.
	deployment *appsv1.Deployment
}

const defaultNamespace, defaultDeployment = "mooring-system", "mooring"

// toolControllers says what "mooring as TOOL" runs.
var toolControllers = map[string]string{"node-ipam-controller": "podcidr", "k8s-auto-labeller": "label", "estafette-google-cloud-dns": "dns", "cyclops-observer": "drift"}

func deploymentFlag(command *cobra.Command) *string {
	return command.Flags().String("deployment", defaultDeployment, "Mooring's Deployment, in --namespace or else mooring-system")
}

func (p *plugin) namespace() string { return cmp.Or(*p.config.Namespace, defaultNamespace) }

func (p *plugin) findInstallation(ctx context.Context, namespace, name string) (*installation, error) {
	i := &installation{namespace: namespace, name: objectName(name)}
	deployment, err := p.kube.AppsV1().Deployments(i.namespace).Get(ctx, i.name, metav1.GetOptions{})
	if err == nil {
		i.deployment = deployment
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return i, err
}

// values returns a flag's values from the arguments, or else from its variable. It cannot see into envFrom.
func (i *installation) values(flag string) (values []string) {
	if i.deployment == nil {
		return nil
	}
	container := i.deployment.Spec.Template.Spec.Containers[0]
	for n, arg := range container.Args {
		if given, ok := strings.CutPrefix(arg, "--"+flag+"="); ok {
			values = append(values, given)
		} else if n > 0 && container.Args[n-1] == "--"+flag {
			values = append(values, arg)
		}
	}
	for _, variable := range slices.Backward(container.Env) {
		if variable.Name == providers.Variable(flag) && values == nil {
			values = []string{variable.Value}
		}
	}
	return values
}

// setting returns the value of a flag that takes one. The last wins.
func (i *installation) setting(flag, fallback string) string {
	values := append([]string{""}, i.values(flag)...)
	return cmp.Or(strings.ToLower(strings.TrimSpace(values[len(values)-1])), fallback)
}

// list returns the items of a comma list. A repeated flag adds to it.
func (i *installation) list(flag, fallback string) []string {
	given := strings.ToLower(strings.TrimSpace(strings.Join(i.values(flag), ",")))
	return strings.Fields(strings.ReplaceAll(cmp.Or(given, fallback), ",", " "))
}

func (i *installation) tool() string {
	if i.deployment != nil {
		if args := i.deployment.Spec.Template.Spec.Containers[0].Args; len(args) > 1 && args[0] == "as" {
			return args[1]
		}
	}
	return ""
}

// enabled applies the manager's own rules to --controllers.
func (i *installation) enabled() ([]controllerset.Controller, error) {
	words := i.list("controllers", cmp.Or(toolControllers[i.tool()], "address"))
	settings := controllerset.Settings{Cloud: i.setting("cloud", providers.Names()[0]), HasDNSZone: i.setting("dns-zone", "") != ""}
	// The zone may be where it cannot be seen from here: in another tool's flags, or in a ConfigMap.
	if slices.Contains(words, "dns") && (i.tool() != "" || i.hasIndirectVariables()) {
		settings.HasDNSZone = true
	}
	settings.HasNotifyURL = i.values("notify-url") != nil || (slices.Contains(words, "notify") && i.hasIndirectVariables())
	return controllerset.Enabled(words, settings)
}

func (i *installation) hasIndirectVariables() bool {
	container := i.deployment.Spec.Template.Spec.Containers[0]
	return len(container.EnvFrom) > 0 || slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool {
		return v.Name == providers.Variable("dns-zone") && v.ValueFrom != nil
	})
}

// controllers returns those that are meant to work. Under * alone, one may lack its CRDs and RBAC
// by intent. That does not go for dns, which is on only where someone has set a zone.
func (i *installation) controllers() (names []string) {
	enabled, _ := i.enabled()
	for _, c := range enabled {
		if !c.Implied || c.Name == "dns" {
			names = append(names, c.Name)
		}
	}
	return names
}

func (i *installation) lease() (namespace, name string) {
	name = i.name
	if i.deployment != nil {
		name = "mooring"
	}
	if tool := i.tool(); toolControllers[tool] != "" && tool != "k8s-auto-labeller" {
		name = tool
	}
	return i.setting("leader-elect-namespace", i.namespace), i.setting("leader-elect-resource-name", name)
}

// leader returns the holder of a lease that has not run out, or "".
func (p *plugin) leader(ctx context.Context, i *installation) (string, error) {
	namespace, name := i.lease()
	lease, err := p.kube.CoordinationV1().Leases(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", kube.IgnoreNotFound(err)
	}
	return holder(lease), nil
}

func holder(lease *coordinationv1.Lease) string {
	if spec := lease.Spec; spec.RenewTime != nil && time.Since(spec.RenewTime.Time) < time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second {
		return ptr.Deref(spec.HolderIdentity, "")
	}
	return ""
}

const noLeader = "No replica of Mooring leads, so what follows may be out of date, and nothing will change. Run kubectl mooring doctor."

// leaderIsMissing is true if the lease has run out. If there is none to go by, it says so.
func (p *plugin) leaderIsMissing(ctx context.Context) bool {
	// For why pod/NAME, --namespace is the pod's.
	for _, namespace := range []string{p.namespace(), defaultNamespace} {
		i, _ := p.findInstallation(ctx, namespace, defaultDeployment)
		if i.setting("enable-leader-election", "true") == "false" {
			return false
		}
		namespace, name := i.lease()
		leases := p.kube.CoordinationV1().Leases(namespace)
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			continue
		}
		if holder(lease) != "" {
			return false
		}
		// This machine's clock may be wrong. A leader renews every two seconds.
		time.Sleep(2500 * time.Millisecond)
		again, err := leases.Get(ctx, name, metav1.GetOptions{})
		return err == nil && again.Spec.RenewTime.Equal(lease.Spec.RenewTime)
	}
	p.progress.line("Whether Mooring runs is not known: no Lease of its can be read in the namespace " + p.namespace() + ". What follows may be out of date.")
	return false
}
