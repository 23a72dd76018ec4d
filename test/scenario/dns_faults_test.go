package scenario

import (
	"testing"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestDNSDryRun(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.AWS)
		f.Zone()
		f.Service("web", harness.Named("www.example.com"), "192.0.2.1")
		f.ZoneUnchanged(func() { f.AwaitLog(f.Start("--dry-run"), "A 192.0.2.1") })
	})
}
