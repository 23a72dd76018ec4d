package addressplan

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

const (
	// givenUpAfter is how long an address that nothing waits for may still come back into service, as when a node's replacement has to boot.
	givenUpAfter = 15 * time.Minute
	// successorTime is that for an address which lacks only a pod, whose controller makes the next one at once.
	successorTime = 10 * time.Second
	// startTime is how long after its attachment an address is taken to have served, by a leader that did not see it.
	startTime = 5 * time.Minute
	// darkPoll is how often the count of dark time is brought up to date.
	darkPoll = 5 * time.Second
)

// ServiceState says whether an address reaches its users' software, and if not, whether it should.
type ServiceState int

// The states. An Unused address is not serving, and it does not show yet whether that is meant.
const (
	GivenUp ServiceState = iota
	Serving
	Wanted
	Unused
)

// Service is one address's state.
type Service struct {
	Address netip.Addr
	Pool    string
	State   ServiceState
	// Patience is how long it may be Unused, and not count as given up.
	Patience time.Duration
	// SeemsToHaveServed is what the record suggests of the time before this leader.
	SeemsToHaveServed bool
}

// reviewService finds out which addresses are serving.
func (p *planner) reviewService() {
	type use struct {
		ip   netip.Addr
		node string
	}
	ready := map[use]bool{}
	note := func(pod *corev1.Pod) bool {
		serves := PodReady(pod) && HasItsAddress(pod)
		if serves {
			ready[use{Told(pod), pod.Spec.NodeName}] = true
		}
		return serves
	}
	podWaits := map[string]bool{}
	for pool, workload := range p.Workloads {
		for _, pod := range workload.Pods {
			podWaits[pool] = (!note(pod) && staying(pod)) || podWaits[pool]
		}
	}
	for _, a := range p.addresses {
		if a.user != nil {
			note(a.user)
		}
		at := a.status.Holder()
		if at == nil || !a.pool.Live() || (a.listed != nil && !isAt(a.listed.Binding, at)) {
			continue
		}
		if a.nodeReady = p.isReady(a, at); a.nodeReady {
			a.serving = !p.lacksRoute(a) && (!a.pool.HasPods() || ready[use{a.ip, at.NodeName}])
		}
	}
	p.podWaits = podWaits
}

// servingStatus returns what the record's Serving condition should be, or "" for none. stays is false if the address is about to change nodes.
func (p *planner) servingStatus(a *poolAddress, stays bool) metav1.ConditionStatus {
	switch {
	case !a.pool.Live() || !a.pool.HasPods():
		return ""
	case stays && !p.Workloads[a.pool.Name].Listed:
		return a.status.serving()
	case stays && a.serving:
		return metav1.ConditionTrue
	default:
		return metav1.ConditionFalse
	}
}

func (s *Status) serving() metav1.ConditionStatus {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionServing); c != nil {
		return c.Status
	}
	return ""
}

func (s *Status) setServing(status metav1.ConditionStatus, now time.Time) {
	switch status {
	case metav1.ConditionTrue:
		s.setCondition(v1alpha1.ConditionServing, status, "PodReady", "a Ready pod uses the address", now)
	case metav1.ConditionFalse:
		s.setCondition(v1alpha1.ConditionServing, status, "NotServing", "no packet to the address reaches a Ready pod", now)
	default:
		meta.RemoveStatusCondition(&s.Conditions, v1alpha1.ConditionServing)
	}
}

func (p *planner) isReady(a *poolAddress, at *v1alpha1.Placement) bool {
	if n := p.nodeAt(at); n != nil {
		return n.ready || (n.silent && kube.NodeReady(n.Node))
	}
	return a.held != nil && kube.NodeReady(a.held)
}

func (p *planner) reportService() {
	for _, a := range p.addresses {
		if a.record == nil || !a.pool.Live() || (a.pool.HasPods() && !p.Workloads[a.pool.Name].Listed) {
			continue
		}
		s, age := a.status, p.Now.Sub(a.status.Since.Time)
		served := (s.Phase == v1alpha1.PhaseAttached && age > startTime) || (s.Former != nil && age < givenUpAfter && s.Reason != ReasonAttachFailed && s.Reason != ReasonAssigned)
		patience := givenUpAfter
		if a.pool.FollowsPods() || a.nodeReady {
			patience = successorTime
		}
		p.plan.Service = append(p.plan.Service, Service{a.ip, a.pool.Name, p.serviceState(a), patience, served})
		if a.serving {
			p.plan.Pools[a.pool.Name].Serving++
		}
	}
}

func (p *planner) serviceState(a *poolAddress) ServiceState {
	s, n, report := a.status, p.nodeAt(a.status.Target), p.plan.Pools[a.pool.Name]
	switch {
	case a.serving:
		return Serving
	case p.lacksRoute(a) && !a.pool.FollowsPods(), s.Loss() != nil && report.Waiting > 0:
		return Wanted
	case s.Target == nil && (s.Reason == ReasonDeselected || s.Reason == ReasonReplaced || p.goesWithHolder(a)) && a.pod == nil && !a.claimed:
		return GivenUp
	case a.staged() && report.Waiting == report.Standby:
		return GivenUp
	case a.pool.FollowsPods() && a.claimant != nil && !a.claimed:
		return GivenUp
	case a.pool.FollowsPods():
		if a.claimed || (a.user != nil && staying(a.user)) || p.podWaits[a.pool.Name] {
			return Wanted
		}
	case a.nodeReady:
		if p.podWaits[a.pool.Name] {
			return Wanted
		}
	case s.Target != nil && (n == nil || !n.leaving), s.Reason == ReasonLost, s.Reason == ReasonHoldExpired, report.Waiting > 0:
		return Wanted
	}
	return Unused
}

// DarkClock adds up the time in which addresses that have served do not. Its zero value is ready.
type DarkClock struct{ addresses map[netip.Addr]darkSpell }

type darkSpell struct {
	// served is true from when the address serves until it is given up.
	served bool
	state  ServiceState
	// counted is the time up to which it has been counted.
	counted  time.Time
	patience time.Duration
}

// Advance takes a new plan, and returns each pool's further dark time, and when it should next get one.
// The time in which an address was Unused counts only once it turns out to be wanted again.
func (c *DarkClock) Advance(plan *Plan, now time.Time) (dark map[string]time.Duration, next time.Duration) {
	dark = map[string]time.Duration{}
	spells := make(map[netip.Addr]darkSpell, len(plan.Service))
	for _, service := range plan.Service {
		spell, known := c.addresses[service.Address]
		if !known {
			spell = darkSpell{served: service.SeemsToHaveServed && service.State == Wanted, state: Serving, counted: now}
		}
		stillUnused := spell.state == Unused && (service.State == Unused || service.State == GivenUp)
		switch {
		case spell.state == Unused && now.Sub(spell.counted) > spell.patience:
			spell.served = false
		case spell.served && spell.state != Serving && !stillUnused:
			dark[service.Pool] += now.Sub(spell.counted)
		}
		if !stillUnused {
			spell.counted = now
		}
		spell.patience = service.Patience
		spell.state, spell.served = service.State, service.State == Serving || (spell.served && service.State != GivenUp)
		if spells[service.Address] = spell; spell.served && spell.state == Wanted {
			next = darkPoll
		}
	}
	c.addresses = spells
	return dark, next
}
