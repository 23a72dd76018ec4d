package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/internal/providers"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/address"
	"mooring.dev/mooring/pkg/controller/cycle"
	"mooring.dev/mooring/pkg/controller/dns"
	"mooring.dev/mooring/pkg/controller/drift"
	"mooring.dev/mooring/pkg/controller/label"
	"mooring.dev/mooring/pkg/controller/podcidr"
)

// descriptor is one entry of --controllers.
type descriptor struct {
	name  string
	build func(context.Context, *manager) (controller.Interface, error)
	// needs, if set, names a setting that the controller cannot run without. An
	// installation that says * may predate such a controller. So * leaves it out
	// where the setting is missing, and stays ready without its CRDs and RBAC.
	needs func(*Options) error
	// implied is true for such a controller if * alone turned it on.
	implied bool
}

var descriptors = []descriptor{
	{name: "address", build: buildAddress},
	{name: "podcidr", build: buildPodCIDR},
	{name: "label", build: buildLabel},
	{name: "dns", build: buildDNS, needs: needsZone},
	{name: "drift", build: buildDrift, needs: needsAWS},
	{name: "cycle", build: buildCycle, needs: needsAWS},
}

func enabledControllers(o *Options) (enabled []descriptor, err error) {
	var known []string
	for _, d := range descriptors {
		known = append(known, d.name)
	}
	var words []string
	for _, word := range o.Controllers {
		word = strings.ToLower(word)
		if word != "*" && !slices.Contains(known, strings.TrimPrefix(word, "-")) {
			return nil, fmt.Errorf("--controllers: unknown controller %q; there are %s", word, strings.Join(known, ", "))
		}
		words = append(words, word)
	}
	for _, d := range descriptors {
		named := slices.Contains(words, d.name)
		if slices.Contains(words, "-"+d.name) || (!named && !slices.Contains(words, "*")) {
			continue
		}
		if d.needs != nil {
			if err := d.needs(o); err != nil && named {
				return nil, fmt.Errorf("the %s controller needs %w", d.name, err)
			} else if err != nil {
				continue
			}
			d.implied = !named
		}
		enabled = append(enabled, d)
	}
	if len(enabled) == 0 {
		return nil, errors.New("--controllers turns no controller on; for all but one, write *,-NAME")
	}
	return enabled, nil
}

func buildAddress(ctx context.Context, m *manager) (controller.Interface, error) {
	options := m.options.Address
	provider, err := providers.Addresses(ctx, m.cloudConfig())
	if err != nil {
		return nil, err
	}
	config := address.Config{
		Cloud:         provider,
		ResyncPeriod:  options.ResyncPeriod,
		LeavingTaints: m.leavingTaints(),
		NodeName:      ownNodeName(),
		Pool:          options.Pool,
	}
	return address.New(m.env, config), nil
}

func buildPodCIDR(_ context.Context, m *manager) (controller.Interface, error) {
	return podcidr.New(m.env, podcidr.Config{ServiceRanges: m.options.PodCIDR.ServiceRanges}), nil
}

func buildLabel(_ context.Context, m *manager) (controller.Interface, error) {
	c, err := label.New(m.env, label.Config{Dir: m.options.Label.Dir, Adopt: m.options.Label.Adopt})
	if err != nil {
		return nil, fmt.Errorf("--label-dir: %w", err)
	}
	return c, nil
}

func needsZone(o *Options) error {
	if len(o.DNS.Zones) == 0 {
		return errors.New("--dns-zone")
	}
	return nil
}

func buildDNS(ctx context.Context, m *manager) (controller.Interface, error) {
	options := m.options.DNS
	provider, err := providers.DNS(ctx, string(options.Provider), m.cloudConfig())
	if err != nil {
		return nil, err
	}
	return dns.New(m.env, dns.Config{
		Provider: provider, Zones: options.Zones, ClusterName: strings.TrimSpace(m.options.Kubernetes.ClusterName),
		ResyncPeriod: options.ResyncPeriod, Adopt: options.Adopt.On, LeavingTaints: m.leavingTaints(), Estafette: options.Estafette,
	}), nil
}

func needsAWS(o *Options) error {
	if o.Cloud.Name != "aws" {
		return errors.New("--cloud=aws: it works on Auto Scaling groups")
	}
	return nil
}

func buildDrift(ctx context.Context, m *manager) (controller.Interface, error) {
	options := m.options.Drift
	provider, err := providers.Groups(ctx, m.cloudConfig())
	if err != nil {
		return nil, err
	}
	config := drift.Config{
		Cloud: provider, Namespaces: options.Namespaces.lower(),
		CycleNamespace: string(m.options.Cycle.Namespace), RequestNamespaces: m.options.Cycle.requestNamespaces(),
		FirstLookAfter: options.FirstLookAfter, CheckInterval: options.CheckInterval, WaitInterval: options.WaitInterval,
		PrometheusAddress: options.PrometheusAddress, ScrapeInterval: options.ScrapeInterval, NodeStartupTime: options.NodeStartupTime,
	}
	if options.Once {
		config.Done = m.finish
	}
	return drift.New(m.env, config)
}

func buildCycle(ctx context.Context, m *manager) (controller.Interface, error) {
	provider, err := providers.Groups(ctx, m.cloudConfig())
	if err != nil {
		return nil, err
	}
	return cycle.New(m.env, cycle.Config{
		Cloud: provider, Namespaces: m.options.Cycle.requestNamespaces(), BootTimeout: m.options.Cycle.BootTimeout,
		Settle: m.options.Address.ResyncPeriod, LeavingTaints: m.leavingTaints(),
	}), nil
}

func (m *manager) leavingTaints() []string {
	if keys := m.options.Address.LeavingTaints; len(keys) > 0 {
		return keys
	}
	return nodeutil.DefaultLeavingTaints
}

func ownNodeName() string { return strings.TrimSpace(os.Getenv("NODE_NAME")) }
