package addressplan

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

// view is a State with its parts joined.
type view struct {
	*State
	needs      *Needs
	toDescribe sets.Set[cloud.InstanceID]

	// addresses are in the order of their IPs.
	addresses []*poolAddress
	// selected are the nodes that some pool selects, in the order in which they are served.
	selected []*node
	// nodesOf has each pool's part of selected.
	nodesOf map[*Pool][]*node
	// addressesOf has the addresses that each pool matches.
	addressesOf map[*Pool][]*poolAddress
	byName      map[string]*node
	byInstance  map[cloud.InstanceID]*node
	// allNodes returns every Node by name, selected or not.
	allNodes func() map[string]*corev1.Node
	// ipv6 are the listed addresses that no pool can use.
	ipv6 []*cloud.Address
	// owed has the instances that lack a public IP only until they get one back, each with its network tier.
	owed map[machine]string
	// borderGroups has, once it is asked for, addresses that stand for all of a pool's network border groups.
	borderGroups map[*Pool][]*poolAddress

	// The rest comes from the review.

	// repairs are the changes that it calls for.
	repairs []change
	// holdersOf sums up each pool's addresses that are on a node.
	holdersOf map[*Pool]*holders
	following map[*Pool]*following
	// podWaits is true for the pools that have a pod which is to stay and does not serve.
	podWaits map[string]bool
	// offline has, by pool, the former holders that run pods and have no public IP.
	offline map[*Pool][]string
}

// poolAddress is an address that has a record or matches a pool.
type poolAddress struct {
	ip netip.Addr
	// record is nil if there is none yet.
	record *v1alpha1.PublicAddress
	// status is empty if there is no record.
	status *Status
	// listed is nil if the cloud does not list the address.
	listed *cloud.Address
	// matching are the pools that match it, by priority.
	matching []*Pool
	// mismatched is true if the pool goes on using the address although it does not match. See findMismatches.
	mismatched bool
	// holder is set if the address is on a node that may keep it.
	holder *node
	// heldOn is set if the address is on a node that its pool no longer selects, and its release is held.
	heldOn *corev1.Node
	// evicted is true if a pod has been evicted from the holder since that began to leave.
	evicted bool
	// nodeReady is true if the address is on a Ready node.
	nodeReady bool
	// serving is true if it also reaches the software there.
	serving bool
	// stillLost is true while a loss of the address counts against its pool.
	stillLost bool

	addressDraft
}

// node is a selected Node, or a holder whose release is held.
type node struct {
	*corev1.Node
	pools          []*Pool
	id             cloud.InstanceID
	idErr          error
	ready, leaving bool
	// silent is true if the node has missed its heartbeatTimeout. It then does not count as ready.
	silent bool
	// holds is true if the cloud has confirmed an address on the node.
	holds bool

	nodeDraft
}

// waiting reports whether the node could be given an address now.
func (n *node) waiting() bool { return !n.holds && n.verdict.Cause == "" }

func (n *node) zone() string { return n.Labels[corev1.LabelTopologyZone] }

func (n *node) unreachable() bool { return n.silent || kube.NodeUnreachable(n.Node) }

func (a *poolAddress) spokenFor() bool { return a.pod != nil || a.claimant != nil }

// firstMatch returns the first of pools that matches the address, or nil.
func (a *poolAddress) firstMatch(pools []*Pool) *Pool {
	for _, pool := range pools {
		if slices.Contains(a.matching, pool) {
			return pool
		}
	}
	return nil
}

func (a *poolAddress) poolName() string {
	if a.pool == nil {
		return a.record.Spec.Pool
	}
	return a.pool.Name
}

func (a *poolAddress) phase() v1alpha1.AddressPhase {
	switch {
	case a.listed == nil || a.status.Target != nil || a.status.Moving():
		return cmp.Or(a.status.Phase, v1alpha1.PhaseFree)
	case a.listed.Binding.InUse():
		return v1alpha1.PhaseForeign
	case a.staged():
		return PhaseStaged
	default:
		return v1alpha1.PhaseFree
	}
}

// PhaseStaged stands for Free in a Report, for an address that is not approved. No record has it.
const PhaseStaged v1alpha1.AddressPhase = "Staged"

// due reports whether the time has come, and has the plan made again when it does.
func (v *view) due(at time.Time) bool { return v.needs.Due(at, v.Now) }

// listedFor reports whether the listing is newer than the pool's spec.
func (v *view) listedFor(pool *Pool) bool {
	generation, ok := v.Listing.Generations[pool.UID]
	return ok && generation == pool.Generation
}

// listedSince reports whether the listing was asked for after that time. If not, it asks for one that is.
func (v *view) listedSince(at time.Time) bool {
	if v.Listing.At.Before(at) && v.due(at) {
		v.needs.Relist = true
	}
	return !v.Listing.At.Before(at)
}

// nodeAt returns the selected Node of a placement's instance, under whatever name, or nil.
func (v *view) nodeAt(at *v1alpha1.Placement) *node {
	if at == nil {
		return nil
	}
	if n := v.byName[at.NodeName]; n != nil && n.Spec.ProviderID == at.ProviderID {
		return n
	}
	return v.byInstance[v.InstanceOf(at)]
}

// objectAt returns a placement's Node, selected or not, or nil if it is gone.
func (v *view) objectAt(at *v1alpha1.Placement) *corev1.Node {
	if object := v.allNodes()[at.NodeName]; isPlaced(object, at) {
		return object
	}
	return nil
}

// holderOf returns the node that the address is on, if that is selected or its release is held.
func (v *view) holderOf(a *poolAddress) *node {
	at := a.status.Holder()
	if n := v.nodeAt(at); n != nil || a.heldOn == nil {
		return n
	}
	return &node{Node: a.heldOn, id: v.InstanceOf(at), ready: kube.NodeReady(a.heldOn), holds: true}
}

// observation returns the instance as described at since or later. If there is no such description, it asks for one.
func (v *view) observation(id cloud.InstanceID, since time.Time) (Observation, bool) {
	observed, ok := v.Instances[id]
	if ok && observed.Err == nil && !observed.At.Before(since) {
		return observed, true
	}
	if id != "" && !v.toDescribe.Has(id) {
		v.toDescribe.Insert(id)
		v.needs.ToDescribe = append(v.needs.ToDescribe, id)
	}
	return observed, false
}

func (v *view) placement(n *node) *v1alpha1.Placement {
	observed := v.Instances[n.id]
	tier, owed := v.owed[machine{n.Spec.ProviderID, observed.UID}]
	return &v1alpha1.Placement{
		NodeName:    n.Name,
		ProviderID:  n.Spec.ProviderID,
		InstanceID:  observed.UID,
		Interface:   observed.Interface,
		HadPublicIP: observed.PublicIP.IsValid() || owed,
		NetworkTier: cmp.Or(tier, observed.Tier),
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
