package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/internal/kube"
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

// setting returns a flag's value from the arguments or the variables. It cannot see into envFrom.
func (i *installation) setting(flag, fallback string) (value string) {
	if i.deployment == nil {
		return fallback
	}
	container := i.deployment.Spec.Template.Spec.Containers[0]
	for _, variable := range container.Env {
		if variable.Name == "MOORING_"+strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) {
			value = variable.Value
		}
	}
	for n, arg := range container.Args {
		if given, ok := strings.CutPrefix(arg, "--"+flag+"="); ok {
			value = given
		} else if n > 0 && container.Args[n-1] == "--"+flag {
			value = arg
		}
	}
	return cmp.Or(strings.ToLower(strings.TrimSpace(value)), fallback)
}

func (i *installation) list(flag, fallback string) []string {
	return strings.Fields(strings.ReplaceAll(i.setting(flag, fallback), ",", " "))
}

func (i *installation) tool() string {
	if i.deployment != nil {
		if args := i.deployment.Spec.Template.Spec.Containers[0].Args; len(args) > 1 && args[0] == "as" {
			return args[1]
		}
	}
	return ""
}

// controllers leaves out drift and cycle unless they are named, since under * they may lack their CRDs and RBAC by intent.
func (i *installation) controllers() []string {
	words := i.list("controllers", cmp.Or(toolControllers[i.tool()], "address"))
	if slices.Contains(words, "*") {
		words = append(words, "address", "podcidr", "label")
		if i.setting("dns-zone", "") != "" {
			words = append(words, "dns")
		}
	}
	return slices.DeleteFunc([]string{"address", "podcidr", "label", "dns", "drift", "cycle"}, func(name string) bool {
		return !slices.Contains(words, name) || slices.Contains(words, "-"+name)
	})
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
