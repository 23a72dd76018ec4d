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
	"mooring.dev/mooring/pkg/controller/label"
	"mooring.dev/mooring/pkg/controller/podcidr"
)

// descriptor is one entry of --controllers.
type descriptor struct {
	name  string
	build func(context.Context, *manager) (controller.Interface, error)
}

var descriptors = []descriptor{
	{"address", buildAddress},
	{"podcidr", buildPodCIDR},
	{"label", buildLabel},
}

func enabledControllers(list List) ([]descriptor, error) {
	var known []string
	for _, d := range descriptors {
		known = append(known, d.name)
	}
	var words []string
	for _, word := range list {
		word = strings.ToLower(word)
		if word != "*" && !slices.Contains(known, strings.TrimPrefix(word, "-")) {
			return nil, fmt.Errorf("--controllers: unknown controller %q; there are %s", word, strings.Join(known, ", "))
		}
		words = append(words, word)
	}
	enabled := slices.DeleteFunc(slices.Clone(descriptors), func(d descriptor) bool {
		return slices.Contains(words, "-"+d.name) || (!slices.Contains(words, d.name) && !slices.Contains(words, "*"))
	})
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
		LeavingTaints: nodeutil.DefaultLeavingTaints,
		NodeName:      ownNodeName(),
		Pool:          options.Pool,
	}
	if len(options.LeavingTaints) > 0 {
		config.LeavingTaints = options.LeavingTaints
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

func ownNodeName() string { return strings.TrimSpace(os.Getenv("NODE_NAME")) }
