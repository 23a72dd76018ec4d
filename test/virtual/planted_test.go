package virtual_test

import (
	"flag"
	"os/exec"
	"strings"
	"testing"

	"mooring.dev/mooring/test/internal/planted"
)

var plantBugs = flag.Bool("planted-bugs", false, "also build the campaign with bugs, and check that it catches them")

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	if !*plantBugs {
		t.Skip("it needs -planted-bugs, since each bug takes a build")
	}
	for name, bug := range map[string]struct{ file, sound, planted, finding string }{
		"reassociation is allowed": {"pkg/cloud/aws/addresses.go", "AllowReassociation: new(false)", "AllowReassociation: new(true)", "the instance is not its own"},
		"failover does not wait": {
			"pkg/controller/address/addressplan/failover.go", "p.deadFor(a, since, after)", "p.deadFor(a, since, 0)", "the holder had given no cause",
		},
		"no ephemeral IP is owed": {"pkg/controller/address/addressplan/record.go", "if at.HadPublicIP && ", "if false && ", "is left without a public IP"},
	} {
		t.Run(name, func(t *testing.T) {
			overlay := planted.Overlay(t, bug.file, bug.sound, bug.planted)
			// With -failfast it ends at the first seed that fails.
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run=TestCampaign", ".", "-seeds=300").CombinedOutput()
			if !strings.Contains(string(output), bug.finding) {
				t.Errorf("the campaign did not report %q:\n%.3000s", bug.finding, output)
			}
		})
	}
}
