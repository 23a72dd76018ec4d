package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/memhttp"
)

// fixture is a gateway on loopback, in front of a server that echoes. Each client pod has an IP of its own there.
type fixture struct {
	*testing.T
	*Gateway
	kube        kubernetes.Interface
	bank, plain string
	stop        context.CancelFunc
	exited      chan error
	// log has the audit log's lines as its keys.
	log sync.Map
}

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	// The default handlers sleep, by a clock from outside the bubble.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

func clientOf(api http.Handler) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://api.invalid", Transport: memhttp.Transport(api), QPS: -1})
}

func start(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, kube: clientOf(memapi.New()), exited: make(chan error, 1)}
	bank, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	t.Cleanup(func() { _ = bank.Close() })
	go func() {
		for c, err := bank.Accept(); err == nil; c, err = bank.Accept() {
			go func() { defer c.Close(); _, _ = io.Copy(c, c) }()
		}
	}()
	f.bank, f.plain = bank.Addr().String(), f.freeAddress()
	options := Options{Config: filepath.Join(t.TempDir(), "config"), Pod: "gateway", ProxyAddress: f.freeAddress(), MaxConnections: 3, ShutdownDelay: time.Second}
	f.Gateway = New(funcr.New(func(_, line string) { f.log.Store(line, true) }, funcr.Options{}), options, f.kube, "own")
	f.lookUp = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	f.configure("payouts")
	f.setOwnPod(corev1.ConditionTrue)
	f.setPod("known", "payouts", "127.0.0.2", nil)
	var ctx context.Context
	ctx, f.stop = context.WithCancel(t.Context())
	go func() { f.exited <- f.Gateway.Run(ctx) }()
	f.eventually(f.Ready)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) eventually(condition func() error) {
	f.Helper()
	f.must(sandbox.Await(f.Context(), 20*time.Second, condition))
}

func (f *fixture) freeAddress() string {
	address, err := sandbox.FreeAddress()
	f.must(err)
	return address
}

func (f *fixture) configure(app string) {
	f.must(os.WriteFile(f.Config, fmt.Appendf(nil, "from: [{namespace: pay, selector: {matchLabels: {app: %s}}}]\nto: [{cidr: 127.0.0.1/32, port: %[2]d}, {host: 127.0.0.1, port: %[2]d, listen: %d}]",
		app, netip.MustParseAddrPort(f.bank).Port(), netip.MustParseAddrPort(f.plain).Port()), 0o600))
}

func (f *fixture) put(pod *corev1.Pod) {
	f.Helper()
	pods := f.kube.CoreV1().Pods(pod.Namespace)
	if _, err := pods.Get(f.Context(), pod.Name, metav1.GetOptions{}); err != nil {
		_, err = pods.Create(f.Context(), pod, metav1.CreateOptions{})
		f.must(err)
	}
	_, err := pods.UpdateStatus(f.Context(), pod, metav1.UpdateOptions{})
	f.must(err)
}

func (f *fixture) setOwnPod(holds corev1.ConditionStatus) {
	f.put(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "own", Name: "gateway"},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: v1alpha1.PodAddressCondition, Status: holds, Message: "203.0.113.1"}}},
	})
}

func (f *fixture) setPod(name, app, ip string, edit func(*corev1.Pod)) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "pay", Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: "a", ServiceAccountName: app}, Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip},
	}
	if edit != nil {
		edit(pod)
	}
	f.put(pod)
}

