package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/test/internal/harness"
)

func TestAnAddressIsReservedStagedAndRetired(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		var told atomic.Bool
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "203.0.113.2 of pool sip is on node a") {
				told.Store(true)
			}
		}))
		defer receiver.Close()
		const old, next = "203.0.113.1", "203.0.113.2"
		f.Pool("reserve: {count: 1}")
		f.Join("a")
		f.Start("--controllers=address,reserve,notify", "--notify-url="+receiver.URL)
		f.AwaitHolders(holding{"a": old})
		retagged := harness.PoolYAML("sip", "reserve: {count: 1}", "nodeSelector: {matchLabels: {role: sip}}", "addressSelector: {matchTags: {pool: spi}}")
		mustContain(t, fmt.Sprint(f.Apply(t.Context(), retagged)), "matchTags cannot change while reserve is set")

		f.Pool("reserve: {count: 2}", "approved: {cidrs: [203.0.113.0/31]}")
		f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Staged == 1 && s.Free == 0 })
		if list := plugin(f, true, "allowlist"); list != old+" "+next {
			t.Errorf("the list is %q", list)
		}
		retire := []string{"reserve: {count: 3}", "approved: {cidrs: [" + next + "/32]}", "nodeSelector: {matchLabels: {role: sip}}", "addressSelector: {matchTags: {pool: sip}}"}
		file := writeFile(t, t.TempDir()+"/pool.yaml", string(harness.PoolYAML("sip", retire...)))
		mustContain(t, plugin(f, true, "plan", "-f", file), "No address would be", old+" would not be approved", "would reserve 1 more")

		f.NamedPool("sip", retire...)
		plugin(f, true, "move", next, "a", "--replace")
		f.AwaitHolders(holding{"a": next})
		mustContain(t, plugin(f, true, "history", old, "--at", "today", "--timezone", "utc"), " a "+f.Cloud.ProviderID(f.InstanceOf("a"))+" Assigned")
		f.Until("the receiver is told", told.Load)
	})
}
