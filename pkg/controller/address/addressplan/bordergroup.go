package addressplan

import "slices"

// suits reports whether the pool may put the address on the node.
func (p *planner) suits(pool *Pool, a *poolAddress, n *node) bool {
	return pool.suits(a.listed, n.Node) && !p.inOtherBorderGroup(a, n)
}

// inOtherBorderGroup is false while either group is unknown.
func (p *planner) inOtherBorderGroup(a *poolAddress, n *node) bool {
	if a.listed.BorderGroup == "" {
		return false
	}
	group := p.Instances[n.id].BorderGroup
	return group != "" && group != a.listed.BorderGroup
}

// spansOtherBorderGroup reports whether the node's pools have an address that is in another group than the node.
func (p *planner) spansOtherBorderGroup(n *node) bool {
	for _, pool := range n.pools {
		if p.borderGroups[pool] == nil {
			p.borderGroups[pool] = slices.CompactFunc(slices.Clone(p.addressesOf[pool]), func(a, b *poolAddress) bool {
				return a.listed.BorderGroup == b.listed.BorderGroup
			})
		}
		if slices.ContainsFunc(p.borderGroups[pool], func(a *poolAddress) bool { return p.inOtherBorderGroup(a, n) }) {
			return true
		}
	}
	return false
}
