package virtual_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var plantBugs = flag.Bool("planted-bugs", false, "also build the campaign with bugs, and check that it catches them")

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	if !*plantBugs {
		t.Skip("it needs -planted-bugs, since each bug takes a build")
	}
	for name, bug := range map[string]struct{ file, sound, planted, finding string }{
		"reassociation is allowed": {"pkg/cloud/aws/addresses.go", "AllowReassociation: new(false)", "AllowReassociation: new(true)", "the instance is not its own"},
		"failover does not wait": {
			"pkg/controller/address/plan/death.go", "v.deadFor(a, since, after)", "v.deadFor(a, since, 0)", "the holder had given no cause",
		},
		"a pod is left behind": {
			"pkg/controller/address/plan/death.go", `listed && pods.Resident == ""`, `listed || pods.Resident == ""`, "the holder had given no cause",
		},
		"a switch takes no turns": {
			"pkg/controller/address/plan/switch.go", "case s.outOfService == nil:", "case true:", "is still out of service",
		},
		"no ephemeral IP is owed": {"pkg/controller/address/record/record.go", "if at.HadPublicIP && ", "if false && ", "is left without a public IP"},
	} {
		t.Run(name, func(t *testing.T) {
			overlay := plant(t, bug.file, bug.sound, bug.planted)
			// With -failfast it ends at the first seed that fails.
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run=TestCampaign", ".", "-seeds=300").CombinedOutput()
			if !strings.Contains(string(output), bug.finding) {
				t.Errorf("the campaign did not report %q:\n%.3000s", bug.finding, output)
			}
		})
	}
}

// plant returns a file for go's -overlay flag that replaces one piece of a source file. The path is from the module's root.
func plant(t *testing.T, path, sound, bug string) string {
	source, err := filepath.Abs(filepath.Join("../..", path))
	text, readErr := os.ReadFile(source)
	if !strings.Contains(string(text), sound) {
		t.Fatalf("%s no longer has %q: %v", path, sound, errors.Join(err, readErr))
	}
	changed, overlay := filepath.Join(t.TempDir(), "planted.go"), filepath.Join(t.TempDir(), "overlay.json")
	if err := errors.Join(
		os.WriteFile(changed, []byte(strings.Replace(string(text), sound, bug, 1)), 0o600),
		os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, source, changed), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return overlay
}
