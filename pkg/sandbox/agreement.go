package sandbox

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// Holders returns the address of each node that has one. It fails unless the
// simulator's own state, the PublicAddresses and the Nodes' labels all agree,
// and no record has work left.
func (c *Cluster) Holders(ctx context.Context) (map[string]string, error) {
	records, err := c.Mooring.MooringV1alpha1().PublicAddresses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	nodes, err := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	users := map[string]string{}
	for _, address := range c.Cloud.Addresses() {
		users[address.IP.String()] = address.Instance + address.Service
	}

	holders := map[string]string{}
	for _, record := range records.Items {
		status, user := record.Status, users[record.Name]
		switch {
		case len(status.OwedEphemeral) > 0:
			return nil, fmt.Errorf("%s still owes node %s an ephemeral IP", record.Name, status.OwedEphemeral[0].NodeName)
		case status.Phase == v1alpha1.PhaseAttached && c.InstanceOf(status.NodeName).PublicIP.String() == record.Name && holders[status.NodeName] == "":
			holders[status.NodeName] = record.Name
		case status.Phase == v1alpha1.PhaseFree && user == "":
		case status.Phase == v1alpha1.PhaseForeign && user != "":
		default:
			return nil, fmt.Errorf("%s is %s (node %q, %s) in its record, and used by %q in the cloud", record.Name, status.Phase, status.NodeName, status.Reason, user)
		}
	}
	labelled := 0
	for _, node := range nodes.Items {
		label := node.Labels[v1alpha1.AddressLabel]
		if label != holders[node.Name] {
			return nil, fmt.Errorf("node %s is labelled %q, and holds %q", node.Name, label, holders[node.Name])
		}
		if label != "" {
			labelled++
		}
	}
	if labelled != len(holders) {
		return nil, fmt.Errorf("a holder has no Node: %v", holders)
	}
	return holders, nil
}

// PodCIDRs returns each Node's blocks. It fails if any two overlap.
func (c *Cluster) PodCIDRs(ctx context.Context) (map[string][]netip.Prefix, error) {
	nodes, err := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	blocks := map[string][]netip.Prefix{}
	var all []netip.Prefix
	for _, node := range nodes.Items {
		blocks[node.Name] = nil
		for _, text := range node.Spec.PodCIDRs {
			blocks[node.Name] = append(blocks[node.Name], netip.MustParsePrefix(text))
		}
		all = append(all, blocks[node.Name]...)
	}
	slices.SortFunc(all, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	for i := 1; i < len(all); i++ {
		if all[i-1].Overlaps(all[i]) {
			return nil, fmt.Errorf("the allocation %w: %s overlaps %s", ErrHopeless, all[i-1], all[i])
		}
	}
	return blocks, nil
}
