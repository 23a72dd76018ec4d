package gateway

import (
	"net/netip"
	"sync"
)

// slots limits connections, so that one source cannot take them all. The last eighth goes only to sources that have fewer than are free.
type slots struct {
	limit int

	mu       sync.Mutex
	taken    int
	bySource map[netip.Addr]int
}

func newSlots(limit int) *slots { return &slots{limit: limit, bySource: map[netip.Addr]int{}} }

func (s *slots) acquire(source netip.Addr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	free := s.limit - s.taken
	if scarce := free <= s.limit/8; scarce && s.bySource[source] >= free {
		return false
	}
	s.taken++
	s.bySource[source]++
	return true
}

func (s *slots) release(source netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
	s.bySource[source]--
	if s.bySource[source] == 0 {
		delete(s.bySource, source)
	}
}
