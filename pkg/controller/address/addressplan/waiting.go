package addressplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

// A node that is deselected within bounceTime of getting an address, maxBounces times in a row, is taken to be in a loop.
const bounceTime, maxBounces = 5 * time.Second, 3

// checkProviderIDs refuses a Node that has the provider ID of an older, unselected Node. A kubelet
// chooses its own provider ID, and could otherwise have another instance's address adopted or changed.
func (p *planner) checkProviderIDs() {
	if !slices.ContainsFunc(p.selected, (*node).waiting) {
		return
	}
	for _, other := range p.Nodes {
		if p.byName[other.Name] != nil || other.DeletionTimestamp != nil {
			continue
		}
		id, _ := p.ParseProviderID(other.Spec.ProviderID)
		if n := p.byInstance[id]; n != nil && n.waiting() && !n.CreationTimestamp.Before(&other.CreationTimestamp) {
			n.verdict = sharedMachine(other.Name)
		}
	}
}

func sharedMachine(twin string) Verdict {
	return Verdict{CauseSharedMachine, fmt.Sprintf("node %s has the same provider ID", twin)}
}

// checkNodes gives a verdict to each node that no free address would help.
func (p *planner) checkNodes() {
	served := map[cloud.InstanceID]*node{}
	for _, n := range p.selected {
		if !n.waiting() {
			served[n.id] = n
		}
	}
	for _, n := range p.selected {
		if !n.waiting() {
			continue
		}
		twin := served[n.id]
		if twin == nil {
			twin = p.byInstance[n.id]
		}
		switch {
		case (n.leaving || n.unreachable()) && slices.ContainsFunc(n.pools, func(pool *Pool) bool { return !p.listedFor(pool) }):
			// It may have an address to adopt, and must not be tainted before that is known.
			n.verdict = p.awaitListing()
		case n.leaving:
			n.verdict = Verdict{CauseLeaving, "the node is leaving (cordoned, terminating or tainted for removal), so it gets no new address"}
			// It may still have an address to adopt, which only its interface can show.
			p.observation(n.id, time.Time{})
		case n.Spec.ProviderID == "":
			n.verdict = Verdict{CauseNoProviderID, "the node has no spec.providerID; the cloud controller manager or the kubelet's --provider-id sets it"}
		case n.idErr != nil:
			n.verdict = Verdict{CauseUnsupported, n.idErr.Error()}
		case twin != n:
			n.verdict = sharedMachine(twin.Name)
		default:
			n.verdict = p.checkInstance(n)
		}
	}
}

func (p *planner) checkInstance(n *node) Verdict {
	observed, ok := p.observation(n.id, time.Time{})
	if !ok {
		return p.notDescribed(observed)
	}
	if verdict := cmp.Or(n.stranger(observed.Instance), obstacle(observed.Instance, p.Listing), noRoute(observed.Instance)); verdict.Cause != "" {
		// A new instance is described again soon, and one with a lasting obstacle once each resync.
		if p.due(observed.At.Add(min(max(observed.At.Sub(observed.First)/2, time.Second), p.Resync))) {
			p.observation(n.id, p.Now)
		}
		if verdict.Cause == CauseOccupied && p.Listing.At.Before(observed.First) {
			// It may be a pool address that the listing does not show there yet.
			return p.awaitListing()
		}
		return verdict
	}
	switch failures := p.Failures[n.id]; {
	case n.unreachable():
		return Verdict{CauseUnreachable, "Kubernetes has stopped hearing from the node, so it gets no address"}
	case failures.Count > 0 && !p.due(failures.retryAt()):
		return Verdict{CauseFailing, failures.Message}
	case failures.Bounces >= maxBounces && !p.due(failures.LastBounce.Add(maxBackoff)):
		return Verdict{CauseBouncing, fmt.Sprintf("%d times in a row, the pool stopped selecting the node as soon as it had an address, "+
			"so it waits 5 minutes; check whether the nodeSelector depends on a label that follows the address", failures.Bounces)}
	default:
		return Verdict{}
	}
}

func (n *node) unreachable() bool { return n.silent || kube.NodeUnreachable(n.Node) }

// mayOwn is false for an instance that shows no sign of being the node's. A kubelet chooses its provider ID, but not its Node's name.
func (n *node) mayOwn(instance cloud.Instance) bool {
	name, _, _ := strings.Cut(n.Name, ".")
	return !instance.Untagged || name == instance.Hostname || name == string(instance.ID)
}

func (n *node) stranger(instance cloud.Instance) Verdict {
	if !instance.Exists() || n.mayOwn(instance) {
		return Verdict{}
	}
	return Verdict{CauseNotInCluster, fmt.Sprintf("its provider ID names instance %s, which has neither the node's name nor a cluster's tag", instance.ID)}
}

