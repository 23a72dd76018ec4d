package addressplan

import (
	"net/netip"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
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

func (m *maker) reportService() {
	for _, a := range m.addresses {
		if a.record == nil || !a.pool.Live() || (a.pool.HasPods() && !m.Workloads[a.pool.Name].Listed) {
			continue
		}
		s, age := a.status, m.Now.Sub(a.status.Since.Time)
		served := (s.Phase == v1alpha1.PhaseAttached && age > startTime) || (s.Former != nil && age < givenUpAfter && s.Reason != ReasonAttachFailed && s.Reason != ReasonAssigned)
		patience := givenUpAfter
		if a.pool.FollowsPods() || a.nodeReady {
			patience = successorTime
		}
		m.out.Service = append(m.out.Service, Service{a.ip, a.pool.Name, m.serviceState(a), patience, served})
		if a.serving {
			m.out.Pools[a.pool.Name].Serving++
		}
	}
}

func (m *maker) serviceState(a *poolAddress) ServiceState {
	s, n, report := a.status, m.nodeAt(a.status.Target), m.out.Pools[a.pool.Name]
	switch {
	case a.serving:
		return Serving
	case m.lacksRoute(a) && !a.pool.FollowsPods(), s.Loss() != nil && report.Waiting > 0:
		return Wanted
	case s.Target == nil && (s.Reason == ReasonDeselected || s.Reason == ReasonReplaced || m.goesWithHolder(a)) && a.pod == nil && !a.claimed:
		return GivenUp
	case a.staged() && report.Waiting == report.Standby:
		return GivenUp
	case a.pool.FollowsPods() && a.claimant != nil && !a.claimed:
		return GivenUp
	case a.pool.FollowsPods():
		if a.claimed || (a.user != nil && staying(a.user)) || m.podWaits[a.pool.Name] {
			return Wanted
		}
	case a.nodeReady:
		if m.podWaits[a.pool.Name] {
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

// Advance takes new reports, and returns each pool's further dark time, and when it should next get one.
// The time in which an address was Unused counts only once it turns out to be wanted again.
func (c *DarkClock) Advance(reports *Reports, now time.Time) (dark map[string]time.Duration, next time.Duration) {
	dark = map[string]time.Duration{}
	spells := make(map[netip.Addr]darkSpell, len(reports.Service))
	for _, service := range reports.Service {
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
