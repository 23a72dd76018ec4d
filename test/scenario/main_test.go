// Package scenario tells stories of whole clusters in virtual time, with the helpers and the short timings of the end-to-end tests.
package scenario

import (
	"strings"
	"testing"

	"mooring.dev/mooring/test/internal/harness"
)

func TestMain(m *testing.M) { harness.VirtualMain(m) }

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
