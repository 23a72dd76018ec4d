package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// The reasons of a pool's Degraded condition.
const (
	NodeCutOff            = "NodeCutOff"
	AddressesMissing      = "AddressesMissing"
	AddressesUnmatched    = "AddressesUnmatched"
	NoInternetRoute       = string(plan.CauseNoRoute)
	NoPublicIP            = "NoPublicIP"
	PodsBypassAddress     = "PodsBypassAddress"
	AddressLost           = "AddressLost"
	MoveStuck             = "MoveStuck"
	MassRelease           = "MassRelease"
	ReleaseBlocked        = "ReleaseBlocked"
	PTRMissing            = "PTRMissing"
	PodsUnavailable       = "PodsUnavailable"
	HolderNotReady        = "HolderNotReady"
	NoReadyPod            = "NoReadyPod"
	PodNotServed          = "PodNotServed"
	HeartbeatsUnavailable = "HeartbeatsUnavailable"
	NodePatchRefused      = string(plan.CausePatchRefused)
)

// Problem is one reason for which a pool is degraded.
type Problem struct{ Reason, Message string }

// problems returns what keeps the pool's own addresses from serving.
func (m *maker) problems(pool *pool.Pool, own []*plan.Address) (problems []Problem) {
	for _, problem := range []Problem{
		{NodeCutOff, nodesCutOff(own)},
		{AddressesMissing, m.missingAddresses(pool, own)},
		{AddressLost, m.lostAddresses(own)},
		{NoInternetRoute, m.missingRoutes(own)},
		{PodsBypassAddress, m.podsBypassAddress(pool)},
		{MoveStuck, m.stuckMoves(own)},
		{MassRelease, m.massRelease(pool, own)},
		{ReleaseBlocked, m.blockedRelease(pool)},
		{AddressesUnmatched, m.mismatchedAddresses(own)},
		{PodsUnavailable, m.podsUnavailable(pool)},
		{HolderNotReady, m.deadHolders(pool, own)},
		{PodNotServed, m.podsNotServed(pool)},
		{NoReadyPod, m.withoutReadyPod(pool, own)},
		{NoPublicIP, m.offlineNodes(pool)},
		{HeartbeatsUnavailable, m.heartbeatsUnavailable(pool)},
		{PTRMissing, m.missingPTRs(own)},
		{NodePatchRefused, m.refusedPatches(pool)},
	} {
		if problem.Message != "" {
			problems = append(problems, problem)
		}
	}
	return problems
}

func nodesCutOff(own []*plan.Address) string {
	var messages []string
	for _, a := range own {
		if c := a.Status.CutOffCondition(); c != nil {
			messages = append(messages, c.Message)
		}
	}
	return firstOf(messages)
}

func (m *maker) missingAddresses(pool *pool.Pool, own []*plan.Address) string {
	var missing []string
	for _, a := range own {
		if a.Listed == nil && a.Status.Target != nil && m.ListedFor(pool) {
			missing = append(missing, a.IP.String())
		}
	}
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("the cloud's listing lacks the assigned %s; Mooring's credentials may be for another account, project or region", someOf("IP", missing))
}

// deadHolders gives a failover the time that the pool asks for.
func (m *maker) deadHolders(pool *pool.Pool, own []*plan.Address) string {
	patience := plan.StuckAfter + ptr.Deref(pool.Spec.Failover.After, metav1.Duration{}).Duration
	var nodes []string
	for _, a := range own {
		if since, dead := m.NotReadySince[a.Status.NodeName]; dead && (a.Pod != nil || !pool.FollowsPods()) && m.due(since.Add(patience)) {
			nodes = append(nodes, a.Status.NodeName)
		}
	}
	switch {
	case len(nodes) == 0:
		return ""
	case pool.FollowsPods():
		return "an address stays with its pod on " + someOf("node", nodes) + ", which is not Ready; kubectl mooring why NODE says what helps"
	default:
		return "an address stays on " + someOf("node", nodes) + ", which is not Ready"
	}
}

func (m *maker) lostAddresses(own []*plan.Address) string {
	var messages []string
	for _, a := range own {
		if !a.StillLost {
			continue
		}
		state := string(a.Status.Phase)
		if a.Listed == nil {
			state = "not in the cloud's listing"
		}
		messages = append(messages, fmt.Sprintf("address %s is %s: %s", a.IP, state, a.Status.Loss().Message))
	}
	return firstOf(messages)
}

func (m *maker) stuckMoves(own []*plan.Address) string {
	var messages []string
	for _, a := range own {
		if s := a.Status; s.Moving() && s.LastError() != "" && s.CutOffCondition() == nil && m.due(s.Since.Add(plan.StuckAfter)) {
			messages = append(messages, fmt.Sprintf("address %s is still %s: %s", a.IP, s.Phase, s.LastError()))
		}
	}
	return firstOf(messages)
}

