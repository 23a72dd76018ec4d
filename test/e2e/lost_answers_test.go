package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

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
