package scenario

import (
	"net/http"
	"strings"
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

func TestWhatIsNotKnownDeletesNothing(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		zone := f.Zone()
		list, _ := f.DNSActions()
		f.Ingress("web", harness.Named("www.example.com"), "192.0.2.1")
		replica := f.StartAlone()
		f.AwaitAnswers(zone, answers{"www A": "192.0.2.1"})
		for _, effect := range []simulator.Effect{simulator.Empty, simulator.Break, simulator.Deny} {
			lift := f.Cloud.Inject(simulator.Fault{Action: list, Effect: effect})
			f.ZoneUnchanged(func() {})
			lift()
		}
		f.AwaitLog(replica, list)
		replica.Kill()

		proxy := f.ThroughProxy()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/ingresses") {
				http.Error(w, "down", http.StatusInternalServerError)
			} else {
				forward.ServeHTTP(w, r)
			}
		})
		f.ZoneUnchanged(func() {
			f.Spawn([]string{"--enable-leader-election=false"})
			f.Until("listing Ingresses has failed for a while", func() bool { return len(proxy.Reads("/apis/networking.k8s.io/v1/ingresses")) > 3 })
			proxy.Intercept(nil)
		})
		if calls := f.Changes(); calls != 1 {
			t.Errorf("%d change calls", calls)
		}
	})
}
