package report

import (
	"cmp"
	"net/netip"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// TrafficState says whether an address reaches its users' software, and if not, whether it should.
type TrafficState int

// The states. Something waits for a Wanted address, and nothing for an Unused one.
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
	// OnNode is true while its node exists, Leaving if that is leaving, and Orphaned once it has gone.
	OnNode, Leaving, Orphaned bool
	// SeemsToHaveServed is what the record suggests of the time before this leader.
	SeemsToHaveServed bool
}

func (m *maker) reportTraffic() {
	m.out.Traffic = make([]Traffic, 0, len(m.Addresses))
	for _, a := range m.Addresses {
		if a.Record == nil || !a.Pool.Live() || (a.Pool.HasPods() && !m.Workloads[a.Pool.Name].Listed) {
			continue
		}
		s, age, n, report := a.Status, m.Now.Sub(a.Status.Since.Time), m.NodeAt(a.Status.Target), m.out.Pools[a.Pool.Name]
		t := Traffic{Address: a.IP, Pool: a.Pool.Name, OnNode: n != nil, Leaving: n != nil && n.Leaving}
		t.Orphaned = s.Orphaned() || (s.Target != nil && n == nil && m.ObjectAt(s.Target) == nil)
		t.SeemsToHaveServed = (s.Phase == v1alpha1.PhaseAttached && age > plan.StartTime) ||
			(s.Former != nil && age < plan.GivenUpAfter && !s.Rule().ProvesNoService)
		t.State = m.trafficState(a, t)
		// A node that waits accounts for one address, however many are free.
		if t.State == Unused && !a.NodeReady && s.Former != nil && report.wanted < report.stuck {
			t.State = Wanted
		}
		if t.State == Wanted {
			report.wanted++
		} else if a.Serving {
			report.Serving++
		}
		m.out.Traffic = append(m.out.Traffic, t)
	}
}

func (m *maker) trafficState(a *plan.Address, t Traffic) TrafficState {
	s, report := a.Status, m.out.Pools[a.Pool.Name]
	switch {
	case a.Serving:
		return Serving
	case m.LacksRoute(a) && !a.Pool.FollowsPods(), s.Loss() != nil && report.Waiting > 0:
		return Wanted
	case s.Given(), a.Staged() && report.Waiting == report.Standby, a.Pool.FollowsPods() && a.Claimant != nil && !a.Claimed:
		return GivenUp
	case s.Target == nil && (s.Rule().Absence == record.Retired || m.GoesWithHolder(a)) && a.Pod == nil && !a.Claimed:
		return GivenUp
	case a.Pool.FollowsPods():
		if a.Claimed || (a.User != nil && pool.Staying(a.User)) || m.PodWaits[a.Pool.Name] {
			return Wanted
		}
	case a.NodeReady:
		if m.PodWaits[a.Pool.Name] {
			return Wanted
		}
	case s.Target != nil && !t.Leaving && !t.Orphaned, s.Rule().Absence == record.Missed:
		return Wanted
	}
	return Unused
}

// DarkClock adds up the time in which addresses that have served do not. Its zero value is ready.
type DarkClock struct{ addresses map[netip.Addr]darkSpell }

type darkSpell struct {
	// served is true from when the address serves until it is given up.
	served, dark bool
	// left is true if its last holder was leaving when it was last seen.
	left bool
	// counted is the time up to which it has been counted, and unusedSince is zero unless it is Unused.
	counted, unusedSince time.Time
}

// Advance takes new reports, and returns each pool's further dark time, and when it should next get one.
func (c *DarkClock) Advance(reports *Reports, now time.Time) (dark map[string]time.Duration, next time.Duration) {
	dark = map[string]time.Duration{}
	spells := make(map[netip.Addr]darkSpell, len(reports.Traffic))
	for _, t := range reports.Traffic {
		spell, known := c.addresses[t.Address]
		if !known {
			spell.served = t.SeemsToHaveServed && t.State == Wanted
		}
		patience := plan.SuccessorTime
		if spell.dark {
			dark[t.Pool], patience = dark[t.Pool]+now.Sub(spell.counted), plan.GivenUpAfter
		}
		if !spell.unusedSince.IsZero() && now.Sub(spell.unusedSince) >= patience {
			spell.served = false
		}
		if spell.unusedSince = cmp.Or(spell.unusedSince, now); t.State != Unused {
			spell.unusedSince = time.Time{}
		}
		spell.counted, spell.left = now, t.Leaving || (spell.left && !t.OnNode)
		spell.served = t.State == Serving || (spell.served && t.State != GivenUp)
		unplanned := (t.Orphaned && !spell.left) || reports.Pools[t.Pool].Serving == 0
		if spell.dark = spell.served && (t.State == Wanted || (t.State == Unused && unplanned)); spell.dark {
			next = plan.DarkPoll
		}
		spells[t.Address] = spell
	}
	c.addresses = spells
	return dark, next
}
