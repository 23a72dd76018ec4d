package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/test/internal/harness"
)

var (
	// transcript matches a command, with its here-document if it has one, and then its output.
	transcript = regexp.MustCompile(`(?ms)\A(.*?<<EOF\n.*?^EOF|[^\n]*)\n(.*)`)
	onlyReads  = regexp.MustCompile(`^kubectl (-n \w+ )?(get|mooring) `)
)

// TestTheTutorial runs each command in the tutorial's transcripts. In their output, "..." stands for any text.
func TestTheTutorial(t *testing.T) {
	t.Parallel()
	envFile, home := awaitInLog(t, startUntilTestEnds(t, harness.Program("mooring-sandbox")), `source (\S+)\n`), t.TempDir()
	steps := strings.Split("\n"+strings.Join(blocks(pages(t)["../../docs/tutorial.md"], "console"), ""), "\n$ ")[1:]
	if len(steps) < 10 {
		t.Fatalf("found only the commands %q", steps)
	}
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, step := range steps {
		match := transcript.FindStringSubmatch(step + "\n")
		command, want := match[1], regexp.MustCompile("^"+strings.ReplaceAll(regexp.QuoteMeta(words(match[2])), `\.\.\.`, ".*")+"$")
		harness.Must(t, sandbox.Await(t.Context(), 2*time.Minute, func() error {
			output, err := exec.CommandContext(t.Context(), "bash", "-c", "export HOME="+home+"; source "+envFile+"\n"+command).CombinedOutput()
			if err == nil && want.MatchString(words(string(output))) {
				return nil
			}
			if err = fmt.Errorf("$ %s\n%s\nwant:\n%s", command, output, match[2]); !onlyReads.MatchString(command) {
				return fmt.Errorf("%w: %w", sandbox.ErrHopeless, err)
			}
			return err
		}))
	}
}
