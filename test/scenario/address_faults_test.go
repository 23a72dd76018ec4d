package scenario

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestAddressGivenBackToTheCloudIsWrittenOff(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ip, _ := f.OneHolder()
		spare := f.Reserve(1)[0]
		f.Cloud.Release(harness.IP(ip))
		f.AwaitEvent("a", "Warning", "AddressLost", ip)
		f.AwaitHolders(holding{"a": spare})
	})
}

func TestHolderOutlastsAnOutageDuringAPutBack(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ip, _ := f.OneHolder()
		f.Join("waiting")
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Times: 8, Effect: simulator.Break})
		f.Cloud.Unbind(harness.IP(ip))
		f.AwaitHolders(holding{"a": ip})
	})
}

func TestAttachmentThatWorkedAfterAllStands(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.AWS)
		ip := f.Reserve(1)[0]
		f.Pool()
		f.Join("a", "b")
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Effect: simulator.LoseReply})
		thaw := f.Cloud.FreezeReads()
		f.Start("--resync-period=2s")
		f.AwaitPhase(ip, v1alpha1.PhaseDetaching)
		thaw()
		f.AwaitHolders(holding{"a": ip})
		if history := f.Cloud.History(); len(history) != 1 {
			t.Errorf("the address was disturbed: %+v", history)
		}
	})
}

// The connection stays healthy, as with a gateway that has lost track of one request.
func TestControllersGoOnAfterAnAnswerThatNeverComes(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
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
		f.Range("pods", "perNodeHostBits: 8", "ipv4: 10.0.0.0/16")
		f.Join("a")
		f.StartAlone("--controllers=address,podcidr")
		f.AwaitHolders(holding{"a": ip})
		f.AwaitRange("pods", "1/256 Ready")
		for _, resource := range resources {
			if _, ok := lost.Load(resource); !ok {
				t.Errorf("no answer about %s was lost", resource)
			}
		}
	})
}
