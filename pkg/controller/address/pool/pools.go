package pool

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

// Pools are all the pools, compiled and indexed. They never change.
type Pools struct {
	// All has them by falling priority, then by name.
	All []*Pool
	// TaintKeys are the keys that Mooring may take off nodes.
	TaintKeys sets.Set[string]
	*specIndex
}

// specIndex has positions in Pools.All. It spares a plan from trying every pool on every node and address.
type specIndex struct {
	byName       map[string]int
	nodes, tags  *pairIndex
	byListedAddr map[netip.Addr][]int
}

// CompileAll compiles and indexes the pools.
func CompileAll(objects []*v1alpha1.AddressPool, leavingTaints []string) *Pools {
	all := make([]*Pool, len(objects))
	for i, object := range objects {
		all[i] = Compile(object, leavingTaints)
	}
	slices.SortFunc(all, func(a, b *Pool) int {
		return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.Name, b.Name))
	})
	index := &specIndex{byName: map[string]int{}, byListedAddr: map[netip.Addr][]int{}}
	labels, tags := map[int][]requirement{}, map[int][]requirement{}
	for i, pool := range all {
		index.byName[pool.Name], labels[i] = i, labelRequirements(pool.Spec.NodeSelector)
		for ip := range pool.addresses.ips {
			index.byListedAddr[ip] = append(index.byListedAddr[ip], i)
		}
		if len(pool.addresses.ips) == 0 || len(pool.addresses.ranges) > 0 {
			tags[i] = equalities(pool.Spec.AddressSelector.MatchTags)
		}
	}
	index.nodes, index.tags = newPairIndex(labels), newPairIndex(tags)
	return newPools(all, index)
}

// Recompile is CompilePools, but cheap if no spec has changed.
func (p *Pools) Recompile(objects []*v1alpha1.AddressPool, leavingTaints []string) *Pools {
	if len(objects) != len(p.All) {
		return CompileAll(objects, leavingTaints)
	}
	all := slices.Clone(p.All)
	for _, object := range objects {
		i, known := p.byName[object.Name]
		if !known || all[i].UID != object.UID || all[i].Generation != object.Generation {
			return CompileAll(objects, leavingTaints)
		}
		if all[i].AddressPool != object {
			all[i] = new(*all[i])
			all[i].AddressPool = object
		}
	}
	return newPools(all, p.specIndex)
}

func newPools(all []*Pool, index *specIndex) *Pools {
	p := &Pools{All: all, specIndex: index, TaintKeys: sets.New[string]()}
	for _, pool := range all {
		if pool.Err == nil {
			p.TaintKeys.Insert(pool.Status.TaintKeys...).Insert(pool.TaintKeys()...)
		}
	}
	return p
}

// SameDecisions reports whether the pools lead to the same orders and Nodes as other, which may be nil.
func (p *Pools) SameDecisions(other *Pools) bool {
	return other != nil && p.specIndex == other.specIndex && slices.EqualFunc(p.All, other.All, func(a, b *Pool) bool {
		return maps.Equal(a.Annotations, b.Annotations)
	})
}

// SameOrders reports whether two versions of a Node lead to the same orders.
func (p *Pools) SameOrders(a, b *corev1.Node, leavingTaints []string) bool {
	pools := p.Selecting(a)
	for _, pool := range pools {
		for _, label := range pool.Spec.TagAffinity {
			if a.Labels[string(label)] != b.Labels[string(label)] {
				return false
			}
		}
	}
	return standingOf(a, leavingTaints) == standingOf(b, leavingTaints) && slices.Equal(pools, p.Selecting(b))
}

// standing is what a plan reads of a Node, other than its labels.
type standing struct {
	providerID                       string
	readiness                        corev1.ConditionStatus
	fit, outOfService                bool
	cordoned, beingRemoved, deleting bool
}

func standingOf(node *corev1.Node, leavingTaints []string) standing {
	return standing{
		providerID: node.Spec.ProviderID, readiness: kube.NodeReadiness(node), fit: kube.NodeFit(node), outOfService: kube.NodeOutOfService(node),
		cordoned: node.Spec.Unschedulable, beingRemoved: kube.NodeBeingRemoved(node, leavingTaints), deleting: node.DeletionTimestamp != nil,
	}
}

// Get returns the pool of that name, or nil.
func (p *Pools) Get(name string) *Pool {
	if i, ok := p.byName[name]; ok {
		return p.All[i]
	}
	return nil
}

// Selecting returns the pools that select the node, by priority.
func (p *Pools) Selecting(node *corev1.Node) []*Pool {
	return p.filter(p.nodes.candidates(node.Labels), func(pool *Pool) bool { return pool.Selects(node) })
}

// Matching returns the pools that match the address, by priority.
func (p *Pools) Matching(address *cloud.Address) []*Pool {
	return p.filter(append(p.tags.candidates(address.Tags), p.byListedAddr[address.IP]...), func(pool *Pool) bool { return pool.Matches(address) })
}

func (p *Pools) filter(positions []int, keep func(*Pool) bool) (pools []*Pool) {
	slices.Sort(positions)
	for _, i := range slices.Compact(positions) {
		if keep(p.All[i]) {
			pools = append(pools, p.All[i])
		}
	}
	return pools
}

func labelRequirements(selector v1alpha1.NodeSelector) []requirement {
	requirements := equalities(selector.MatchLabels)
	for _, e := range selector.MatchExpressions {
		if e.Operator != metav1.LabelSelectorOpIn {
			continue
		}
		var anyOf requirement
		for _, value := range e.Values {
			anyOf = append(anyOf, pair{string(e.Key), string(value)})
		}
		requirements = append(requirements, anyOf)
	}
	return requirements
}