// obstacle says why the instance must not be given an address. The cause is empty if it may be.
func obstacle(instance cloud.Instance, listing Listing) Verdict {
	_, reserved := listing.Addresses[instance.PublicIP]
	switch {
	case instance.Exists() && (instance.Static || reserved):
		return Verdict{CauseOccupied, fmt.Sprintf(
			"instance %s has the static address %s, which is not from its pool; Mooring does not push it off", instance.ID, instance.PublicIP)}
	case instance.Exists() && instance.Unsupported != "":
		return Verdict{CauseUnsupported, fmt.Sprintf("instance %s cannot be given an address: %s", instance.ID, instance.Unsupported)}
	case instance.State != cloud.InstanceRunning:
		return Verdict{CauseNotRunning, fmt.Sprintf("instance %s is %s", instance.ID, instance.State)}
	default:
		return Verdict{}
	}
}

func (p *planner) notDescribed(observed Observation) Verdict {
	if observed.Err != nil {
		return Verdict{CauseCloudError, observed.Err.Error()}
	}
	return undecided
}

func (p *planner) awaitListing() Verdict {
	p.plan.Relist = true
	if p.Listing.Err != nil {
		return Verdict{CauseCloudError, p.Listing.Err.Error()}
	}
	return undecided
}

// explainWaiting publishes the verdicts. A node that has none yet found no address.
func (p *planner) explainWaiting() {
	room := p.roomForStandbys()
	for _, n := range p.selected {
		if n.holds {
			continue
		}
		if n.needsNone() {
			n.verdict = Verdict{CauseNoPod, "its pool gives addresses only to nodes where one of its pods needs one"}
		} else if n.waiting() && n.withheldBy != nil {
			n.verdict = releaseHeld(n.withheldBy)
		} else if n.waiting() {
			n.verdict = p.exhausted(n)
		}
		if i := slices.IndexFunc(n.pools, func(pool *Pool) bool { return room[pool] > 0 }); i >= 0 && n.verdict.Cause == CauseExhausted && !n.hasPod {
			room[n.pools[i]]--
			n.verdict = Verdict{CauseStandby, "it stands by to take over from a holder; " + n.verdict.Message}
		}
		p.plan.Verdicts[n.Name] = n.verdict
	}
}

// roomForStandbys returns how many nodes of each pool may wait without that being a fault. None may while an address is lost.
func (p *planner) roomForStandbys() map[*Pool]int {
	room := map[*Pool]int{}
	for pool := range p.holdersOf {
		if pool.Live() && !pool.FollowsPods() {
			room[pool] = pool.standbyNodes()
		}
	}
	for _, a := range p.addresses {
		if len(room) > 0 && (p.isStillLost(a) || (a.status.Loss() != nil && !p.retiring(a)) || (a.listed == nil && a.status.Target != nil)) {
			delete(room, a.pool)
		}
	}
	return room
}

func (n *node) needsNone() bool {
	return !n.hasPod && n.verdict.Cause != CauseAttaching && n.verdict.Cause != CauseUndecided && n.verdict.Cause != CauseCloudError &&
		!slices.ContainsFunc(n.pools, func(pool *Pool) bool { return !pool.FollowsPods() })
}

func (p *planner) exhausted(n *node) Verdict {
	// "None is left" lifts a taint, so it needs a listing that is younger than the node.
	if p.Listing.At.Before(p.Instances[n.id].First) || slices.ContainsFunc(n.pools, func(pool *Pool) bool { return !p.listedFor(pool) }) {
		return p.awaitListing()
	}
	var pools []string
	staged := 0
	for _, pool := range n.pools {
		left := p.sparesOf(pool)
		staged += left.staged
		if slices.ContainsFunc(left.approved, func(a *poolAddress) bool { return !pool.suits(a.listed, n.Node) && !p.inOtherBorderGroup(a, n) }) {
			pools = append(pools, pool.Name+" whose tags suit the node")
		} else {
			pools = append(pools, pool.Name)
		}
	}
	message := "no free address in pool " + strings.Join(pools, " or ")
	if p.spansOtherBorderGroup(n) {
		message += " in the network border group " + p.Instances[n.id].BorderGroup
	}
	if staged > 0 {
		message += fmt.Sprintf("; staged and not yet approved: %d", staged)
	}
	return Verdict{CauseExhausted, message}
}

// spares are the addresses of a pool that no node or pod has, or is about to get.
type spares struct {
	approved []*poolAddress
	staged   int
}

func (p *planner) sparesOf(pool *Pool) spares {
	left, known := p.spares[pool]
	if known {
		return left
	}
	for _, a := range p.addressesOf[pool] {
		switch idle := pool.FollowsPods() && a.holder != nil; {
		case a.pod != nil || a.claimed:
		case idle || a.availableTo(pool):
			left.approved = append(left.approved, a)
		case a.free():
			left.staged++
		}
	}
	p.spares[pool] = left
	return left
}
