// Package campaign runs real processes through seeded storms of faults, for what virtual time cannot show: real signals,
// and a real API server that restarts. It then checks the simulator's own history. A seed fixes the faults and their order;
// the timing between processes differs from run to run.
package campaign

import (
	"flag"
	"fmt"
	"testing"

	"mooring.dev/mooring/test/internal/harness"
)

var (
	seedCount = flag.Uint64("seeds", 0, "run this many seeds, in place of those that CI runs")
	firstSeed = flag.Uint64("first-seed", 1, "the first of those seeds")
)

// keptSeeds run in CI. Even seeds are on AWS, and odd ones on GCP.
var keptSeeds = []uint64{2, 3}

func TestMain(m *testing.M) { harness.Main(m) }

// seedsOr returns the seeds that the flags ask for, or else the kept ones.
func seedsOr(kept []uint64) (seeds []uint64) {
	for i := range *seedCount {
		seeds = append(seeds, *firstSeed+i)
	}
	if seeds == nil {
		return kept
	}
	return seeds
}

func TestCampaign(t *testing.T) {
	t.Parallel()
	for _, seed := range seedsOr(keptSeeds) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			s := newStorm(t, seed)
			defer func() {
				for _, violation := range s.ledger.violations(s.cloud.History()) {
					t.Error(violation)
				}
			}()
			s.blow()
			s.calm()
		})
	}
}
