package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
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
	return Outcomes{Worked: Latest(o.Worked, other.Worked), Failed: Latest(o.Failed, other.Failed), Permitted: Latest(o.Permitted, other.Permitted)}
}

// Working reports whether the last word is that additions work.
func (o Outcomes) Working() bool { return o.Worked.After(o.Failed) }

// WorkingAt is Working, unless that word is too old.
func (o Outcomes) WorkingAt(now time.Time) bool {
	return o.Working() && now.Sub(o.Worked) <= trustLasts
}

// failingAt reports whether the last word is that additions fail, unless that word is too old.
func (o Outcomes) failingAt(now time.Time) bool {
	return o.Failed.After(o.Worked) && now.Sub(o.Failed) <= trustLasts
}

// workedAfter reports whether an addition has shown that the fault which cut a node off is not the account's.
func (o Outcomes) workedAfter(cutOff *metav1.Condition) bool {
	worked := o.Worked
	if cutOff.Reason == record.ReasonDenied {
		worked = o.Permitted
	}
	// A condition's time is cut to whole seconds.
	return !worked.Before(cutOff.LastTransitionTime.Add(time.Second))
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

func (v *View) assessRisk() (r risk) {
	r.pools = make(map[string]*scope, len(v.Pools.All))
	for _, pool := range v.Pools.All {
		r.pools[pool.Name] = &scope{Outcomes: v.Attachments[pool.Name]}
	}
	scopes := func(a *Address) []*scope {
		if a.Pool == nil {
			return []*scope{&r.account}
		}
		return []*scope{&r.account, r.pools[a.Pool.Name]}
	}
	var busy []*Address
	for _, a := range v.Addresses {
		if a.Status.Busy() || a.Status.BeingReplaced() {
			busy = append(busy, a)
		}
		// The records tell a new leader what has worked before.
		if s := a.Status; a.Pool != nil && s.Phase == v1alpha1.PhaseAttached && !s.Rule().ProvesNoAddition {
			own := r.pools[a.Pool.Name]
			if own.Worked = Latest(own.Worked, s.Since.Time); own.FirstFailed.IsZero() || s.Since.Time.Before(own.FirstFailed) {
				own.Permitted = Latest(own.Permitted, s.Since.Time)
			}
		}
	}
	for _, own := range r.pools {
		r.account.Outcomes = r.account.merge(own.Outcomes)
	}
	for _, a := range busy {
		for _, s := range scopes(a) {
			if c := a.Status.CutOffCondition(); c == nil && v.putsAtRisk(a.Status) {
				s.underWay++
			} else if c != nil && !s.workedAfter(c) {
				s.cutOff, s.Failed = append(s.cutOff, c), Latest(s.Failed, s.Worked, c.LastTransitionTime.Time)
				s.cutOffNodes = s.cutOffNodes.Union(sets.New(a.Status.CutOffNode()))
			}
		}
	}
	return r
}

// putsAtRisk reports whether a record's unfinished work has taken an IP away, or is about to.
func (v *View) putsAtRisk(s *record.Status) bool {
	if s.Phase == v1alpha1.PhaseDetaching && s.Holder() != nil && s.LastError() != "" {
		// Detaching fails, which says nothing about additions.
		return false
	}
	if s.Phase == v1alpha1.PhaseAttaching && s.LastError() != "" && v.ChangesOwnNode(s) {
		// The last leader could not change this node, and this one must not. If it still has its IP,
		// the trial has cost nothing. Waiting for it would pass the lease back and forth for good.
		observed, described := v.observation(v.InstanceOf(s.Target), v.Listing.At)
		return !described || !observed.PublicIP.IsValid()
	}
	if v.Traits.SwapCutsOff {
		return true
	}
	return s.BeingReplaced() || (s.Moving() && (s.Rule().PutsBack || s.Rule().Risk == record.AlwaysRisky))
}

// stopped returns why the pool makes no risky change, or "".
func (r *risk) stopped(pool *pool.Pool) string {
	cutOff := r.pools[pool.Name].cutOff
	if i := slices.IndexFunc(cutOff, func(c *metav1.Condition) bool { return c.Reason == record.ReasonDenied }); i >= 0 {
		return "no further node is put at risk while " + cutOff[i].Message
	}
	if r.account.cutOffNodes.Len() >= 2 {
		return "no further node is put at risk while two are cut off; " + r.account.cutOff[0].Message
	}
	return ""
}

// isRisky reports whether the change takes an IP away before it adds one. The deletion of a pod is as risky as the move that follows.
func (v *View) isRisky(c change) bool {
	switch risk := record.RuleFor(c.reason).Risk; {
	case risk == record.NoRisk || c.continues:
		return false
	case risk == record.AlwaysRisky:
		return true
	case !v.Traits.SwapCutsOff:
		return false
	case c.verb == Attach:
		// A node that has no IP has nothing to lose.
		return v.Instances[v.InstanceOf(c.to)].PublicIP.IsValid()
	case c.verb == Release:
		return c.from.HadPublicIP
	default:
		return true
	}
}

// trustedSince returns since when an addition must have worked for risky changes to go side by side.
func (v *View) trustedSince(pool *pool.Pool, rule record.Rule) time.Time {
	if rule.Risk == record.RiskyAsThePoolAllows && pool.Spec.Failover.MaxConcurrent > 0 {
		return time.Time{}
	}
	return v.Now.Add(-trustLasts)
}

// barrier returns what a risky change has to wait for, and the words for that.
func (r *risk) barrier(pool *pool.Pool, trustedSince time.Time) (barrier, Verdict) {
	onTrial := func(s *scope) bool { return s.underWay > 0 && (!s.Working() || s.Worked.Before(trustedSince)) }
	if why := r.stopped(pool); why != "" {
		return swapsStopped, Verdict{CauseSwapsStopped, why}
	}
	if onTrial(&r.account) || onTrial(r.pools[pool.Name]) {
		return trialUnderWay, Verdict{CauseTrialSwap, "addresses are changed one at a time until a change has succeeded"}
	}
	return noBarrier, Verdict{}
}

func (r *risk) begin(pool *pool.Pool) {
	r.account.underWay++
	r.pools[pool.Name].underWay++
}
