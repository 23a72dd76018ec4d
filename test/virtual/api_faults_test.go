package virtual_test

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// apiFaults stands between a cluster's replicas and its API server.
type apiFaults struct {
	mu         sync.Mutex
	random     *rand.Rand
	lossChance float64
}

func newAPIFaults(seed uint64) *apiFaults { return &apiFaults{random: rand.New(rand.NewPCG(seed, 2))} }

func (f *apiFaults) loseReplies(chance float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lossChance = chance
}

// wrap also gives each write a latency, so that a fault can come between it and its reply.
func (f *apiFaults) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodGet {
			return
		}
		f.mu.Lock()
		latency, lost := time.Duration(f.random.IntN(20))*time.Millisecond, f.random.Float64() < f.lossChance
		f.mu.Unlock()
		if time.Sleep(latency); lost {
			panic(http.ErrAbortHandler)
		}
	})
}
