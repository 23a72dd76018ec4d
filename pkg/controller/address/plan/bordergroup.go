package plan

import (
	"slices"

	"mooring.dev/mooring/pkg/controller/address/pool"
)

// suits reports whether the pool may put the address on the node.
func (v *View) suits(pool *pool.Pool, a *Address, n *Node) bool {
	return pool.Suits(a.Listed, n.Node) && !v.inOtherBorderGroup(a, n)
}

// inOtherBorderGroup is false while either group is unknown.
func (v *View) inOtherBorderGroup(a *Address, n *Node) bool {
	if a.Listed.BorderGroup == "" {
		return false
	}
	group := v.Instances[n.ID].BorderGroup
	return group != "" && group != a.Listed.BorderGroup
}

// spansOtherBorderGroup reports whether the node's pools have an address that is in another group than the node.
func (v *View) spansOtherBorderGroup(n *Node) bool {
	for _, pool := range n.Pools {
		if v.borderGroups[pool] == nil {
			v.borderGroups[pool] = slices.CompactFunc(slices.Clone(v.addressesOf[pool]), func(a, b *Address) bool {
				return a.Listed.BorderGroup == b.Listed.BorderGroup
			})
		}
		if slices.ContainsFunc(v.borderGroups[pool], func(a *Address) bool { return v.inOtherBorderGroup(a, n) }) {
			return true
		}
	}
	return false
}
