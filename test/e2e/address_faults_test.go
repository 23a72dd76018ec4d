package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestLastingFailuresBackOff(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	f.ExpectDenials = true
	var writes atomic.Int32
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/publicaddresses") {
			writes.Add(1)
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	})
	f.Cloud.Inject(simulator.Fault{Action: f.Actions().Look, Effect: simulator.Deny})
	f.Reserve(1)
	f.Pool()
	f.Join("a")
	f.Start()
	f.AwaitCondition("sip", v1alpha1.ConditionReady, "CannotRecord", "PublicAddress")
	f.Resyncs(10)
	if looks := f.CallsOf(f.Actions().Look); looks > 8 || writes.Load() > 14 {
		t.Errorf("%d looks and %d writes were tried", looks, writes.Load())
	}
}
