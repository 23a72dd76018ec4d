package addressplan

import (
	"fmt"
	"slices"
	"strings"
)

// explainWaiting publishes the verdicts. A node that has none yet found no address.
func (p *planner) explainWaiting() {
	room := p.roomForStandbys()
	for _, n := range p.selected {
		if n.holds {
			continue
		}
		if n.needsNone() {
			p.tell(n, Verdict{CauseNoPod, "its pool gives addresses only to nodes where one of its pods needs one"})
		} else if n.waiting() && n.withheldBy != nil {
			p.tell(n, releaseHeld(n.withheldBy))
		} else if n.waiting() {
			p.tell(n, p.exhausted(n))
		}
		if i := slices.IndexFunc(n.pools, func(pool *Pool) bool { return room[pool] > 0 }); i >= 0 && n.verdict.Cause == CauseExhausted && !n.hasPod {
			room[n.pools[i]]--
			p.tell(n, Verdict{CauseStandby, "it stands by to take over from a holder; " + n.verdict.Message})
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
		if len(room) > 0 && (a.stillLost || (a.status.Loss() != nil && !p.retiring(a)) || (a.listed == nil && a.status.Target != nil)) {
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
