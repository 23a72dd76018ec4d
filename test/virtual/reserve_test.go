package virtual_test

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
)

// tagged counts the addresses of the pool, the foreign ones too.
func (s *storm) tagged() int {
	return len(slices.DeleteFunc(s.cloud.Addresses(), func(a simulator.Address) bool { return a.Tags["pool"] != "sip" }))
}

func (s *storm) addReserve(c *cluster) {
	c.args = append(c.args, "--controllers=address,reserve")
	s.cloud.Behave(func(b *simulator.Behaviour) { b.DropsNewLabels = s.oneIn(2) })
	s.wanted = s.tagged()
	c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve = &v1alpha1.PoolReserve{Count: int32(s.wanted)} })
}

// raiseCount often brings a fault of its own, since reserving is over in a moment.
func (s *storm) raiseCount(*cluster) {
	c, action := s.clusters[0], actions[s.cloud.Kind()].reserve
	s.wanted += 1 + s.random.IntN(2)
	s.note("%s's pool asks for %d addresses", c.Actor, s.wanted)
	c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Reserve.Count = int32(s.wanted) })
	switch s.random.IntN(6) {
	case 0:
		s.note("the next reply to a reservation is lost")
		s.lasting(time.Minute, s.cloud.Inject(simulator.Fault{Action: action, Effect: simulator.LoseReply, Times: 1}))
	case 1:
		s.note("the quota is one short")
		s.cloud.Behave(func(b *simulator.Behaviour) { b.AddressQuota = s.wanted })
		s.lasting(time.Minute, func() { s.cloud.Behave(func(b *simulator.Behaviour) { b.AddressQuota = 0 }) })
	case 2:
		time.Sleep(s.upTo(time.Second))
		s.kill(c)
	case 3:
		time.Sleep(s.upTo(time.Second))
		s.pauseLeader(c)
	}
}

// awaitReserved waits until no request is open. Mooring gives nothing back, so one address too many would still be there.
func (s *storm) awaitReserved() error {
	if s.wanted == 0 {
		return nil
	}
	c := s.clusters[0]
	for range 3 {
		for start := time.Now(); time.Since(start) < time.Minute; s.passTime(5 * time.Second) {
			status := c.Pools()[0].Status
			open := slices.ContainsFunc(status.Reservations, func(r v1alpha1.Reservation) bool { return r.Request != "" })
			if !open && len(status.Reservations) >= s.wanted && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReserved) {
				return nil
			}
		}
		// Idle replicas would take most of the campaign's CPU while a lost request runs out.
		s.note("every replica is down for 16 minutes")
		for _, other := range s.clusters {
			for _, replica := range other.running {
				replica.Kill()
			}
		}
		s.passTime(16 * time.Minute)
	}
	return fmt.Errorf("the pool has %d of %d addresses", s.tagged(), s.wanted)
}

func (s *storm) reserveViolations() []string {
	// One bystander is outside the pool.
	if all := len(s.cloud.Addresses()) - 1; s.wanted > 0 && (all != s.wanted || s.tagged() != s.wanted) {
		return []string{fmt.Sprintf("%d addresses were asked for; there are %d, and %d have their tags", s.wanted, all, s.tagged())}
	}
	return nil
}
