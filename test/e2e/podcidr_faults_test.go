package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/test/internal/harness"
)

func isPatchOf(r *http.Request, node string) bool {
	return r.Method == http.MethodPatch && strings.HasPrefix(r.URL.Path, "/api/v1/nodes/"+node)
}

// divertFirstPatch hands the node's first patch to handle, and lets all else through.
func divertFirstPatch(f *fixture, node string, handle func(w http.ResponseWriter, r *http.Request, forward http.Handler)) {
	var patches atomic.Int32
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if isPatchOf(r, node) && patches.Add(1) == 1 {
			handle(w, r, forward)
			return
		}
		forward.ServeHTTP(w, r)
	})
}

func gatewayNotFound(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) }

// heldPatch is a patch that has left Mooring, and not reached the API server.
type heldPatch struct {
	request atomic.Pointer[http.Request]
	forward http.Handler
}

// holdPatches answers every patch of the node with a timeout, and keeps the first.
func holdPatches(proxy *harness.Proxy, node string) *heldPatch {
	held := &heldPatch{}
	var first sync.Once
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !isPatchOf(r, node) {
			forward.ServeHTTP(w, r)
			return
		}
		first.Do(func() {
			body, _ := io.ReadAll(r.Body)
			kept := r.Clone(r.Context())
			kept.Body, held.forward = io.NopCloser(bytes.NewReader(body)), forward
			held.request.Store(kept)
		})
		http.Error(w, "timed out", http.StatusGatewayTimeout)
	})
	return held
}

func (h *heldPatch) await(f *fixture) {
	f.Until("a patch is held", func() bool { return h.request.Load() != nil })
}

func (h *heldPatch) land() (status int) { return harness.Deliver(h.request.Load(), h.forward).Code }

func TestBlockStaysTakenWhileItsPatchMayLand(t *testing.T) {
	f := podCIDRFixture(t)
	held := holdPatches(f.ThroughProxy(), "a")
	f.Range("two", slash24s, "ipv4: 10.0.0.0/23")
	f.Join("a")
	f.Start()
	held.await(f)
	f.Join("b")
	f.AwaitPodCIDRs("b", "10.0.1.0/24")
	f.Join("c")
	f.AwaitEvent("c", "Warning", "RangesFull", "")
	held.land()
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
	f.AwaitRange("two", "2/2 Full")
}

func TestNodeDeletedDuringAllocationLeaksNothing(t *testing.T) {
	f := podCIDRFixture(t)
	proxy := f.ThroughProxy()
	held := holdPatches(proxy, "a")
	f.Range("one", slash24s, "ipv4: 10.0.0.0/24")
	f.Join("a")
	f.Start()
	held.await(f)
	f.DeleteNode("a")
	f.Join("b")
	f.AwaitPodCIDRs("b", "10.0.0.0/24")
	// The patch must not land on a namesake either.
	f.Join("a")
	if status := held.land(); status != http.StatusConflict {
		t.Errorf("the late patch got %d", status)
	}
}

func TestLatePatchOfAFormerLeaderCannotLand(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			f := podCIDRFixture(t)
			direct := slices.Clone(f.Env)
			held := holdPatches(f.ThroughProxy(), "a")
			f.Range("one", slash24s, "ipv4: 10.0.0.0/24", forSIP)
			f.Join("a")
			former := f.Start()
			held.await(f)
			former.Signal(signal)
			f.AwaitExit(former)

			// The next leader has no reason to write to "a", and gives its block to "b".
			f.DeleteRange("one")
			f.Range("for-b", slash24s, "ipv4: 10.0.0.0/24", strings.Replace(forSIP, "sip", "web", 1))
			f.JoinAs(sandbox.NodeSpec{Name: "b", Labels: map[string]string{"role": "web"}})
			f.Env = direct
			f.Start()
			f.AwaitPodCIDRs("b", "10.0.0.0/24")
			if status := held.land(); status != http.StatusConflict {
				t.Errorf("the late patch got %d", status)
			}
		})
	}
}

func TestReleasedLeaseLeavesOneWriteForEachNode(t *testing.T) {
	f := podCIDRFixture(t)
	f.Join("a")
	former := f.Start()
	f.Until("the node waits", func() bool { return f.Metric(former, "mooring_podcidr_waiting_nodes") == 1 })
	former.Signal(syscall.SIGTERM)
	f.AwaitExit(former)
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")

	// The next replica's watch shows it a free lease while its write to take that lease is under way.
	var patches atomic.Int32
	var first sync.Once
	taking := make(chan struct{})
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case isPatchOf(r, "a"):
			patches.Add(1)
		case strings.HasSuffix(r.URL.Path, "/leases"):
			select {
			case <-taking:
			case <-r.Context().Done():
			}
		case r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/leases/"):
			first.Do(func() {
				body, _ := io.ReadAll(r.Body)
				close(taking)
				select {
				case <-r.Context().Done():
				case <-time.After(500 * time.Millisecond):
				}
				r = r.WithContext(t.Context())
				r.Body = io.NopCloser(bytes.NewReader(body))
			})
		}
		forward.ServeHTTP(w, r)
	})
	next := f.Spawn(nil, "KUBE_FEATURE_WatchListClient=false")
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
	if patches.Load() != 1 || strings.Contains(next.Log(), "context canceled") {
		t.Errorf("the node got %d patches, and the log is:\n%s", patches.Load(), next.Log())
	}
}

