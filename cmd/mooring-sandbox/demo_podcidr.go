package main

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const podRange = `
apiVersion: networking.x-k8s.io/v1
kind: ClusterCIDR
metadata: {name: pods}
spec: {perNodeHostBits: 8, ipv4: 10.244.0.0/16, ipv6: "2001:db8::/112"}
`

func (w *world) podCIDRStep() step {
	var blocks map[string][]netip.Prefix
	return step{
		title: "A dual-stack ClusterCIDR appears, and each node gets pod CIDRs of its own.",
		act:   func(ctx context.Context) error { return w.Apply(ctx, []byte(podRange)) },
		check: func(ctx context.Context) (err error) {
			if blocks, err = w.PodCIDRs(ctx); err != nil {
				return err
			}
			pods, err := w.Mooring.NetworkingV1().ClusterCIDRs().Get(ctx, "pods", metav1.GetOptions{})
			if err != nil {
				return err
			}
			for name, own := range blocks {
				if len(own) != 2 || int(pods.Status.Used) != len(blocks) {
					return fmt.Errorf("node %s has %v, and the range counts %d blocks", name, own, pods.Status.Used)
				}
			}
			return nil
		},
		show: func(context.Context) error {
			for _, name := range slices.Sorted(maps.Keys(blocks)) {
				fmt.Printf("   %s   %s   %s\n", name, blocks[name][0], blocks[name][1])
			}
			return nil
		},
	}
}
