// Package scenario tells stories of whole clusters in virtual time, with the helpers and the short timings of the end-to-end tests.
package scenario

import (
	"testing"

	"mooring.dev/mooring/test/internal/harness"
)

func TestMain(m *testing.M) { harness.VirtualMain(m) }

type (
	fixture = harness.Fixture
	holding = harness.Holding
)
