package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/sandbox"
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
	f.StartAlone("--controllers=address,podcidr")
	f.AwaitHolders(holding{"a": ip})
	f.AwaitRange("pods", "1/256 Ready")
	for _, resource := range resources {
		if _, ok := lost.Load(resource); !ok {
			t.Errorf("no answer about %s was lost", resource)
		}
	}
}

// failWrites answers the writes to come with these codes in turn, as a gateway would.
// The first one lands, if it is to, and no other.
func failWrites(proxy *harness.Proxy, firstLands bool, codes ...int) {
	var writes atomic.Int32
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodGet || int(writes.Load()) == len(codes) {
			forward.ServeHTTP(w, r)
			return
		}
		turn := writes.Add(1) - 1
		if turn == 0 && firstLands {
			harness.Deliver(r, forward)
		}
		w.WriteHeader(codes[turn])
	})
}

func TestPluginMoveLeavesNoRequestBehindUnannounced(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	ip, replica := f.OneHolder()
	replica.Kill()
	f.Join("b")
	proxy := f.ThroughProxy()
	for _, c := range []struct {
		lands  bool
		codes  []int
		says   string
		stands bool
	}{
		{true, []int{http.StatusGatewayTimeout}, "the request is withdrawn", false},
		{false, []int{http.StatusGatewayTimeout}, "no request stands", false},
		{true, []int{http.StatusGatewayTimeout, http.StatusBadGateway}, "may still be carried out", true},
	} {
		failWrites(proxy, c.lands, c.codes...)
		mustContain(t, plugin(f, false, "move", ip, "b", "--kubeconfig", proxy.Kubeconfig), c.says)
		if _, stands := addressrecord.RequestedNode(&f.Records()[0]); stands != c.stands {
			t.Errorf("%+v: the request stands: %v", c, stands)
		}
	}
}

func TestPluginCycleWarnsOfARequestThatMayHaveBeenMade(t *testing.T) {
	t.Parallel()
	f := harness.Rotating(t, 1, sandbox.Fleet{})
	f.NodeGroup("sip", reportOnly)
	proxy := f.ThroughProxy()
	const warning = "may have been made: see kubectl -n kube-system get cnr"
	for _, c := range []struct {
		code          int
		dryRun, warns bool
	}{{http.StatusForbidden, false, false}, {http.StatusGatewayTimeout, true, false}, {http.StatusGatewayTimeout, false, true}} {
		failWrites(proxy, false, c.code)
		output := plugin(f, false, "cycle", "sip", "--dry-run="+strconv.FormatBool(c.dryRun), "--kubeconfig", proxy.Kubeconfig)
		if !strings.Contains(output, "post cyclenoderequests") || strings.Contains(output, warning) != c.warns {
			t.Errorf("%+v: %s", c, output)
		}
	}
}