func TestPatchesThatWaitForTheRateLimitLeaveNoDoubt(t *testing.T) {
	f := podCIDRFixture(t)
	for i := range 40 {
		f.Join(fmt.Sprint("node-", i))
	}
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	former := f.Start("--kube-api-qps=1", "--kube-api-burst=5")
	f.Until("more than the burst is served", func() bool { return strings.Count(former.Log(), "Patched a node") > 5 })
	former.Signal(syscall.SIGTERM)
	f.AwaitExit(former)
	if log := former.Log(); strings.Contains(log, "Sync failed") || strings.Count(log, "Patched a node") == 40 {
		t.Errorf("a patch gave up on its turn, or the shutdown waited for all:\n%s", log)
	}
	next := f.Start()
	f.AwaitAllPodCIDRs()
	if strings.Contains(next.Log(), "podcidr-fence") {
		t.Errorf("the next leader fenced:\n%s", next.Log())
	}
}

func TestBusyNodesAreServedUnderALowRateLimit(t *testing.T) {
	f := podCIDRFixture(t)
	const nodes = 40
	for i := range nodes {
		f.Join(fmt.Sprint("node-", i))
	}
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	replica := f.Start("--kube-api-qps=5", "--kube-api-burst=1")
	// Each node changes every 4 s, which is half as long as a line of them all.
	changes := time.NewTicker(4 * time.Second / nodes)
	defer changes.Stop()
	for i := 0; strings.Count(replica.Log(), "Patched a node") < nodes; i++ {
		<-changes.C
		f.Label(fmt.Sprint("node-", i%nodes), "change", fmt.Sprint(i))
		if i > 15*nodes {
			t.Fatalf("nodes still wait after %d changes each", i/nodes)
		}
	}
	if waits := f.Metric(replica, "rest_client_rate_limiter_duration_seconds_count", `verb="PATCH"`); waits < nodes {
		t.Errorf("the metrics show %v waits for the rate limit", waits)
	}
}

func TestGatewaysNotFoundStrandsNoNode(t *testing.T) {
	f := podCIDRFixture(t)
	divertFirstPatch(f, "a", gatewayNotFound)
	f.Range("one", slash24s, "ipv4: 10.0.0.0/24")
	f.Join("a")
	f.Start()
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
}

func TestGatewaysNotFoundIsNoFence(t *testing.T) {
	f := podCIDRFixture(t)
	f.Join("a")
	former := f.Start()
	f.AwaitLeader()
	former.Kill()
	divertFirstPatch(f, "a", gatewayNotFound)
	f.Start()
	f.Until("the node is fenced", func() bool { return f.Node("a").Annotations["mooring.dev/podcidr-fence"] != "" })
}

func TestPatchThatAdmissionEmptiesIsRepeated(t *testing.T) {
	f := podCIDRFixture(t)
	divertFirstPatch(f, "a", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader("{}")), 2
		forward.ServeHTTP(w, r)
	})
	f.Range("one", slash24s, "ipv4: 10.0.0.0/24")
	f.Join("a")
	f.Start()
	f.AwaitEvent("a", "Warning", "PodCIDRRefused", "mutating admission")
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
}

func TestRangeGivesNothingUntilItHasItsFinalizer(t *testing.T) {
	f := podCIDRFixture(t)
	var allowed atomic.Bool
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/clustercidrs/") && !allowed.Load() {
			http.Error(w, "not by you", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	})
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	f.Join("a")
	replica := f.Start()
	f.AwaitEvent("pods", "Warning", "FinalizerRefused", "not by you")
	f.Until("the node waits", func() bool { return f.Metric(replica, "mooring_podcidr_waiting_nodes") == 1 })
	allowed.Store(true)
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
}

func TestCachesThatCannotTellTheirVersionAreRefused(t *testing.T) {
	f := podCIDRFixture(t)
	replica := f.Spawn(nil, "KUBE_FEATURE_AtomicFIFO=false")
	f.AwaitExit(replica)
	mustContain(t, replica.Log(), "unset KUBE_FEATURE_AtomicFIFO")
}

// laggingWriter holds back a watch's events while its gate is locked.
type laggingWriter struct {
	http.ResponseWriter
	gate *sync.RWMutex
}

