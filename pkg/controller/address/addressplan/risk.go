package addressplan

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// A risky change takes an IP away before it adds one: a move and, on a cloud where swaps cut
// an instance off, also an assignment or a release. If the account may remove IPs and not
// add them, each such change costs a node. So they are limited by what is known of additions:
//
//   - Until one has worked in the pool lately, and after one has failed, they go one at a time.
//   - While a node is cut off by a denial, its pool makes none.
//   - While two nodes are cut off for any reason, no pool makes any.
//
// An addition that works after that shows that the fault is not the account's, and lifts the limit.

// Outcomes has when a call that adds an IP last worked, and when one last failed.
type Outcomes struct {
	Worked, Failed time.Time
	// Permitted is when one last worked that is known to have begun after the last failure. Only that disproves a denial.
	Permitted time.Time
	// FirstFailed is this leader's first failure. A record that is newer may be of a call from before it.
	FirstFailed time.Time
}

func (o Outcomes) merge(other Outcomes) Outcomes {
	return Outcomes{Worked: latest(o.Worked, other.Worked), Failed: latest(o.Failed, other.Failed), Permitted: latest(o.Permitted, other.Permitted)}
}

// Trusted reports whether the last word is that additions work.
func (o Outcomes) Trusted() bool { return o.Worked.After(o.Failed) }

// TrustedAt is Trusted, unless that word is too old.
func (o Outcomes) TrustedAt(now time.Time) bool {
	return o.Trusted() && now.Sub(o.Worked) <= trustLasts
}

// workedAfter reports whether an addition has shown that the fault which cut a node off is not the account's.
func (o Outcomes) workedAfter(cutOff *metav1.Condition) bool {
	worked := o.Worked
	if cutOff.Reason == reasonDenied {
		worked = o.Permitted
	}
	// A condition's time is cut to whole seconds.
	return !worked.Before(cutOff.LastTransitionTime.Add(time.Second))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// trustLasts is short, because a permission may be taken away at any time.
const trustLasts = 10 * time.Minute

const reasonDenied = "Denied"

// cutOff records that a node cannot be given back the IP that it had.
func (s *Status) cutOff(message string, err error, now time.Time) {
	reason := "Failed"
	if errors.Is(err, cloud.ErrDenied) {
		reason = reasonDenied
	}
	s.setCondition(v1alpha1.ConditionCutOff, metav1.ConditionTrue, reason, message, now)
}

func (s *Status) cutOffCondition() *metav1.Condition {
	return meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionCutOff)
}

// cutOffNode returns the node that the CutOff condition is about. keepOwing puts it last.
func (s *Status) cutOffNode() string {
	if s.Reason == ReasonPutBack && s.Moving() || len(s.OwedEphemeral) == 0 {
		return NodeName(s.Target)
	}
	return s.OwedEphemeral[len(s.OwedEphemeral)-1].NodeName
}

// risk is what a plan knows of the account, and of each pool by name.
type risk struct {
	account scope
	pools   map[string]*scope
}

type scope struct {
	Outcomes
	// underWay counts the risky changes that have begun and have not failed for good.
	underWay int
	// cutOff has the conditions that have been set since an addition last worked, and cutOffNodes
	// their nodes. Several records can owe one node an IP.
	cutOff      []*metav1.Condition
	cutOffNodes sets.Set[string]
}

func (p *planner) assessRisk() {
	p.risk.pools = make(map[string]*scope, len(p.Pools.All))
	for _, pool := range p.Pools.All {
		p.risk.pools[pool.Name] = &scope{Outcomes: p.Attachments[pool.Name]}
	}
	scopes := func(a *poolAddress) []*scope {
		if a.pool == nil {
			return []*scope{&p.risk.account}
		}
		return []*scope{&p.risk.account, p.risk.pools[a.pool.Name]}
	}
	var busy []*poolAddress
	for _, a := range p.addresses {
		if a.status.Busy() || a.status.Reason == ReasonReplacing {
			busy = append(busy, a)
		}
		// The records tell a new leader what has worked before.
		if s := a.status; a.pool != nil && s.Phase == v1alpha1.PhaseAttached && s.Reason != ReasonAdopted && s.Reason != ReasonCalledOff {
			own := p.risk.pools[a.pool.Name]
			if own.Worked = latest(own.Worked, s.Since.Time); own.FirstFailed.IsZero() || s.Since.Time.Before(own.FirstFailed) {
				own.Permitted = latest(own.Permitted, s.Since.Time)
			}
		}
	}
	for _, own := range p.risk.pools {
		p.risk.account.Outcomes = p.risk.account.merge(own.Outcomes)
	}
	for _, a := range busy {
		for _, s := range scopes(a) {
			if c := a.status.cutOffCondition(); c == nil && p.putsAtRisk(a.status) {
				s.underWay++
			} else if c != nil && !s.workedAfter(c) {
				s.cutOff, s.Failed = append(s.cutOff, c), latest(s.Failed, s.Worked, c.LastTransitionTime.Time)
				s.cutOffNodes = s.cutOffNodes.Union(sets.New(a.status.cutOffNode()))
			}
		}
	}
}

