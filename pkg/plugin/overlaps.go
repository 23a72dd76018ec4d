package plugin

import (
	"fmt"
	"net/netip"
	"slices"

	"mooring.dev/mooring/pkg/cloud"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
)

// overlaps says which pools select the same addresses.
func overlaps(pools *addresspool.Pools, addresses map[netip.Addr]cloud.Address) (notes []string) {
	type shared struct{ count, disputed int }
	pairs := map[[2]*addresspool.Pool]shared{}
	for _, address := range addresses {
		matching := pools.Matching(&address)
		for i, a := range matching {
			for _, b := range matching[i+1:] {
				pair := pairs[[2]*addresspool.Pool{a, b}]
				if pair.count++; a.Approves(&address) != b.Approves(&address) {
					pair.disputed++
				}
				pairs[[2]*addresspool.Pool{a, b}] = pair
			}
		}
	}
	for pools, pair := range pairs {
		note := fmt.Sprintf("the pools %s and %s share %d of their addresses", pools[0].Name, pools[1].Name, pair.count)
		if pair.disputed > 0 {
			note += fmt.Sprintf("; only one of them approves %d, and what the older pool has staged is not given out", pair.disputed)
		}
		notes = append(notes, note)
	}
	slices.Sort(notes)
	return notes
}