func (w laggingWriter) Write(data []byte) (int, error) {
	w.gate.RLock()
	defer w.gate.RUnlock()
	return w.ResponseWriter.Write(data)
}

func (w laggingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestNewLeaderWaitsForItsCacheToCatchUp(t *testing.T) {
	f := podCIDRFixture(t)
	former := f.Start()
	f.AwaitLeader()
	var gate sync.RWMutex
	var listed atomic.Bool
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Path == "/api/v1/nodes" && r.URL.Query().Has("watch") {
			w = laggingWriter{w, &gate}
		}
		forward.ServeHTTP(w, r)
		listed.CompareAndSwap(false, strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList"))
	})
	f.JoinAs(sandbox.NodeSpec{Name: "b", Labels: map[string]string{}})
	next := f.Start()

	// The standby sees "b" waiting, and nothing of "a".
	gate.Lock()
	unlock := sync.OnceFunc(gate.Unlock)
	defer unlock()
	f.Range("sip", slash24s, "ipv4: 10.0.0.0/23", forSIP)
	f.Join("a")
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
	former.Signal(syscall.SIGTERM)
	f.AwaitExit(former)
	f.Range("all", slash24s, "ipv4: 10.0.0.0/23")
	f.Until("the new leader has compared its cache", listed.Load)
	writes := f.Writes(next)
	f.Until("it has renewed its lease a few times", func() bool { return f.Writes(next) > writes+3 })
	unlock()
	f.AwaitPodCIDRs("b", "10.0.1.0/24")
}

func TestPatchThatLandedAndAskedForARetryKeepsItsBlock(t *testing.T) {
	f := podCIDRFixture(t)
	var gate sync.RWMutex
	var patches atomic.Int32
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case r.URL.Path == "/api/v1/nodes" && r.URL.Query().Has("watch"):
			w = laggingWriter{w, &gate}
		case isPatchOf(r, "") && patches.Add(1) == 1:
			harness.Deliver(r, forward)
			w.Header().Set("Retry-After", "0")
			http.Error(w, "try again", http.StatusInternalServerError)
			return
		}
		forward.ServeHTTP(w, r)
	})
	f.Join("a", "b")
	f.Start()
	gate.Lock()
	defer gate.Unlock()
	f.Range("one", slash24s, "ipv4: 10.0.0.0/24")
	f.Until("the patch has been repeated", func() bool { return patches.Load() > 5 })
	_, err := f.PodCIDRs(t.Context())
	f.Must(err)
}

func TestRefusedNodesBackOffAndHoldUpNoTakeover(t *testing.T) {
	f := podCIDRFixture(t)
	f.ExpectDenials = true
	var refusals atomic.Int32
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !isPatchOf(r, "refused") {
			forward.ServeHTTP(w, r)
			return
		}
		refusals.Add(1)
		http.Error(w, "policy", http.StatusForbidden)
	})
	f.Range("one", slash24s, "ipv4: 10.0.0.0/24")
	f.Join("refused-1", "refused-2", "refused-3", "refused-4")
	former := f.Start()
	f.AwaitEvent("refused-1", "Warning", "PodCIDRRefused", "")
	f.Until("the lease has been renewed for a while", func() bool { return f.Metric(former, "rest_client_requests_total", `method="PUT"`) > 10 })
	if count := refusals.Load(); count > 20 {
		t.Errorf("%d patches were refused", count)
	}
	former.Kill()
	f.Join("a")
	f.Start()
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
}

func TestChurnWithFailingPatchesNeverOverlapsOrLeaks(t *testing.T) {
	f := podCIDRFixture(t)
	var patches atomic.Int32
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !isPatchOf(r, "") {
			forward.ServeHTTP(w, r)
			return
		}
		switch patches.Add(1) % 5 {
		case 0:
			harness.Deliver(r, forward)
			http.Error(w, "landed, but reported as failed", http.StatusInternalServerError)
		case 1:
			harness.Deliver(r, forward)
			panic(http.ErrAbortHandler)
		case 2:
			http.Error(w, "timed out", http.StatusGatewayTimeout)
		default:
			forward.ServeHTTP(w, r)
		}
	})
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/20")
	f.Start()
	random := rand.New(rand.NewPCG(1, 0))
	present := map[string]bool{}
	for range 150 {
		name := fmt.Sprint("n", random.IntN(16))
		if present[name] = !present[name]; present[name] {
			f.Join(name)
		} else {
			f.DeleteNode(name)
		}
		_, err := f.PodCIDRs(t.Context())
		f.Must(err)
	}
	// Only if no block has leaked is there one for each of 16 nodes.
	for i := range 16 {
		if name := fmt.Sprint("n", i); !present[name] {
			f.Join(name)
		}
	}
	f.AwaitAllPodCIDRs()
}
