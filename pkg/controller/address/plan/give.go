package plan

import (
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// give passes addresses between clusters that share a pool. The owner lets go, and the other takes a free address as it always does.
func (p *planner) give() {
	for _, a := range p.Addresses {
		if a.reserved || a.Record == nil || !a.Pool.Live() {
			continue
		}
		switch since, expected := record.ExpectedSince(a.Record); {
		case record.AsksToGive(a.Record):
			p.letGo(a)
		case expected && (a.Status.Target != nil || since.Sub(p.Now) > expectFor || p.due(since.Add(expectFor))):
			p.propose(change{address: a, verb: Answer})
		case expected && a.Listed != nil && a.Listed.Binding.InUse():
			p.listedSince(p.Listing.At.Add(lookAgain))
		case !expected && a.Status.Given() && a.Listed != nil && !a.Listed.Binding.InUse():
			p.awaitTaker(a)
		}
	}
}

func (p *planner) letGo(a *Address) {
	switch paused := pause(a.Pool); {
	case a.Status.Target == nil:
		p.propose(change{address: a, verb: Answer})
	case paused.Cause != "":
		p.propose(change{address: a, verb: Answer, refusal: "not given: " + paused.Message})
	case a.Pod != nil:
		// It goes once that pod has ended, before any successor can have it.
	case a.Holder != nil:
		p.propose(release(a, record.ReasonGiven))
	default:
		p.reserve(a)
	}
}

// awaitTaker keeps the address from this cluster's nodes for long enough that the other has listed the cloud, and then puts it back.
func (p *planner) awaitTaker(a *Address) {
	at, n := a.Status.Former, p.NodeAt(a.Status.Former)
	switch {
	case a.Status.Phase != v1alpha1.PhaseFree:
		// The other cluster has had it, and may be in the middle of a move.
		p.propose(change{address: a, verb: Refresh})
	case !p.listedSince(a.Status.Since.Add(time.Second+giveResyncs*p.Resync)) || (n != nil && n.Verdict.Cause == CauseUndecided):
		p.reserve(a)
	case at != nil && p.ObjectAt(at) != nil && (n == nil || n.waiting()):
		p.propose(change{address: a, verb: Attach, to: at, reason: record.ReasonPutBack})
	default:
		p.propose(change{address: a, verb: Refresh, reason: record.ReasonCalledOff})
	}
}