func (f *fixture) dial(source, address, text string) *net.TCPConn {
	f.Helper()
	c, err := net.DialTCP("tcp", &net.TCPAddr{IP: net.ParseIP(source)}, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	f.must(err)
	f.Cleanup(func() { _ = c.Close() })
	go func() { _, _ = io.WriteString(c, text) }()
	return c
}

func (f *fixture) request() string { return "CONNECT " + f.bank + " HTTP/1.1\r\n\r\n" }

// ask returns all that the gateway answers to a client that sends the text and no more.
func (f *fixture) ask(source, address, text string) string {
	c := f.dial(source, address, "")
	go func() { _, _ = io.WriteString(c, text); _ = c.CloseWrite() }()
	answer, _ := io.ReadAll(c)
	_ = c.Close()
	return string(answer)
}

func (f *fixture) expect(source, want string) {
	f.Helper()
	f.eventually(func() error {
		if got := f.ask(source, f.ProxyAddress, f.request()+"hello"); !strings.Contains(got, want) {
			return fmt.Errorf("%s got %q", source, got)
		}
		return nil
	})
}

// tunnel opens a connection, and returns the check that it still works.
func (f *fixture) tunnel() (c *net.TCPConn, check func()) {
	c = f.dial("127.0.0.2", f.plain, "")
	check = func() {
		f.Helper()
		_, _ = io.WriteString(c, "ping")
		echo := make([]byte, 4)
		if _, err := io.ReadFull(c, echo); string(echo) != "ping" {
			f.Fatalf("the open connection got %q and %v", echo, err)
		}
	}
	check()
	return c, check
}

const served = "200 OK\r\n\r\nhello"

func TestBytesPassUnchanged(t *testing.T) {
	f := start(t)
	var text strings.Builder
	for i := range 500_000 {
		fmt.Fprint(&text, i)
	}
	if f.ask("127.0.0.2", f.ProxyAddress, f.request()+text.String()) != "HTTP/1.1 200 OK\r\n\r\n"+text.String() || f.ask("127.0.0.2", f.plain, text.String()) != text.String() {
		t.Error("the echo differs")
	}
}

func TestWhoIsAClient(t *testing.T) {
	f := start(t)
	f.setPod("other", "web", "127.0.0.3", nil)
	f.setPod("host", "payouts", "127.0.0.4", func(pod *corev1.Pod) { pod.Spec.HostNetwork = true })
	f.expect("127.0.0.2", served)
	f.setPod("known", "payouts", "127.0.0.2", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
	f.setPod("next-owner", "web", "127.0.0.2", nil)
	for _, source := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"} {
		f.expect(source, "403 ClientNotListed")
	}
	if got := f.ask("127.0.0.3", f.plain, "hello"); !strings.HasPrefix(got, "mooring gateway: ClientNotListed") {
		t.Errorf("on the listen port, it got %q", got)
	}

	f.setPod("new", "payouts", "", nil)
	f.eventually(func() error {
		return map[bool]error{false: errors.New("the pod is not seen")}[len(f.pods.listedWithoutIP(f.config.Load())) > 0]
	})
	time.AfterFunc(300*time.Millisecond, func() { f.setPod("new", "payouts", "127.0.0.6", nil) })
	if got := f.ask("127.0.0.6", f.ProxyAddress, f.request()+"hello"); !strings.Contains(got, served) {
		t.Errorf("in its first moment, a pod got %q", got)
	}
}

func TestBadRequestsHarmNoOtherConnection(t *testing.T) {
	f := start(t)
	_, check := f.tunnel()
	slow := f.dial("127.0.0.2", f.ProxyAddress, "CONNECT ")
	for text, want := range map[string]string{
		"GET http://bank.example/ HTTP/1.1\r\nHost: a\r\n\r\n": "403 DestinationNotListed",
		"GET https://bank.example/ HTTP/1.1\r\n\r\n":           "this client does not tunnel",
		"SSH-2.0-OpenSSH\r\n":                                  "400 BadRequest",
		"\x16\x03\x01\r\n":                                     accessDeniedAlert,
		"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n":                 "403 DestinationNotListed",
		"CONNECT " + f.bank + " HTTP/1.1\r\nX: " + strings.Repeat("x", 70_000) + "\r\n\r\n": "at most 32 KiB",
	} {
		f.eventually(func() error {
			if got := f.ask("127.0.0.2", f.ProxyAddress, text); !strings.Contains(got, want) {
				return fmt.Errorf("%.50q got %q", text, got)
			}
			return nil
		})
	}
	if answer, _ := io.ReadAll(slow); !strings.Contains(string(answer), "within 5s") {
		t.Errorf("the slow request got %q", answer)
	}
	check()
}

func TestTheLimitIsForClientsAlone(t *testing.T) {
	f := start(t)
	for range 10 {
		f.dial("127.0.0.9", f.ProxyAddress, "")
	}
	first, _ := f.tunnel()
	f.tunnel()
	_, check := f.tunnel()
	f.expect("127.0.0.2", "503 TooManyConnections")
	f.must(first.Close())
	f.expect("127.0.0.2", served)
	check()
}

func TestItOpensNothingWithoutItsAddress(t *testing.T) {
	f := start(t)
	f.setOwnPod(corev1.ConditionFalse)
	if f.expect("127.0.0.2", "503 NoAddress"); f.Ready() == nil {
		t.Error("it is ready")
	}
}

func TestReloadKeepsTheLastGoodConfig(t *testing.T) {
	f := start(t)
	f.must(os.WriteFile(f.Config, []byte("from: ["), 0o600))
	f.eventually(func() error {
		if value, err := testutil.GetGaugeMetricValue(configErrors); err != nil || value == 0 {
			return errors.New("no error is reported")
		}
		return nil
	})
	f.expect("127.0.0.2", served)
	f.setPod("other", "web", "127.0.0.3", nil)
	f.configure("web")
	f.expect("127.0.0.3", served)
	f.expect("127.0.0.2", "ClientNotListed")
}

func TestShutdownLeavesTheServiceAndThenLetsConnectionsFinish(t *testing.T) {
	f := start(t)
	open, check := f.tunnel()
	f.stop()
	f.eventually(func() error { return map[bool]error{true: errors.New("it is ready")}[f.Ready() == nil] })
	f.expect("127.0.0.2", served)
	f.eventually(func() error {
		c, err := net.Dial("tcp", f.ProxyAddress)
		if err == nil {
			return errors.Join(errors.New("it still accepts"), c.Close())
		}
		return nil
	})
	if check(); len(f.exited) > 0 {
		t.Error("it has exited")
	}
	f.must(open.Close())
	f.must(<-f.exited)
}

func TestWhatItKnewLastsTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A bubble must not end while a reflector sleeps in its backoff.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		api := memapi.New()
		f := &fixture{T: t, kube: clientOf(api)}
		f.setOwnPod(corev1.ConditionTrue)
		f.setPod("known", "payouts", "127.0.0.2", nil)
		var away atomic.Bool
		up, goAway := context.WithCancel(t.Context())
		p := newPods(clientOf(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if away.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(up, cancel)()
			api.ServeHTTP(w, r.WithContext(ctx))
		})).CoreV1(), "own", "gateway", func(*corev1.Pod) {})
		knowsAfter := func(duration time.Duration) bool {
			for range int(duration.Seconds()) {
				p.watch(t.Context(), sets.New("pay"))
				time.Sleep(time.Second)
			}
			return !p.health().blind && p.ownAddress().IsValid() && p.clientAt(netip.MustParseAddr("127.0.0.2")) != nil
		}
		before := knowsAfter(time.Minute)
		away.Store(true)
		goAway()
		if during, after := knowsAfter(9*time.Minute+50*time.Second), knowsAfter(time.Minute); !before || !during || after {
			t.Errorf("it knew before: %t, during: %t, and after: %t", before, during, after)
		}
	})
}