// putsAtRisk reports whether a record's unfinished work has taken an IP away, or is about to.
func (p *planner) putsAtRisk(s *Status) bool {
	if s.Phase == v1alpha1.PhaseDetaching && s.Holder() != nil && s.lastError() != "" {
		// Detaching fails, which says nothing about additions.
		return false
	}
	if s.Phase == v1alpha1.PhaseAttaching && s.lastError() != "" && p.changesOwnNode(s) {
		// The last leader could not change this node, and this one must not. If it still has its IP,
		// the trial has cost nothing. Waiting for it would pass the lease back and forth for good.
		observed, described := p.observation(p.InstanceOf(s.Target), p.Listing.At)
		return !described || !observed.PublicIP.IsValid()
	}
	if p.Traits.SwapCutsOff {
		return true
	}
	// A dead holder's address serves nobody already.
	return s.Reason == ReasonReplacing || (s.Moving() && (s.Reason == ReasonPutBack || (s.IsMove() && s.Reason != ReasonFailover)))
}

// stopped returns why the pool makes no risky change, or "".
func (r *risk) stopped(pool *Pool) string {
	cutOff := r.pools[pool.Name].cutOff
	if i := slices.IndexFunc(cutOff, func(c *metav1.Condition) bool { return c.Reason == reasonDenied }); i >= 0 {
		return "no further node is put at risk while " + cutOff[i].Message
	}
	if r.account.cutOffNodes.Len() >= 2 {
		return "no further node is put at risk while two are cut off; " + r.account.cutOff[0].Message
	}
	return ""
}

// admit counts a risky change as begun, or returns why it has to wait.
func (p *planner) admit(pool *Pool) Verdict { return p.admitTrusting(pool, p.Now.Add(-trustLasts)) }

// admitTrusting is admit with the time since which an addition must have worked.
func (p *planner) admitTrusting(pool *Pool, since time.Time) Verdict {
	onTrial := func(s *scope) bool { return s.underWay > 0 && (!s.Trusted() || s.Worked.Before(since)) }
	account, own := &p.risk.account, p.risk.pools[pool.Name]
	if why := p.risk.stopped(pool); why != "" {
		return Verdict{CauseSwapsStopped, why}
	}
	if onTrial(account) || onTrial(own) {
		return Verdict{CauseTrialSwap, "addresses are changed one at a time until a change has succeeded"}
	}
	account.underWay++
	own.underWay++
	return Verdict{}
}

// admitAssignment gives the node its verdict if it has to wait. One that has no IP has nothing to lose.
func (p *planner) admitAssignment(pool *Pool, n *node) bool {
	if p.Traits.SwapCutsOff && p.Instances[n.id].PublicIP.IsValid() && !n.awaitsReplacement {
		n.verdict = p.admit(pool)
	}
	return n.verdict.Cause == ""
}

func (p *planner) admitMove(a *poolAddress, to *node, reason string) bool {
	if reason == ReasonFollowsPod && !p.Traits.SwapCutsOff {
		// An idle address serves nobody.
		return true
	}
	if to.awaitsReplacement {
		// It was admitted when the node's former address was released.
		return true
	}
	if reason != ReasonFailover {
		to.verdict = p.admit(a.pool)
	} else if p.Traits.SwapCutsOff {
		// The pool's own limit on failovers says how many nodes they may put at risk.
		to.verdict = p.admitTrusting(a.pool, time.Time{})
	}
	return to.verdict.Cause == ""
}
