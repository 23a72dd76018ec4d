package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/cloud/providers"
	addressplan "mooring.dev/mooring/pkg/controller/address/plan"
)

// cloudFlags say which cloud to read with the user's own credentials.
type cloudFlags struct {
	name, region string
	// own has the values of the clouds' own flags, by name.
	own map[string]*string
}

func addCloudFlags(command *cobra.Command) *cloudFlags {
	f := &cloudFlags{own: map[string]*string{}}
	add := func(value *string, name, description string) {
		command.Flags().StringVar(value, name, os.Getenv(providers.Variable(name)), description)
	}
	add(&f.name, "cloud", strings.Join(providers.Names(), " or ")+"; if empty, by the nodes' provider IDs")
	add(&f.region, "region", "Region of the addresses; if empty, the nodes', or else by the SDK's rules")
	for _, flag := range providers.Flags() {
		if strings.HasPrefix(flag.Name, "dns-") {
			continue
		}
		f.own[flag.Name] = new(string)
		add(f.own[flag.Name], flag.Name, flag.Description)
	}
	return f
}

func (f *cloudFlags) cloudName() string { return strings.ToLower(strings.TrimSpace(f.name)) }

func (f *cloudFlags) validate() (err error) {
	if f.cloudName() != "" {
		_, err = providers.Find(f.cloudName())
	}
	return err
}

// resolve takes from the nodes what the flags leave open.
func (f *cloudFlags) resolve(nodes []*corev1.Node) (cloud.Provider, cloud.Config, error) {
	name := f.cloudName()
	config := cloud.Config{Region: strings.TrimSpace(f.region), Flags: map[string]string{}}
	for flag, value := range f.own {
		config.Flags[flag] = strings.TrimSpace(*value)
	}
	for _, node := range nodes {
		config.Region = cmp.Or(config.Region, node.Labels[corev1.LabelTopologyRegion])
		for _, provider := range providers.All {
			implied, ok := provider.Recognise(node.Spec.ProviderID)
			if !ok {
				continue
			}
			name = cmp.Or(name, provider.Name)
			for flag, value := range implied {
				config.Flags[flag] = cmp.Or(config.Flags[flag], value)
			}
		}
	}
	if name == "" {
		return cloud.Provider{}, config, fmt.Errorf("no node's provider ID says which cloud this is: set --cloud to %s", strings.Join(providers.Names(), " or "))
	}
	provider, err := providers.Find(name)
	return provider, config, err
}

// readCloud replaces what the records say about the cloud with what it says itself.
func (f *cloudFlags) readCloud(ctx context.Context, state *addressplan.State) error {
	provider, config, err := f.resolve(state.Nodes)
	if err != nil {
		return err
	}
	config.Caller = cloud.NewCaller(cloud.Limit{}, func() error { return errors.New("a plan changes nothing") })
	client, err := provider.NewAddresses(ctx, config)
	if err != nil {
		return err
	}
	addresses, err := client.List(ctx)
	if err != nil {
		return err
	}
	clear(state.Listing.Addresses)
	for _, address := range addresses {
		state.Listing.Addresses[address.IP] = address
	}

	ids := map[cloud.InstanceID]bool{}
	for _, node := range state.Nodes {
		if id, err := client.ParseProviderID(node.Spec.ProviderID); err == nil && len(state.Pools.Selecting(node)) > 0 {
			ids[id] = true
		}
	}
	instances, err := client.Instances(ctx, slices.Collect(maps.Keys(ids)))
	state.ParseProviderID, state.Traits = client.ParseProviderID, client.Traits()
	clear(state.Instances)
	for id, instance := range instances {
		state.Instances[id] = addressplan.Observation{Instance: instance, At: state.Now, First: state.Now}
	}
	return err
}