func (f *fixture) awaitLog(parts ...string) {
	f.Helper()
	f.eventually(func() error {
		var all []string
		for key := range f.log.Range {
			line, _ := key.(string)
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
				return nil
			}
			all = append(all, line)
		}
		return fmt.Errorf("no line has %q: %q", parts, all)
	})
}

func (f *fixture) awaitCut(c net.Conn) {
	f.Helper()
	_ = c.SetReadDeadline(time.Now().Add(20 * time.Second))
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		f.Fatalf("the connection got %v", err)
	}
}

func TestTheAuditLog(t *testing.T) {
	f := start(t)
	f.expect("127.0.0.2", served)
	f.awaitLog(`"Connection"`, `"name"="known"`, `"serviceAccount"="payouts"`, `"rule"="default"`, `"address"="203.0.113.1"`, `"Allowed"`)
	f.awaitLog(`"Connection closed"`, `"destination"="`+f.bank, `"sent"=5`, `"received"=5`, `"seconds"=`)
	f.setPod("other", "web", "127.0.0.3", nil)
	f.expect("127.0.0.3", "pay/other")
	f.awaitLog(`"ClientNotListed"`, `"name"="other"`, `"destination"="`+f.bank)
}

func TestAnUnreachableDestinationIsCountedByItsRule(t *testing.T) {
	f := start(t)
	closed, err := net.Listen("tcp", f.freeAddress())
	f.must(err)
	f.serveInstead(closed)
	f.must(closed.Close())
	f.expect("127.0.0.2", "502 Unreachable")
	if count, err := testutil.GetCounterMetricValue(refusals.WithLabelValues("default", "Unreachable")); count == 0 {
		t.Errorf("it is not counted: %v", err)
	}
}

