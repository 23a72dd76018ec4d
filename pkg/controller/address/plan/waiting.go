package plan

import (
	"fmt"
	"slices"
	"strings"

	"mooring.dev/mooring/pkg/controller/address/pool"
)

// explainWaiting publishes the verdicts. A node that has none yet found no address.
func (p *planner) explainWaiting() {
	room := p.roomForStandbys()
	for _, n := range p.Selected {
		if n.Holds {
			continue
		}
		switch {
		case n.needsNone():
			p.tell(n, Verdict{CauseNoPod, "its pool gives addresses only to nodes where one of its pods needs one"})
		case n.waiting() && n.withheldBy != nil:
			p.tell(n, releaseHeld(n.withheldBy))
		case n.waiting():
			p.tell(n, p.exhausted(n))
		}
		if i := slices.IndexFunc(n.Pools, func(pool *pool.Pool) bool { return room[pool] > 0 }); i >= 0 && n.Verdict.Cause == CauseExhausted && !n.HasPod {
			room[n.Pools[i]]--
			p.tell(n, Verdict{CauseStandby, "it stands by to take over from a holder; " + n.Verdict.Message})
		}
		p.plan.Verdicts[n.Name] = n.Verdict
	}
}

// roomForStandbys returns how many nodes of each pool may wait without that being a fault. None may while an address is lost.
func (p *planner) roomForStandbys() map[*pool.Pool]int {
	room := map[*pool.Pool]int{}
	for pool := range p.holdersOf {
		if pool.Live() && !pool.FollowsPods() {
			room[pool] = pool.StandbyNodes()
		}
	}
	for _, a := range p.Addresses {
		if a.Status.Given() && a.Pool.Live() && !a.Pool.FollowsPods() {
			room[a.Pool]++
		}
	}
	for _, a := range p.Addresses {
		if len(room) > 0 && (a.StillLost || (a.Status.Loss() != nil && !p.Retiring(a)) || (a.Listed == nil && a.Status.Target != nil)) {
			delete(room, a.Pool)
		}
	}
	return room
}

func (n *Node) needsNone() bool {
	return !n.HasPod && n.Verdict.Cause != CauseAttaching && n.Verdict.Cause != CauseUndecided && n.Verdict.Cause != CauseCloudError &&
		!slices.ContainsFunc(n.Pools, func(pool *pool.Pool) bool { return !pool.FollowsPods() })
}

func (p *planner) exhausted(n *Node) Verdict {
	// "None is left" lifts a taint, so it needs a listing that is younger than the node.
	if p.Listing.At.Before(p.Instances[n.ID].First) || slices.ContainsFunc(n.Pools, func(pool *pool.Pool) bool { return !p.ListedFor(pool) }) {
		return p.awaitListing()
	}
	var pools []string
	unapproved := 0
	for _, pool := range n.Pools {
		left := p.sparesOf(pool)
		unapproved += left.staged
		if slices.ContainsFunc(left.approved, func(a *Address) bool { return !pool.Suits(a.Listed, n.Node) && !p.inOtherBorderGroup(a, n) }) {
			pools = append(pools, pool.Name+" whose tags suit the node")
		} else {
			pools = append(pools, pool.Name)
		}
	}
	message := "no free address in pool " + strings.Join(pools, " or ")
	if p.spansOtherBorderGroup(n) {
		message += " in the network border group " + p.Instances[n.ID].BorderGroup
	}
	if unapproved > 0 {
		message += fmt.Sprintf("; staged and not yet approved: %d", unapproved)
	}
	return Verdict{CauseExhausted, message}
}

// spares are the addresses of a pool that no node or pod has, or is about to get.
type spares struct {
	approved []*Address
	staged   int
}

func (p *planner) sparesOf(pool *pool.Pool) spares {
	left, known := p.spares[pool]
	if known {
		return left
	}
	for _, a := range p.addressesOf[pool] {
		switch p.availability(a, pool) {
		case free, idle:
			left.approved = append(left.approved, a)
		case staged:
			left.staged++
		default:
		}
	}
	p.spares[pool] = left
	return left
}
