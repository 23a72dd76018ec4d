package addressplan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

func index(state *State, needs *Needs) *view {
	v := &view{
		State: state, needs: needs, toDescribe: sets.New[cloud.InstanceID](),
		nodesOf: map[*Pool][]*node{}, addressesOf: map[*Pool][]*poolAddress{}, borderGroups: map[*Pool][]*poolAddress{},
		byName: map[string]*node{}, byInstance: map[cloud.InstanceID]*node{}, owed: map[machine]string{},
		holdersOf: map[*Pool]*holders{}, following: map[*Pool]*following{}, offline: map[*Pool][]string{},
	}
	needs.Relist = slices.ContainsFunc(state.Pools.All, func(pool *Pool) bool { return pool.Live() && !v.listedFor(pool) })
	v.allNodes = sync.OnceValue(func() map[string]*corev1.Node {
		nodes := make(map[string]*corev1.Node, len(state.Nodes))
		for _, object := range state.Nodes {
			nodes[object.Name] = object
		}
		return nodes
	})
	v.indexNodes()
	v.indexAddresses()
	return v
}

func (v *view) indexNodes() {
	for _, object := range v.Nodes {
		pools := v.Pools.Selecting(object)
		if pools == nil {
			continue
		}
		n := &node{Node: object, pools: pools, ready: kube.NodeReady(object)}
		n.leaving = slices.ContainsFunc(pools, func(pool *Pool) bool { return pool.shuns(object, v.LeavingTaints) })
		v.checkHeartbeat(n)
		n.id, n.idErr = v.ParseProviderID(object.Spec.ProviderID)
		v.selected = append(v.selected, n)
		v.byName[n.Name] = n
	}
	slices.SortFunc(v.selected, func(a, b *node) int {
		if order := cmp.Or(trueFirst(a.ready, b.ready), a.CreationTimestamp.Compare(b.CreationTimestamp.Time)); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
	for _, n := range v.selected {
		if n.idErr == nil && v.byInstance[n.id] == nil {
			v.byInstance[n.id] = n
		}
		for _, pool := range n.pools {
			v.nodesOf[pool] = append(v.nodesOf[pool], n)
		}
	}
}

func (v *view) indexAddresses() {
	addresses := make(map[netip.Addr]*poolAddress, len(v.Records))
	for ip, record := range v.Records {
		addresses[ip] = &poolAddress{
			ip: ip, record: record, status: StatusOf(record),
			addressDraft: addressDraft{pool: v.Pools.Get(record.Spec.Pool), pod: record.Status.Pod, claimant: record.Status.Claimant},
		}
		for _, at := range record.Status.OwedEphemeral {
			v.owed[machineAt(&at)] = at.NetworkTier
		}
	}
	for ip, address := range v.Listing.Addresses {
		if ip.Is6() {
			v.ipv6 = append(v.ipv6, &address)
		}
		a := addresses[ip]
		if a == nil {
			a = &poolAddress{ip: ip, status: &Status{}}
		}
		a.listed, a.matching = &address, v.Pools.Matching(&address)
		if len(a.matching) > 0 && a.status.Target == nil && !a.status.Moving() && (!a.spokenFor() || !slices.Contains(a.matching, a.pool)) {
			a.pool = a.matching[0]
		}
		if a.pool != nil {
			addresses[ip] = a
		}
	}
	v.addresses = slices.SortedFunc(maps.Values(addresses), func(a, b *poolAddress) int { return a.ip.Compare(b.ip) })
	for _, a := range v.addresses {
		for _, pool := range a.matching {
			v.addressesOf[pool] = append(v.addressesOf[pool], a)
		}
	}
}
