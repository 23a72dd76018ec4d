// Package e2e tests the real programs against a real API server and the
// simulator, under the shipped RBAC and IAM actions.
package e2e

import (
	"strings"
	"testing"

	"mooring.dev/mooring/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type (
	fixture = harness.Fixture
	holding = harness.Holding
)

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
