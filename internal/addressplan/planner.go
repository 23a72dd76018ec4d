package addressplan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/internal/nodeutil"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// Make decides what should happen next. Records that are Attaching or Detaching
// get no order: their intent is finished or undone first.
func Make(state *State) *Plan {
	p := newPlanner(state)
	// What exists comes before what is wanted, and a free address is given out
	// before one is taken off a holder.
	p.reviewHolders()
	p.screenClaims()
	p.adopt()
	p.screenNodes()
	p.answerMoves()
	p.assign()
	p.handOver()
	p.failOver()
	p.explainWaiting()
	p.describeRecords()
	p.reportPools()
	return p.plan
}

// planner is the working state of one plan.
type planner struct {
	*State
	plan *Plan

	slots []*slot
	// selected are the nodes that some pool selects, the most deserving first.
	selected   []*node
	byName     map[string]*node
	byInstance map[cloud.InstanceID]*node
	looking    sets.Set[cloud.InstanceID]
	// owed has the provider IDs of instances that lack a public IP only until they get one back.
	owed sets.Set[string]
}

// slot is an address that has a record or matches a pool.
type slot struct {
	ip netip.Addr
	// record is nil if there is none yet; status is then empty.
	record *v1alpha1.PublicAddress
	status *Status
	// listed is nil if the cloud does not list the address.
	listed *cloud.Address
	// pool is nil if the record's pool is gone and no other matches.
	pool *Pool
	// holder is set if the address is on a node that may keep it.
	holder *node
	// taken is true once this plan has ordered something, or must leave the address alone.
	taken bool
}

// node is a selected Node.
type node struct {
	*corev1.Node
	pools          []*Pool
	id             cloud.InstanceID
	idErr          error
	ready, leaving bool
	// holds is true if the cloud has confirmed an address on the node.
	holds bool
	// verdict is set once it is known why the node gets no (further) address from this plan.
	verdict Verdict
}

// waiting reports whether the node could be given an address now.
func (n *node) waiting() bool { return !n.holds && n.verdict.Cause == "" }

func newPlanner(state *State) *planner {
	p := &planner{
		State:      state,
		plan:       &Plan{Verdicts: map[string]Verdict{}, Pools: map[string]*Report{}},
		byName:     map[string]*node{},
		byInstance: map[cloud.InstanceID]*node{},
		owed:       sets.New[string](),
		looking:    sets.New[cloud.InstanceID](),
	}
	for _, pool := range state.Pools {
		p.plan.Pools[pool.Name] = &Report{Phases: map[v1alpha1.AddressPhase]int{}}
		p.plan.Relist = p.plan.Relist || (pool.Live() && !p.listedFor(pool))
	}
	p.indexNodes()
	p.indexAddresses()
	return p
}

func (p *planner) indexNodes() {
	for _, object := range p.Nodes {
		var pools []*Pool
		for _, pool := range p.Pools {
			if pool.Selects(object) {
				pools = append(pools, pool)
			}
		}
		if pools == nil {
			continue
		}
		n := &node{Node: object, pools: pools, ready: nodeutil.Ready(object), leaving: nodeutil.Leaving(object, p.LeavingTaints)}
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
	}
}

func (p *planner) indexAddresses() {
	slots := make(map[netip.Addr]*slot, len(p.Records))
	for ip, record := range p.Records {
		slots[ip] = &slot{ip: ip, record: record, status: StatusOf(record), pool: FindPool(p.Pools, record.Spec.Pool)}
		for _, at := range record.Status.OwedEphemeral {
			p.owed.Insert(at.ProviderID)
		}
	}
	for ip, address := range p.Listing.Addresses {
		s := slots[ip]
		if s == nil {
			s = &slot{ip: ip, status: &Status{}}
		}
		s.listed = &address
		if first := p.firstMatch(s, p.Pools); first != nil && s.status.Target == nil && !s.status.Moving() {
			s.pool = first
		}
		if s.pool != nil {
			slots[ip] = s
		}
	}
	p.slots = slices.SortedFunc(maps.Values(slots), func(a, b *slot) int { return a.ip.Compare(b.ip) })
}

// firstMatch returns the first of pools that matches the address, or nil.
func (p *planner) firstMatch(s *slot, pools []*Pool) *Pool {
	for _, pool := range pools {
		if pool.Matches(s.listed) {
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

// active reports whether the pool may change the cloud.
func (p *planner) active(pool *Pool) bool {
	return pool.Live() && !pool.Spec.Paused && p.listedFor(pool)
}

func (p *planner) instanceOf(at *v1alpha1.Placement) cloud.InstanceID {
	id, _ := p.ParseProviderID(at.ProviderID)
	return id
}

// nodeAt returns the selected Node of a placement's instance, under whatever name, or nil.
func (p *planner) nodeAt(at *v1alpha1.Placement) *node {
	if at == nil {
		return nil
	}
	if n := p.byName[at.NodeName]; n != nil && n.Spec.ProviderID == at.ProviderID {
		return n
	}
	return p.byInstance[p.instanceOf(at)]
}

// sighting returns a look at the instance from since or later, or else asks for one.
func (p *planner) sighting(id cloud.InstanceID, since time.Time) (Sighting, bool) {
	sighting, ok := p.Sightings[id]
	if ok && sighting.Err == nil && !sighting.At.Before(since) {
		return sighting, true
	}
	if id != "" && !p.looking.Has(id) {
		p.looking.Insert(id)
		p.plan.Look = append(p.plan.Look, id)
	}
	return sighting, false
}

// due reports whether the time has come, and has the plan made again when it does.
func (p *planner) due(at time.Time) bool {
	if !at.After(p.Now) {
		return true
	}
	if p.plan.Wake.IsZero() || at.Before(p.plan.Wake) {
		p.plan.Wake = at
	}
	return false
}

func (p *planner) placement(n *node) *v1alpha1.Placement {
	sighting := p.Sightings[n.id]
	return &v1alpha1.Placement{
		NodeName:    n.Name,
		ProviderID:  n.Spec.ProviderID,
		InstanceID:  sighting.UID,
		Interface:   sighting.Interface,
		HadPublicIP: sighting.PublicIP.IsValid() || p.owed.Has(n.Spec.ProviderID),
	}
}

// order adds an order for the address, and marks its new node as served.
func (p *planner) order(s *slot, o Order) {
	o.Address, o.Base, o.Pool, o.listed = s.ip, s.record, s.poolName(), s.listed
	o.retiring = p.retiring(s) && o.Verb != WriteOff
	s.taken = true
	p.plan.Orders = append(p.plan.Orders, o)
	if n := p.nodeAt(o.To); n != nil && !n.holds {
		n.verdict = attaching(s.ip)
		if o.Verb == Adopt {
			n.verdict = undecided
		}
	}
}

// cutsOffLeader reports whether changing the node must be left to another replica.
func (p *planner) cutsOffLeader(nodeName string) bool {
	p.plan.Yield = p.plan.Yield || nodeName == p.LeaderNode
	return nodeName == p.LeaderNode
}

func (s *slot) poolName() string {
	if s.pool == nil {
		return s.record.Spec.Pool
	}
	return s.pool.Name
}

var undecided = Verdict{CauseUndecided, "the cloud has not been asked yet"}

func attaching(ip netip.Addr) Verdict {
	return Verdict{CauseAttaching, "address " + ip.String() + " is on its way"}
}
