package campaign

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/simulator"
)

// calm waits until the cloud, the records and the labels agree in both
// clusters, and then stay as they are through several comparisons.
func (s *storm) calm() {
	first := s.clusters[0]
	var last string
	var since [2]int
	first.Eventually(func() error {
		state, listings := fmt.Sprint(len(s.cloud.History())), [2]int{}
		for i, c := range s.clusters {
			c.restartReplicas()
			if err := errors.Join(s.agreement(c), c.noBlockLeaks()); err != nil {
				last = ""
				return fmt.Errorf("cluster %s: %w", c.Actor, err)
			}
			state += fmt.Sprintln(c.Changes(), c.versions())
			listings[i] = c.CallsOf(c.Actions().List)
		}
		if state != last {
			last, since = state, listings
		}
		if min(listings[0]-since[0], listings[1]-since[1]) < s.callsPerListing*3 {
			return errors.New("writes have not ceased")
		}
		return nil
	})
}

func (s *storm) agreement(c *cluster) error {
	holders, err := c.Holders(s.t.Context())
	if err != nil {
		return err
	}
	if records := c.Records(); len(records) != poolSize+2 {
		return fmt.Errorf("there are %d records", len(records))
	}
	free := slices.ContainsFunc(s.cloud.Addresses(), func(a simulator.Address) bool { return a.Instance+a.Service == "" })
	for _, node := range c.Nodes() {
		if !slices.Contains(c.nodes, node.Name) {
			continue
		}
		if holds := holders[node.Name] != ""; (!holds && free) || holds != (len(node.Spec.Taints) == 0) {
			return fmt.Errorf("node %s holds %q and has the taints %v; an address is free: %t", node.Name, holders[node.Name], node.Spec.Taints, free)
		}
	}
	for id, owner := range s.ledger.owner {
		instance := s.cloud.Instance(id)
		if owner != c.Actor || instance.State != simulator.Running {
			continue
		}
		if instance.Static && !slices.Contains(slices.Collect(maps.Values(holders)), instance.PublicIP.String()) {
			return fmt.Errorf("%s has leaked onto instance %s", instance.PublicIP, id)
		}
		if !instance.Private && !instance.PublicIP.IsValid() && s.cloud.Kind() == simulator.GCP {
			return fmt.Errorf("instance %s is left without a public IP", id)
		}
	}
	return nil
}

// noBlockLeaks checks that the leader counts as used exactly what live Nodes
// have, in /26s, and that no node waits while a block of its size is free.
func (c *cluster) noBlockLeaks() error {
	blocks, err := c.PodCIDRs(c.TB.Context())
	if err != nil {
		return err
	}
	small, large := 0, map[byte]bool{}
	for _, own := range blocks {
		for _, block := range own {
			small += 1 << (26 - block.Bits())
			large[block.Addr().As4()[2]] = true
		}
	}
	for _, node := range c.Nodes() {
		if node.Spec.PodCIDR == "" && (len(large) < 8 || (node.Labels["size"] == "0" && small < 32)) {
			return fmt.Errorf("node %s has no pod CIDR, with these taken: %v", node.Name, blocks)
		}
	}
	counted, err := c.Mooring.NetworkingV1().ClusterCIDRs().Get(c.TB.Context(), "small", metav1.GetOptions{})
	if err == nil && int(counted.Status.Used) != small {
		return fmt.Errorf("%d blocks count as used, and Nodes have %d", counted.Status.Used, small)
	}
	return err
}

// versions changes whenever a Node, a pool or a record is written.
func (c *cluster) versions() string {
	var versions []string
	for _, node := range c.Nodes() {
		versions = append(versions, node.ResourceVersion)
	}
	for _, record := range c.Records() {
		versions = append(versions, record.ResourceVersion)
	}
	pool, err := c.Mooring.MooringV1alpha1().AddressPools().Get(c.TB.Context(), "sip", metav1.GetOptions{})
	c.Must(err)
	return strings.Join(append(versions, pool.ResourceVersion), " ")
}
