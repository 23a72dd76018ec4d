package addressplan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

// Make decides what should happen next. Records that are Attaching or Detaching
// get no order: their intent is finished or undone first.
func Make(state *State) *Plan {
	p := newPlanner(state)
	// What exists comes before what is wanted, and a free address is given out
	// before one is taken off a holder.
	p.assessRisk()
	p.reviewClaims()
	p.findMismatches()
	p.reviewHolders()
	p.checkProviderIDs()
	p.adopt()
	p.countHolders()
	p.checkNodes()
	p.reviewService()
	p.answerMoves()
	p.finishReplacements()
	p.endHolds()
	p.failOverPods()
	p.followPods()
	p.assign()
	p.handOver()
	p.failOver()
	p.explainWaiting()
	p.refreshRecords()
	p.findOffline()
	p.reportPools()
	p.reportService()
	p.findUnfinished()
	p.decideYield()
	// After that, so that the leader does not stay for them.
	p.lookForPTRs()
	p.lookForRoutes()
	return p.plan
}

// planner is the working state of one plan.
type planner struct {
	*State
	plan *Plan

	addresses []*poolAddress
	// selected are the nodes that some pool selects, in the order in which they are served.
	selected []*node
	// nodesOf has each pool's part of selected, and addressesOf the addresses that it matches.
	nodesOf     map[*Pool][]*node
	addressesOf map[*Pool][]*poolAddress
	// holdersOf has each pool's addresses that are on a node.
	holdersOf map[*Pool]*holders
	// offline has, by pool, the former holders that run pods and have no public IP.
	offline map[*Pool][]string
	// borderGroups has, once it is asked for, addresses that stand for all of a pool's network border groups.
	borderGroups map[*Pool][]*poolAddress
	// spares has, once it is asked for, what is left of each pool after this plan's orders.
	spares map[*Pool]spares
	byName map[string]*node
	// allNodes returns every Node by name, selected or not.
	allNodes   func() map[string]*corev1.Node
	byInstance map[cloud.InstanceID]*node
	toDescribe sets.Set[cloud.InstanceID]
	risk       risk
	following  map[*Pool]*following
	// inTheWay are idle addresses on the nodes of pods that need another.
	inTheWay []*poolAddress
	// podWaits is true for the pools that have a pod which is to stay and does not serve.
	podWaits map[string]bool
	// ipv6 are the listed addresses that no pool can use.
	ipv6 []*cloud.Address
	// owed has the instances that lack a public IP only until they get one back, each with its network tier.
	owed map[machine]string
}

// poolAddress is an address that has a record or matches a pool.
type poolAddress struct {
	ip netip.Addr
	// record is nil if there is none yet; status is then empty.
	record *v1alpha1.PublicAddress
	status *Status
	// listed is nil if the cloud does not list the address.
	listed *cloud.Address
	// matching are the pools that match it, by priority.
	matching []*Pool
	// pool is nil if the record's pool is gone and no other matches.
	pool *Pool
	// mismatched is true if the pool goes on using the address although it does not match. See findMismatches.
	mismatched bool
	// holder is set if the address is on a node that may keep it.
	holder *node
	// held is set if the address is on a node that its pool no longer selects, and its release is held.
	held *corev1.Node
	// evicted is true if a pod has been evicted from the holder since that began to leave.
	evicted bool
	// pod and claimant are what the record should have. user is that pod, if it is known, and claimed is true if the claim stands.
	pod      *v1alpha1.PodReference
	claimant *v1alpha1.Claimant
	user     *corev1.Pod
	claimed  bool
	// nodeReady is true if the address is on a Ready node, and serving if it also reaches the software there.
	nodeReady, serving bool
	// death is what a failover of the address rests on.
	death Death
	// heirs are the nodes whose pods may take the address from its own, which is on a dead node.
	heirs []*node
	// promised is true if the address is free, but kept for a node that has to wait for it.
	promised bool
	// decided is true once this plan has ordered something, or must leave the address alone.
	decided bool
	// orderedTo is where this plan sends the address, or nil.
	orderedTo *v1alpha1.Placement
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
	// hasPod is true if a pod waits for an address on the node.
	hasPod bool
	// awaitsReplacement is true while a request to replace the node's address waits for its next step.
	awaitsReplacement bool
	// withheldBy, if set, is a pool that has a free address for the node, and gives out none for now.
	withheldBy *Pool
	// holds is true if the cloud has confirmed an address on the node.
	holds bool
	// verdict is set once it is known why the node gets no (further) address from this plan.
	verdict Verdict
}