func TestANewerPodThatHasTakenOverAnIPIsRefused(t *testing.T) {
	f := start(t)
	f.setPod("newer", "web", "127.0.0.2", nil)
	f.expect("127.0.0.2", "selects pod pay/newer")
}

func TestAListedPodWithoutAnIPIsNamed(t *testing.T) {
	f := start(t)
	f.setPod("in-its-hook", "payouts", "", nil)
	f.expect("127.0.0.7", "503 ClientHasNoIP")
	f.awaitLog("pay/in-its-hook")
}

func TestAnOpenConnectionIsCutOnlyWhenItMayNotGoOn(t *testing.T) {
	f := start(t)
	c, check := f.tunnel()
	f.must(f.kube.CoreV1().Pods("pay").Delete(f.Context(), "known", *metav1.NewDeleteOptions(0)))
	text, err := os.ReadFile(f.Config)
	f.must(err)
	f.must(os.WriteFile(f.Config, append(text, "\nrules: {more: {from: [{namespace: x}], to: [{host: a.example, port: 1}]}}"...), 0o600))
	f.eventually(func() error {
		return map[bool]error{false: errors.New("it is not loaded")}[len(f.config.Load().Rules) == 2]
	})
	check()
	f.configure("web")
	f.awaitCut(c)

	f.setPod("next", "web", "127.0.0.2", nil)
	f.expect("127.0.0.2", served)
	c, _ = f.tunnel()
	f.setOwnPod(corev1.ConditionFalse)
	f.awaitCut(c)
	f.awaitLog("has lost its address")
}

func TestAClientThatHasGoneFreesItsSlotThoughTheServerNeverCloses(t *testing.T) {
	f := start(t)
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer mute.Close()
	f.serveInstead(mute)
	c := f.dial("127.0.0.2", f.plain, "")
	// The client's kernel then forgets the socket after a second, and not after a minute.
	raw, err := c.SyscallConn()
	f.must(err)
	f.must(raw.Control(func(fd uintptr) { f.must(syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_LINGER2, 1)) }))
	f.awaitLog(`"Allowed"`)
	f.must(c.Close())
	f.awaitLog(`"Connection closed"`)
}

func TestPlainHTTPIsJudgedRequestByRequest(t *testing.T) {
	f := start(t)
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "[%s %s %v]", r.Host, r.RequestURI, r.Header)
	}))
	defer partner.Close()
	port := netip.MustParseAddrPort(partner.Listener.Addr().String()).Port()
	f.must(os.WriteFile(f.Config, fmt.Appendf(nil, "from: [{namespace: pay}]\nto: [{cidr: 127.0.0.1/32, port: %[1]d}, {host: '*.bank.example', port: %[1]d}]", port), 0o600))
	f.eventually(func() error {
		return map[bool]error{false: errors.New("it is not loaded")}[len(f.config.Load().Listen) == 0]
	})

	requests := fmt.Sprintf("GET /a?x=1;y HTTP/1.1\r\nHost: a.bank.example:%[1]d\r\n\r\n"+
		"GET http://b.bank.example:%[1]d/b HTTP/1.1\r\nHost: b\r\nProxy-Connection: keep-alive\r\n\r\n"+
		"GET / HTTP/1.1\r\nHost: other.example:%[1]d\r\n\r\n", port)
	answer, _ := io.ReadAll(f.dial("127.0.0.2", f.ProxyAddress, requests))
	for _, want := range []string{fmt.Sprintf("[a.bank.example:%d /a?x=1;y map[]]", port), fmt.Sprintf("[b.bank.example:%d /b map[]]", port), "403 DestinationNotListed"} {
		if !strings.Contains(string(answer), want) {
			t.Errorf("%q is missing from %q", want, answer)
		}
	}
	f.awaitLog(`"Connection closed"`, "b.bank.example")
}