// massRelease goes by the records, since labels may change node by node, and a leader in between.
func (m *maker) massRelease(pool *pool.Pool, own []*plan.Address) string {
	if !pool.Live() {
		return ""
	}
	unconfirmed := func(rule record.Rule) bool {
		return rule.Valid == record.WhileDeselected && (rule.Absence == record.Missed || pool.ReleasesAtOnce())
	}
	lasts := func(s *record.Status) bool {
		return !m.due(s.Since.Add(plan.MassReleaseWindow)) || (len(m.NodesOf[pool]) == 0 && m.ObjectAt(s.Former) != nil)
	}
	var released []string
	holders := 0
	for _, a := range own {
		switch s := a.Status; {
		case unconfirmed(s.Rule()) && s.Former != nil && lasts(s):
			released = append(released, s.Former.NodeName)
		case s.Target != nil:
			holders++
		}
	}
	if len(released) <= holders {
		return ""
	}
	return fmt.Sprintf("%d of %d holders lost their addresses because the pool no longer selects them: %s; "+
		"if that is a mistake, correct the nodeSelector or the labels", len(released), len(released)+holders, someOf("node", released))
}

func (m *maker) blockedRelease(pool *pool.Pool) string {
	why := m.plan.BlockedReleases[pool.Name]
	if why == "" {
		return ""
	}
	return "a confirmed address stays on its holder, because " + why
}

func (m *maker) refusedPatches(pool *pool.Pool) string {
	if len(m.Refusals) == 0 {
		return ""
	}
	var messages []string
	for name, refusal := range m.Refusals {
		if object := m.AllNodes()[name]; object != nil && (pool.Selects(object) || object.Labels[v1alpha1.PoolLabel] == pool.Name) {
			messages = append(messages, refusal)
		}
	}
	slices.Sort(messages)
	return firstOf(messages)
}

// Faults returns the reasons for which the pool is degraded, or is not ready although it is not being deleted.
func (r *Pool) Faults() (reasons []string) {
	if r.Ready != nil && r.Ready.Status == metav1.ConditionFalse && r.Ready.Reason != reasonDeleting {
		reasons = append(reasons, r.Ready.Reason)
	}
	for _, problem := range r.Degraded {
		reasons = append(reasons, problem.Reason)
	}
	return reasons
}

func (r *Pool) degradedCondition() metav1.Condition {
	if len(r.Degraded) == 0 {
		return metav1.Condition{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionFalse, Reason: "AsExpected", Message: "no fault is known"}
	}
	parts := make([]string, len(r.Degraded))
	for i, problem := range r.Degraded {
		parts[i] = problem.Reason + ": " + problem.Message
	}
	return metav1.Condition{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Reason: r.Degraded[0].Reason, Message: strings.Join(parts, ". ")}
}

// nextProblem finds where the next part of a Degraded condition's message begins.
var nextProblem = regexp.MustCompile(`\. ([A-Z][a-z]*){2,}: `)

// MessageFor returns what a pool's Degraded condition says for one reason, or "" if the pool is not degraded for that reason.
func MessageFor(pool *v1alpha1.AddressPool, reason string) string {
	degraded := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionDegraded)
	if degraded == nil {
		return ""
	}
	_, rest, _ := strings.Cut(degraded.Message, reason+": ")
	return nextProblem.Split(rest, 2)[0]
}

// firstOf returns the first message, and how many more there are.
func firstOf(messages []string) string {
	if len(messages) <= 1 {
		return strings.Join(messages, "")
	}
	return fmt.Sprintf("%s (and %d more)", messages[0], len(messages)-1)
}

// someOf returns "node a", "nodes a, b" or "nodes a, b and 30 more".
func someOf(noun string, names []string) string {
	slices.Sort(names)
	switch {
	case len(names) == 1:
		return noun + " " + names[0]
	case len(names) <= namesShown:
		return noun + "s " + strings.Join(names, ", ")
	default:
		return fmt.Sprintf("%ss %s and %d more", noun, strings.Join(names[:namesShown], ", "), len(names)-namesShown)
	}
}

func (m *maker) mismatchedAddresses(own []*plan.Address) string {
	var ips []string
	for _, a := range own {
		if a.Mismatched && m.Retiring(a) {
			ips = append(ips, a.IP.String())
		}
	}
	if len(ips) == 0 {
		return ""
	}
	return fmt.Sprintf("most of the pool's addresses no longer match its addressSelector: %s; they stay in service, and still fail over and hand over", someOf("IP", ips))
}

func (m *maker) missingRoutes(own []*plan.Address) string {
	var messages []string
	for _, a := range own {
		if m.LacksRoute(a) {
			messages = append(messages, fmt.Sprintf("address %s on node %s carries no traffic, because %s", a.IP, a.Holder.Name, m.Instances[a.Holder.ID].NoRoute))
		}
	}
	return firstOf(messages)
}

func (m *maker) offlineNodes(pool *pool.Pool) string {
	if len(m.Offline[pool]) == 0 {
		return ""
	}
	return fmt.Sprintf("pods on %s cannot reach the internet, because the cloud gave no public IP back when the address left", someOf("node", m.Offline[pool]))
}

func (m *maker) missingPTRs(own []*plan.Address) string {
	var messages []string
	for _, a := range own {
		if name, ok := m.SeenPTR(a); ok && name == "" && record.PTROf(a.Record) != "" {
			messages = append(messages, fmt.Sprintf("address %s is on node %s without its PTR name %q, which the cloud has refused or someone has removed",
				a.IP, a.Holder.Name, record.PTROf(a.Record)))
		}
	}
	return firstOf(messages)
}

// namesShown bounds the names in one message.
const namesShown = 10
