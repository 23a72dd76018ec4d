package addressplan

import "slices"

// suits reports whether the pool may put the address on the node.
func (v *view) suits(pool *Pool, a *poolAddress, n *node) bool {
	return pool.suits(a.listed, n.Node) && !v.inOtherBorderGroup(a, n)
}

// inOtherBorderGroup is false while either group is unknown.
func (v *view) inOtherBorderGroup(a *poolAddress, n *node) bool {
	if a.listed.BorderGroup == "" {
		return false
	}
	group := v.Instances[n.id].BorderGroup
	return group != "" && group != a.listed.BorderGroup
}

// spansOtherBorderGroup reports whether the node's pools have an address that is in another group than the node.
func (v *view) spansOtherBorderGroup(n *node) bool {
	for _, pool := range n.pools {
		if v.borderGroups[pool] == nil {
			v.borderGroups[pool] = slices.CompactFunc(slices.Clone(v.addressesOf[pool]), func(a, b *poolAddress) bool {
				return a.listed.BorderGroup == b.listed.BorderGroup
			})
		}
		if slices.ContainsFunc(v.borderGroups[pool], func(a *poolAddress) bool { return v.inOtherBorderGroup(a, n) }) {
			return true
		}
	}
	return false
}