// waiting reports whether the node could be given an address now.
func (n *node) waiting() bool { return !n.holds && n.verdict.Cause == "" }

func newPlanner(state *State) *planner {
	p := &planner{
		State: state,
		plan: &Plan{
			Verdicts: map[string]Verdict{}, Pools: map[string]*Report{},
			PodVerdicts: map[v1alpha1.PodReference]Verdict{}, PodFailovers: map[v1alpha1.PodReference]PodFailover{},
		},
		following:    map[*Pool]*following{},
		nodesOf:      map[*Pool][]*node{},
		addressesOf:  map[*Pool][]*poolAddress{},
		holdersOf:    map[*Pool]*holders{},
		offline:      map[*Pool][]string{},
		borderGroups: map[*Pool][]*poolAddress{},
		spares:       map[*Pool]spares{},
		byName:       map[string]*node{},
		byInstance:   map[cloud.InstanceID]*node{},
		owed:         map[machine]string{},
		toDescribe:   sets.New[cloud.InstanceID](),
	}
	for _, pool := range state.Pools.All {
		p.plan.Pools[pool.Name] = &Report{Phases: map[v1alpha1.AddressPhase]int{}}
		p.plan.Relist = p.plan.Relist || (pool.Live() && !p.listedFor(pool))
	}
	p.allNodes = sync.OnceValue(func() map[string]*corev1.Node {
		nodes := make(map[string]*corev1.Node, len(state.Nodes))
		for _, object := range state.Nodes {
			nodes[object.Name] = object
		}
		return nodes
	})
	p.indexNodes()
	p.indexAddresses()
	return p
}

