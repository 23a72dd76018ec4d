// Package plan decides which address goes where. It calls neither Kubernetes nor a cloud.
//
// A plan is made in four stages:
//
//  1. Index joins the nodes, the records and the listing into a View (index.go).
//  2. Review adds what is true of each address and node (review.go). Passes change only what a record should say next.
//  3. Passes propose changes, and one gate admits them (gate.go). The ledger records who has booked
//     each address, node and pod, so that a later pass leaves them alone (ledger.go).
//  4. Finish derives from the ledger why each node and pod still waits, and refreshes the records (finish.go).
package plan

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/pool"
)

// Plan is what should happen next. Nothing changes it after Make, so any goroutine may read it.
type Plan struct {
	// Orders has at most one for each address, the most pressing first.
	Orders []*Order
	// Queued has the later moves of a switch. Each move is due once the move of the address under which it is kept has succeeded.
	Queued map[netip.Addr]*Order
	// BlockedReleases says, by pool, why confirmed releases are not carried out.
	BlockedReleases map[string]string
	// Verdicts has an entry for each selected node that holds no address.
	Verdicts map[string]Verdict
	// Dedicated has the nodes that are to have the GatewayTaint.
	Dedicated sets.Set[string]
	// Shortfall counts, by pool, the nodes that a new address would go to.
	Shortfall map[string]int
	// PodVerdicts has an entry for each pod that waits for an address to follow it.
	PodVerdicts map[v1alpha1.PodReference]Verdict
	// PodFailovers has the pods that are to be deleted because their nodes are dead.
	PodFailovers map[v1alpha1.PodReference]PodFailover
	// Readiness has the pods of gateways whose Ready condition is to change.
	Readiness map[v1alpha1.PodReference]ReadinessChange
	// Silent has the nodes that are to have v1alpha1.SilentTaint.
	Silent sets.Set[string]
	// FailoverPaused has the pools that have too many holders down to believe it.
	FailoverPaused sets.Set[string]
	// Unfinished has the addresses whose records have work left that this replica can do.
	Unfinished []netip.Addr
	// LeaderIsDue is true if the leader's own node is due for a change, and Yield once the leader has no other work.
	LeaderIsDue, Yield bool
	// NeedsStandby is true if a change waits for State.HasStandby.
	NeedsStandby bool
	// LeaderGoesOn is true if no standby has answered, and the leader takes the address off its own node itself.
	LeaderGoesOn bool
	Needs
	// View is what the plan was made on.
	View *View
}

// Needs are what the next plan should be given. No decision reads them.
type Needs struct {
	// ToDescribe names the instances that a decision waits for.
	ToDescribe []cloud.InstanceID
	// Relist is true if a decision waits for a new listing.
	Relist bool
	// WatchPods names the nodes for which State.Drains matters.
	WatchPods []string
	// Watch has the nodes for which State.Heartbeats and State.Probes matter.
	Watch  map[string]Watched
	Strays []Stray
	Alarm
}

// Undecided reports whether the plan has yet to find out if the node has an address.
func (p *Plan) Undecided(node string) bool {
	cause := p.Verdicts[node].Cause
	return p.View == nil || cause == CauseUndecided || cause == CauseCloudError
}

// passes are in the order of their right to an address or a node. What exists comes before
// what is wanted, a free address is given out before one is taken off a holder, and a dark address moves before one that serves.
var passes = []func(*planner){
	(*planner).repair,
	(*planner).give,
	(*planner).answerMoves,
	(*planner).finishReplacements,
	(*planner).switchNodes,
	(*planner).followPods,
	(*planner).assign,
	(*planner).failOver,
	(*planner).handOver,
	(*planner).useCordonedNodes,
}

// planner is the working state of the last two stages.
type planner struct {
	*View
	plan *Plan
	risk risk
	// reached are the holders that have answered an earlier leader, and that this replica does not probe yet.
	reached sets.Set[string]
	// waitingPods are the pods for which followPods has looked for an address.
	waitingPods []waitingPod
	// spares has, once it is asked for, what is left of each pool after this plan's orders.
	spares map[*pool.Pool]spares
}

// Make decides what should happen next. Records that are Attaching or Detaching
// get no order: their intent is finished or undone first.
func Make(state *State) *Plan {
	plan := &Plan{
		Queued:          map[netip.Addr]*Order{},
		BlockedReleases: map[string]string{},
		Verdicts:        map[string]Verdict{},
		PodVerdicts:     map[v1alpha1.PodReference]Verdict{},
		PodFailovers:    map[v1alpha1.PodReference]PodFailover{},
		Readiness:       map[v1alpha1.PodReference]ReadinessChange{},
		Silent:          sets.New[string](),
		FailoverPaused:  sets.New[string](),
	}
	plan.View = index(state, &plan.Needs)
	p := &planner{View: plan.View, plan: plan, risk: plan.View.assessRisk(), spares: map[*pool.Pool]spares{}}
	p.review()
	for _, pass := range passes {
		pass(p)
	}
	p.finish()
	return plan
}
