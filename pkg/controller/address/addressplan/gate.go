package addressplan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// change is what a pass proposes for one address.
type change struct {
	address *poolAddress
	verb    Verb
	// from and to are the nodes that the address leaves and goes to. Either may be nil.
	from, to *v1alpha1.Placement
	reason   string

	// pool, if set, is the pool that the address then belongs to, and pod the pod that it is then bound to.
	pool *Pool
	pod  *corev1.Pod
	// The rest passes to the Order.
	death                Death
	lost                 bool
	refusal, unknownNode string
}

// send is the change that brings the address to the node, from wherever it is.
func (v *view) send(a *poolAddress, to *node, reason string) change {
	c := change{address: a, verb: Move, from: a.status.Target, to: v.placement(to), reason: reason}
	if c.from == nil {
		c.verb = Attach
	}
	return c
}

func release(a *poolAddress, reason string) change {
	return change{address: a, verb: Release, from: a.status.Target, reason: reason}
}

func writeOff(a *poolAddress, reason string) change {
	return change{address: a, verb: WriteOff, from: a.status.Target, reason: reason, lost: reason == ReasonLost}
}

// addressDraft is what this plan has made of an address so far. The review begins it, and then only this file writes it.
type addressDraft struct {
	// pool is nil if the record's pool is gone and no other matches.
	pool *Pool
	// pod is the pod that the record should name.
	pod *v1alpha1.PodReference
	// user is that pod, if it is known.
	user *corev1.Pod
	// claimant is the claim that the record should have.
	claimant *v1alpha1.Claimant
	// claimed is true if that claim stands.
	claimed bool
	// reserved is true once nothing else may have the address in this plan, not even its record's refresh.
	reserved bool
	// promised is true if the address is kept for a node or a pod that has to wait for it.
	promised bool
	// orderedTo is where this plan sends the address, or nil.
	orderedTo *v1alpha1.Placement
}

// nodeDraft is the same for a node.
type nodeDraft struct {
	// verdict is set once it is known why the node gets no (further) address from this plan.
	verdict Verdict
	// hasPod is true if a pod waits for an address on the node.
	hasPod bool
	// awaitsReplacement is true while a request to replace the node's address waits for its next step.
	awaitsReplacement bool
	// withheldBy, if set, is a pool that has a free address for the node, and gives out none for now.
	withheldBy *Pool
}

// propose is the gate. It orders the change unless a pause, the leader's own node or the risk stands
// in its way, and reports whether it did. A change that only has to wait keeps its address and its node.
func (p *planner) propose(c change) (ordered bool) {
	a, to, rule := c.address, p.nodeAt(c.to), RuleFor(c.reason)
	pool := cmp.Or(c.pool, a.pool)
	if !c.verb.changesCloud() {
		p.order(c)
		return true
	}
	if pause(pool).Cause != "" && !rule.WhilePaused {
		return false
	}
	if c.pod != nil {
		// The binding is written only with an order.
		p.bind(a, pool, c.pod)
	}
	leader := p.leadersPart(c)
	p.noteLeadersPart(leader)
	verdict, risky := leader.verdict, p.isRisky(c, to)
	if !leader.waits && risky {
		verdict = p.risk.verdict(pool, p.trustedSince(rule))
	}
	if leader.waits || verdict.Cause != "" {
		p.keepWaiting(c, to, verdict)
		return false
	}
	if risky {
		p.risk.begin(pool)
	}
	a.pool = pool
	p.order(c)
	return true
}

// pause is the gate's first check. A pass may ask ahead, to spare its work or to word a refusal.
func pause(pool *Pool) Verdict {
	if pool.Spec.Paused {
		return Verdict{CausePaused, "pool " + pool.Name + " is paused"}
	}
	return Verdict{}
}

// active reports whether the pool is one that may change the cloud.
func (v *view) active(pool *Pool) bool {
	return pool.Live() && pause(pool).Cause == "" && v.listedFor(pool)
}

func (p *planner) keepWaiting(c change, to *node, verdict Verdict) {
	if to != nil && to.waiting() {
		to.verdict = verdict
	}
	// Any free address would do for this node, so the next node may have it, unless the wait is short.
	if c.reason == ReasonAssigned && c.pod == nil {
		c.address.promised = verdict.Cause == CauseTrialSwap
	} else {
		c.address.reserved = true
	}
}

func (p *planner) order(c change) {
	a := c.address
	o := Order{
		Verb: c.verb, Address: a.ip, Base: a.record, Pool: a.poolName(), From: c.from, To: c.to, Reason: c.reason,
		Refusal: c.refusal, UnknownNode: c.unknownNode, Death: c.death, listed: a.listed, marks: p.marks(a, c.verb), lost: c.lost,
	}
	if a.pool != nil {
		o.poolGeneration = a.pool.Generation
	}
	a.reserved, a.orderedTo, p.plan.Orders = true, c.to, append(p.plan.Orders, o)
	if n := p.nodeAt(c.to); n != nil && !n.holds && c.verb != Adopt {
		n.verdict = attaching(a.ip)
	}
}

// The rest is for a pass that has no change to propose yet.

func (*planner) reserve(a *poolAddress) { a.reserved = true }

func (*planner) promise(a *poolAddress) { a.promised = true }

func (*planner) tell(n *node, verdict Verdict) { n.verdict = verdict }

func (*planner) notePod(n *node) { n.hasPod = true }

func (*planner) noteReplacement(n *node) { n.awaitsReplacement = true }

func (*planner) noteWithheld(n *node, pool *Pool) { n.withheldBy = pool }

func (p *planner) bind(a *poolAddress, pool *Pool, pod *corev1.Pod) {
	a.pod, a.user, a.claimant = new(ReferenceTo(pod)), pod, claimantOf(pod)
	f := p.following[pool]
	a.claimed, f.boundTo[pod.UID], f.onNode[pod.Spec.NodeName] = a.claimant != nil, a, a
}