func (p *planner) indexNodes() {
	for _, object := range p.Nodes {
		pools := p.Pools.Selecting(object)
		if pools == nil {
			continue
		}
		n := &node{Node: object, pools: pools, ready: kube.NodeReady(object)}
		n.leaving = slices.ContainsFunc(pools, func(pool *Pool) bool { return pool.shuns(object, p.LeavingTaints) })
		p.checkHeartbeat(n)
		n.id, n.idErr = p.ParseProviderID(object.Spec.ProviderID)
		p.selected = append(p.selected, n)
		p.byName[n.Name] = n
	}
	slices.SortFunc(p.selected, func(a, b *node) int {
		if order := cmp.Or(trueFirst(a.ready, b.ready), a.CreationTimestamp.Compare(b.CreationTimestamp.Time)); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
	for _, n := range p.selected {
		if n.idErr == nil && p.byInstance[n.id] == nil {
			p.byInstance[n.id] = n
		}
		for _, pool := range n.pools {
			p.nodesOf[pool] = append(p.nodesOf[pool], n)
		}
	}
}

func (p *planner) indexAddresses() {
	addresses := make(map[netip.Addr]*poolAddress, len(p.Records))
	for ip, record := range p.Records {
		addresses[ip] = &poolAddress{ip: ip, record: record, status: StatusOf(record), pool: p.Pools.Get(record.Spec.Pool), pod: record.Status.Pod, claimant: record.Status.Claimant}
		for _, at := range record.Status.OwedEphemeral {
			p.owed[machineAt(&at)] = at.NetworkTier
		}
	}
	for ip, address := range p.Listing.Addresses {
		if ip.Is6() {
			p.ipv6 = append(p.ipv6, &address)
		}
		a := addresses[ip]
		if a == nil {
			a = &poolAddress{ip: ip, status: &Status{}}
		}
		a.listed, a.matching = &address, p.Pools.Matching(&address)
		if len(a.matching) > 0 && a.status.Target == nil && !a.status.Moving() && (!a.spokenFor() || !slices.Contains(a.matching, a.pool)) {
			a.pool = a.matching[0]
		}
		if a.pool != nil {
			addresses[ip] = a
		}
	}
	p.addresses = slices.SortedFunc(maps.Values(addresses), func(a, b *poolAddress) int { return a.ip.Compare(b.ip) })
	for _, a := range p.addresses {
		for _, pool := range a.matching {
			p.addressesOf[pool] = append(p.addressesOf[pool], a)
		}
	}
}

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

// listedFor reports whether the listing is newer than the pool's spec.
func (p *planner) listedFor(pool *Pool) bool {
	generation, ok := p.Listing.Generations[pool.UID]
	return ok && generation == pool.Generation
}

// listedSince reports whether the listing was asked for after that time. If not, it asks for one that is.
func (p *planner) listedSince(at time.Time) bool {
	if p.Listing.At.Before(at) && p.due(at) {
		p.plan.Relist = true
	}
	return !p.Listing.At.Before(at)
}

// active reports whether the pool may change the cloud.
func (p *planner) active(pool *Pool) bool {
	return pool.Live() && !pool.Spec.Paused && p.listedFor(pool)
}

// nodeAt returns the selected Node of a placement's instance, under whatever name, or nil.
func (p *planner) nodeAt(at *v1alpha1.Placement) *node {
	if at == nil {
		return nil
	}
	if n := p.byName[at.NodeName]; n != nil && n.Spec.ProviderID == at.ProviderID {
		return n
	}
	return p.byInstance[p.InstanceOf(at)]
}

// observation returns the instance as described at since or later. If there is no such description, it asks for one.
func (p *planner) observation(id cloud.InstanceID, since time.Time) (Observation, bool) {
	observed, ok := p.Instances[id]
	if ok && observed.Err == nil && !observed.At.Before(since) {
		return observed, true
	}
	if id != "" && !p.toDescribe.Has(id) {
		p.toDescribe.Insert(id)
		p.plan.ToDescribe = append(p.plan.ToDescribe, id)
	}
	return observed, false
}

// due reports whether the time has come, and has the plan made again when it does.
func (p *planner) due(at time.Time) bool {
	if !at.After(p.Now) {
		return true
	}
	if p.plan.RequeueAt.IsZero() || at.Before(p.plan.RequeueAt) {
		p.plan.RequeueAt = at
	}
	return false
}

func (p *planner) placement(n *node) *v1alpha1.Placement {
	observed := p.Instances[n.id]
	tier, owed := p.owed[machine{n.Spec.ProviderID, observed.UID}]
	return &v1alpha1.Placement{
		NodeName:    n.Name,
		ProviderID:  n.Spec.ProviderID,
		InstanceID:  observed.UID,
		Interface:   observed.Interface,
		HadPublicIP: observed.PublicIP.IsValid() || owed,
		NetworkTier: cmp.Or(tier, observed.Tier),
	}
}

// order adds an order for the address, and marks its new node as served.
func (p *planner) order(a *poolAddress, o Order) {
	o.Address, o.Base, o.Pool, o.listed = a.ip, a.record, a.poolName(), a.listed
	if o.Verb == Refresh {
		o.ptr = p.newPTR(a)
	}
	o.pod, o.claimant, o.Death, o.evicted = a.pod, a.claimant, a.death, a.evicted
	o.serving = p.servingStatus(a, o.Verb == Refresh || o.Verb == Adopt || o.Verb == Answer)
	if o.approval = a.approval(); o.Verb != WriteOff || a.listed != nil {
		o.retiring = p.whyRetiring(a)
	}
	o.held, o.confirmed = a.recordsHold() && o.Verb != WriteOff, a.lacksConfirmation()
	if a.pool != nil {
		o.poolGeneration = a.pool.Generation
	}
	a.decided, a.orderedTo = true, o.To
	p.plan.Orders = append(p.plan.Orders, o)
	if n := p.nodeAt(o.To); n != nil && !n.holds {
		n.verdict = attaching(a.ip)
		if o.Verb == Adopt {
			n.verdict = undecided
		}
	}
}

func (p *planner) findUnfinished() {
	for _, a := range p.addresses {
		if a.status.Busy() && !p.waitsForOtherReplica(a.status) {
			p.plan.Unfinished = append(p.plan.Unfinished, a.ip)
		}
	}
}

func (a *poolAddress) poolName() string {
	if a.pool == nil {
		return a.record.Spec.Pool
	}
	return a.pool.Name
}

var undecided = Verdict{CauseUndecided, "the cloud has not been asked yet"}

func attaching(ip netip.Addr) Verdict {
	return Verdict{CauseAttaching, "address " + ip.String() + " is on its way"}
}
