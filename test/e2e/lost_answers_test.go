package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// The connection stays healthy, as with a gateway that has lost track of one request.
func TestControllersGoOnAfterAnAnswerThatNeverComes(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	f.Patience += time.Minute
	var lost sync.Map
	resources := []string{"/publicaddresses/", "/clustercidrs/"}
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		for _, resource := range resources {
			if r.Method == http.MethodGet || !strings.Contains(r.URL.Path, resource) {
				continue
			}
			if _, already := lost.LoadOrStore(resource, true); !already {
				harness.Deliver(r, forward)
				<-r.Context().Done()
				return
			}
		}
		forward.ServeHTTP(w, r)
	})
	ip := f.Reserve(1)[0]
	f.Pool()
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	f.Join("a")
	f.Start("--controllers=address,podcidr")
	f.AwaitHolders(holding{"a": ip})
	f.AwaitRange("pods", "1/256 Ready")
	for _, resource := range resources {
		if _, ok := lost.Load(resource); !ok {
			t.Errorf("no answer about %s was lost", resource)
		}
	}
}
