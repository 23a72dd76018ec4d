// Package campaign runs real processes through seeded storms of faults, and then
// checks the simulator's own history. A seed fixes the faults and their order;
// the timing between processes differs from run to run.
package campaign

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mooring.dev/mooring/test/internal/harness"
	"mooring.dev/mooring/test/internal/planted"
)

var (
	seedCount = flag.Uint64("seeds", 0, "run this many seeds, in place of those that CI runs")
	firstSeed = flag.Uint64("first-seed", 1, "the first of those seeds")
)

// keptSeeds run in CI. Even seeds are on AWS, and odd ones on GCP.
var keptSeeds = []uint64{2, 3, 15, 103, 117, 161}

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
			s := newStorm(t, seed, "")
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

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	for name, bug := range map[string]struct{ file, sound, planted, violation string }{
		"reassociation is allowed": {"pkg/cloud/aws/addresses.go", "AllowReassociation: new(false)", "AllowReassociation: new(true)", "not its own"},
		"a healthy holder yields": {
			"pkg/controller/address/addressplan/moves.go", "leaving := p.movable(",
			`for _, a := range p.movable(pool, func(*node) bool { return true }) {
				if n := p.successor(a, queue); n != nil { p.move(a, n, ReasonMoved) }
			}
			leaving := p.movable(`, "undisturbed holder",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, caught := buildWith(t, bug.file, bug.sound, bug.planted), false
			for seed := uint64(2); seed <= 20 && !caught; seed += 2 {
				t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
					s := newStorm(t, seed, program)
					s.blow()
					caught = strings.Contains(strings.Join(s.ledger.violations(s.cloud.History()), "\n"), bug.violation)
				})
			}
			if !caught {
				t.Error("ten seeds let the bug through")
			}
		})
	}
}

// buildWith builds mooring with one piece of a file replaced.
func buildWith(t *testing.T, file, sound, bug string) (program string) {
	program, overlay := filepath.Join(t.TempDir(), "mooring"), planted.Overlay(t, file, sound, bug)
	if output, err := exec.Command("go", append(harness.BuildArgs(program), "-overlay", overlay, "mooring.dev/mooring/cmd/mooring")...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}
