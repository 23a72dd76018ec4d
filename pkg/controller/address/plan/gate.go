package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// change is what a pass proposes for one address.
type change struct {
	address *Address
	verb    Verb
	// from and to are the nodes that the address leaves and goes to. Either may be nil.
	from, to *v1alpha1.Placement
	reason   string

	// pool, if set, is the pool that the address then belongs to, and pod the pod that it is then bound to.
	pool *pool.Pool
	pod  *corev1.Pod
	// The rest passes to the Order.
	death                Death
	lost                 bool
	refusal, unknownNode string
}

// send is the change that brings the address to the node, from wherever it is.
func (v *View) send(a *Address, to *Node, reason string) change {
	c := change{address: a, verb: Move, from: a.Status.Target, to: v.placement(to), reason: reason}
	if c.from == nil {
		c.verb = Attach
	}
	return c
}

func release(a *Address, reason string) change {
	return change{address: a, verb: Release, from: a.Status.Target, reason: reason}
}

func writeOff(a *Address, reason string) change {
	return change{address: a, verb: WriteOff, from: a.Status.Target, reason: reason, lost: reason == record.ReasonLost}
}

// addressDraft is what this plan has made of an address so far. The review begins it, and then only this file writes it.
type addressDraft struct {
	// Pool is nil if the record's pool is gone and no other matches.
	Pool *pool.Pool
	// Pod is the pod that the record should name.
	Pod *v1alpha1.PodReference
	// User is that pod, if it is known.
	User *corev1.Pod
	// Claimant is the claim that the record should have.
	Claimant *v1alpha1.Claimant
	// Claimed is true if that claim stands.
	Claimed bool
	// reserved is true once nothing else may have the address in this plan, not even its record's refresh.
	reserved bool
	// promised is true if the address is kept for a node or a pod that has to wait for it.
	promised bool
	// orderedTo is where this plan sends the address, or nil.
	orderedTo *v1alpha1.Placement
}

// nodeDraft is the same for a node.
type nodeDraft struct {
	// Verdict is set once it is known why the node gets no (further) address from this plan.
	Verdict Verdict
	// HasPod is true if a pod waits for an address on the node.
	HasPod bool
	// awaitsReplacement is true while a request to replace the node's address waits for its next step.
	awaitsReplacement bool
	// withheldBy, if set, is a pool that has a free address for the node, and gives out none for now.
	withheldBy *pool.Pool
}

// propose is the gate. It orders the change unless a pause, the leader's own node or the risk stands
// in its way, and reports whether it did. A change that only has to wait keeps its address and its node.
func (p *planner) propose(c change) (ordered bool) {
	a, to, rule := c.address, p.NodeAt(c.to), record.RuleFor(c.reason)
	pool := cmp.Or(c.pool, a.Pool)
	if !c.verb.changesCloud() {
		p.order(c)
		return true
	}
	if paused := pause(pool); paused.Cause != "" && !rule.WhilePaused {
		if to != nil && to.waiting() && len(to.Pools) == 1 {
			to.Verdict = paused
		}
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
	a.Pool = pool
	p.order(c)
	return true
}

// pause is the gate's first check. A pass may ask ahead, to spare its work or to word a refusal.
func pause(pool *pool.Pool) Verdict {
	if pool.Spec.Paused {
		return Verdict{CausePaused, "pool " + pool.Name + " is paused"}
	}
	return Verdict{}
}

// active reports whether the pool is one that may change the cloud.
func (v *View) active(pool *pool.Pool) bool {
	return pool.Live() && pause(pool).Cause == "" && v.ListedFor(pool)
}

func (p *planner) keepWaiting(c change, to *Node, verdict Verdict) {
	if to != nil && to.waiting() {
		to.Verdict = verdict
	}
	// Any free address would do for this node, so the next node may have it, unless the wait is short.
	if record.RuleFor(c.reason).Routine && c.pod == nil {
		c.address.promised = verdict.Cause == CauseTrialSwap
	} else {
		c.address.reserved = true
	}
}

func (p *planner) order(c change) {
	a := c.address
	o := &Order{
		Verb: c.verb, Address: a.IP, Base: a.Record, Pool: a.poolName(), From: c.from, To: c.to, Reason: c.reason,
		Refusal: c.refusal, UnknownNode: c.unknownNode, Death: c.death, listed: a.Listed, marks: p.marks(a, c.verb), lost: c.lost,
	}
	if a.Pool != nil {
		o.poolGeneration = a.Pool.Generation
	}
	n := p.NodeAt(c.to)
	// The next plan would say so, in a write of its own.
	if c.verb == Adopt && n != nil && n.ready && a.Pool.Live() && !a.Pool.HasPods() && p.Instances[n.ID].NoRoute == "" {
		o.marks.Serving = metav1.ConditionTrue
	}
	a.reserved, a.orderedTo, p.plan.Orders = true, c.to, append(p.plan.Orders, o)
	if n != nil && !n.Holds && c.verb != Adopt {
		n.Verdict = attaching(a.IP)
	}
}

// The rest is for a pass that has no change to propose yet.

func (*planner) reserve(a *Address) { a.reserved = true }

func (*planner) promise(a *Address) { a.promised = true }

func (*planner) tell(n *Node, verdict Verdict) { n.Verdict = verdict }

func (*planner) notePod(n *Node) { n.HasPod = true }

func (*planner) noteReplacement(n *Node) { n.awaitsReplacement = true }

func (*planner) noteWithheld(n *Node, pool *pool.Pool) { n.withheldBy = pool }

func (*planner) setClaim(a *Address, to *v1alpha1.Claimant) { a.Claimant, a.Claimed = to, to != nil }

func (p *planner) bind(a *Address, in *pool.Pool, pod *corev1.Pod) {
	a.Pool, a.Pod, a.User, a.Claimant = in, new(pool.ReferenceTo(pod)), pod, pool.ClaimantOf(pod)
	a.Claimed, p.boundTo[pod.UID], p.onNode[pod.Spec.NodeName] = a.Claimant != nil, a, a
}