// serveInstead has the rules allow another server than the one that echoes.
func (f *fixture) serveInstead(server net.Listener) {
	f.bank = server.Addr().String()
	f.configure("payouts")
	f.eventually(func() error {
		return map[bool]error{false: errors.New("it is not loaded")}[slices.Contains(f.config.Load().Rules[0].Destinations(), f.bank)]
	})
}

func TestAServersLastWordsArriveBeforeItsReset(t *testing.T) {
	f := start(t)
	server, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer server.Close()
	go func() {
		for c, err := server.Accept(); err == nil; c, err = server.Accept() {
			_, _ = io.CopyN(io.Discard, c, 1000)
			_, _ = io.WriteString(c, "413")
			_ = c.Close()
		}
	}()
	f.serveInstead(server)
	for range 20 {
		f.eventually(func() error {
			answer, _ := io.ReadAll(f.dial("127.0.0.2", f.plain, strings.Repeat("x", 20<<20)))
			if strings.Contains(string(answer), "TooManyConnections") {
				return errors.New(string(answer))
			}
			if string(answer) != "413" {
				t.Errorf("got %q", answer)
			}
			return nil
		})
	}
}

func TestPlainHTTPServesAnEarlyAnswerAndAClientThatHasFinishedSending(t *testing.T) {
	f := start(t)
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_ = http.NewResponseController(w).Flush()
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, "got ", size)
	}))
	defer partner.Close()
	f.serveInstead(partner.Listener)
	request := "POST / HTTP/1.1\r\nHost: " + f.bank + "\r\nContent-Length: 1000000\r\n\r\n" + strings.Repeat("x", 1_000_000)
	if answer := f.ask("127.0.0.2", f.ProxyAddress, request); !strings.Contains(answer, "got 1000000") {
		t.Errorf("got %q", answer)
	}
}

func TestTLSIsJudgedByItsServerName(t *testing.T) {
	f := start(t)
	if got := f.ask("127.0.0.2", f.ProxyAddress, string(clientHello(t, "api.bank.example"))); got != accessDeniedAlert {
		t.Errorf("got %q", got)
	}
	f.awaitLog(`"DestinationNotListed"`, `"destination"="api.bank.example:443"`)
}

func TestOnePodLeavesSlotsForOthers(t *testing.T) {
	s, greedy := newSlots(80), netip.MustParseAddr("10.0.0.1")
	for s.acquire(greedy) {
	}
	for i := range byte(5) {
		if !s.acquire(netip.AddrFrom4([4]byte{10, 0, 1, i})) {
			t.Fatalf("pod %d gets no slot, beside one that has %d", i, s.bySource[greedy])
		}
	}
}

func TestAnIPThatIsDownCostsAQuarterOfASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, up, began := netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("192.0.2.2:443"), time.Now()
		_, err := dialFirst(t.Context(), []netip.AddrPort{down, up}, func(ctx context.Context, target netip.AddrPort) (*net.TCPConn, error) {
			if target == down {
				<-ctx.Done()
			}
			return &net.TCPConn{}, ctx.Err()
		})
		if err != nil || time.Since(began) != nextIPAfter {
			t.Errorf("it took %s: %v", time.Since(began), err)
		}
	})
}

func TestTheLogLosesLinesOnlyWhileNobodyReadsIt(t *testing.T) {
	const lines = 50_000
	line := []byte(strings.Repeat("x", 99) + "\n")
	reader, pipe := io.Pipe()
	log := NewLogWriter(pipe)
	write := func() (dropped float64) {
		before, _ := testutil.GetCounterMetricValue(droppedLogLines)
		for range lines {
			_, _ = log.Write(line)
		}
		after, _ := testutil.GetCounterMetricValue(droppedLogLines)
		return after - before
	}
	unread := write()
	if _, err := io.CopyN(io.Discard, reader, int64(lines-unread)*int64(len(line))); unread == 0 || err != nil {
		t.Errorf("%v lines were dropped: %v", unread, err)
	}
	go func() { _, _ = io.Copy(io.Discard, reader) }()
	log.Flush()
	if dropped := write(); dropped > 0 {
		t.Errorf("%v lines were dropped while the log was read", dropped)
	}
}
