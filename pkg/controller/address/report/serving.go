package report

import (
	"net/netip"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// TrafficState says whether an address reaches its users' software, and if not, whether it should.
type TrafficState int

// The states. An Unused address is not serving, and it does not show yet whether that is meant.
const (
	GivenUp TrafficState = iota
	Serving
	Wanted
	Unused
)

// Traffic is one address's state.
type Traffic struct {
	Address netip.Addr
	Pool    string
	State   TrafficState
	// Patience is how long it may be Unused, and not count as given up.
	Patience time.Duration
	// SeemsToHaveServed is what the record suggests of the time before this leader.
	SeemsToHaveServed bool
}

func (m *maker) reportTraffic() {
	for _, a := range m.Addresses {
		if a.Record == nil || !a.Pool.Live() || (a.Pool.HasPods() && !m.Workloads[a.Pool.Name].Listed) {
			continue
		}
		s, age := a.Status, m.Now.Sub(a.Status.Since.Time)
		served := (s.Phase == v1alpha1.PhaseAttached && age > plan.StartTime) || (s.Former != nil && age < plan.GivenUpAfter && s.Reason != record.ReasonAttachFailed && s.Reason != record.ReasonAssigned)
		patience := plan.GivenUpAfter
		if a.Pool.FollowsPods() || a.NodeReady {
			patience = plan.SuccessorTime
		}
		m.out.Traffic = append(m.out.Traffic, Traffic{a.IP, a.Pool.Name, m.trafficState(a), patience, served})
		if a.Serving {
			m.out.Pools[a.Pool.Name].Serving++
		}
	}
}

func (m *maker) trafficState(a *plan.Address) TrafficState {
	s, n, report := a.Status, m.NodeAt(a.Status.Target), m.out.Pools[a.Pool.Name]
	switch {
	case a.Serving:
		return Serving
	case m.LacksRoute(a) && !a.Pool.FollowsPods(), s.Loss() != nil && report.Waiting > 0:
		return Wanted
	case s.Target == nil && (s.Reason == record.ReasonDeselected || s.Reason == record.ReasonReplaced || m.GoesWithHolder(a)) && a.Pod == nil && !a.Claimed:
		return GivenUp
	case a.Staged() && report.Waiting == report.Standby:
		return GivenUp
	case a.Pool.FollowsPods() && a.Claimant != nil && !a.Claimed:
		return GivenUp
	case a.Pool.FollowsPods():
		if a.Claimed || (a.User != nil && pool.Staying(a.User)) || m.PodWaits[a.Pool.Name] {
			return Wanted
		}
	case a.NodeReady:
		if m.PodWaits[a.Pool.Name] {
			return Wanted
		}
	case s.Target != nil && (n == nil || !n.Leaving), s.Reason == record.ReasonLost, s.Reason == record.ReasonHoldExpired, report.Waiting > 0:
		return Wanted
	}
	return Unused
}

// DarkClock adds up the time in which addresses that have served do not. Its zero value is ready.
type DarkClock struct{ addresses map[netip.Addr]darkSpell }

type darkSpell struct {
	// served is true from when the address serves until it is given up.
	served bool
	state  TrafficState
	// counted is the time up to which it has been counted.
	counted  time.Time
	patience time.Duration
}

// Advance takes new reports, and returns each pool's further dark time, and when it should next get one.
// The time in which an address was Unused counts only once it turns out to be wanted again.
func (c *DarkClock) Advance(reports *Reports, now time.Time) (dark map[string]time.Duration, next time.Duration) {
	dark = map[string]time.Duration{}
	spells := make(map[netip.Addr]darkSpell, len(reports.Traffic))
	for _, service := range reports.Traffic {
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
			next = plan.DarkPoll
		}
	}
	c.addresses = spells
	return dark, next
}
