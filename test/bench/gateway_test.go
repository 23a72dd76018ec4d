package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// proxy is a way to the server. target is empty for plain TCP.
type proxy struct{ address, target string }

func (p proxy) dial() (net.Conn, error) {
	c, err := net.Dial("tcp", p.address)
	if err != nil || p.target == "" {
		return c, err
	}
	_, _ = fmt.Fprintf(c, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", p.target)
	response, err := http.ReadResponse(bufio.NewReaderSize(c, 128), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // The body is the tunnel.
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy says %s", response.Status)
	}
	return c, err
}

// The server answers ping with one byte, and bulk with as many as it can.
const ping, bulk = "p", "b"

func (p proxy) open(request string) (net.Conn, error) {
	c, err := p.dial()
	if err == nil {
		_, _ = io.WriteString(c, request)
		_, err = c.Read(make([]byte, 1))
	}
	return c, err
}

func startServer(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	block := make([]byte, 256<<10)
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go func() {
				defer c.Close()
				for request := make([]byte, 1); ; {
					_, err := c.Read(request)
					for err == nil && string(request) == bulk {
						_, err = c.Write(block)
					}
					if err != nil {
						return
					}
					_, _ = c.Write(request)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

// perSecond has some workers repeat a step for a second, and adds up what it returns.
func perSecond(b *testing.B, workers int, step func(until time.Time) (int64, error)) float64 {
	var total atomic.Int64
	var running sync.WaitGroup
	began := time.Now()
	for range workers {
		running.Go(func() {
			for until := began.Add(time.Second); time.Now().Before(until); {
				count, err := step(until)
				if total.Add(count); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	return float64(total.Load()) / time.Since(began).Seconds()
}

func (p proxy) connectionsPerSecond(b *testing.B) float64 {
	return perSecond(b, 16, func(time.Time) (int64, error) {
		c, err := p.open(ping)
		if err != nil {
			return 0, err
		}
		return 1, c.Close()
	})
}

func (p proxy) mebibytesPerSecond(b *testing.B) float64 {
	return perSecond(b, 4, func(until time.Time) (total int64, _ error) {
		c, err := p.open(bulk)
		if err != nil {
			return 0, err
		}
		defer c.Close()
		for buffer, size := make([]byte, 256<<10), 0; err == nil && time.Now().Before(until); total += int64(size) {
			size, err = c.Read(buffer)
		}
		return total, err
	}) / (1 << 20)
}

func freeAddress(b *testing.B) string {
	address, err := sandbox.FreeAddress()
	harness.Must(b, err)
	return address
}

// startProxy gives a program its configuration in a file, and waits until it passes a connection on.
func startProxy(b *testing.B, p proxy, config string, env []string, program string, args ...string) *sandbox.Process {
	dir := b.TempDir()
	harness.Must(b, os.WriteFile(dir+"/config", []byte(config), 0o600))
	process, err := sandbox.StartProcess(program, append(args, dir+"/config"), env, dir+"/log")
	harness.Must(b, err)
	b.Cleanup(process.Kill)
	if err := sandbox.Await(b.Context(), 20*time.Second, func() error {
		c, err := p.open(ping)
		if err == nil {
			err = c.Close()
		}
		return err
	}); err != nil {
		b.Fatalf("%v: %s", err, process.Log())
	}
	return process
}

func startGateway(b *testing.B, server string) (process *sandbox.Process, connect, plain proxy) {
	f := newFixture(b, simulator.AWS)
	pods := f.Kube.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(b.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "both"}, Spec: corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "a", Image: "a"}}},
	}, metav1.CreateOptions{})
	f.Must(err)
	pod.Status.PodIP, pod.Status.Conditions = "127.0.0.1", []corev1.PodCondition{{Type: v1alpha1.PodAddressCondition, Status: corev1.ConditionTrue, Message: "203.0.113.1"}}
	_, err = pods.UpdateStatus(b.Context(), pod, metav1.UpdateOptions{})
	f.Must(err)
	connect, plain = proxy{freeAddress(b), server}, proxy{address: freeAddress(b)}
	config := fmt.Sprintf("from: [{namespace: default}]\nto: [{cidr: 127.0.0.1/32, port: %[1]d}, {host: 127.0.0.1, port: %[1]d, listen: %d}]",
		netip.MustParseAddrPort(server).Port(), netip.MustParseAddrPort(plain.address).Port())
	return startProxy(b, connect, config, nil, harness.Program("mooring"),
		"gateway", "--pod=both", "--kubeconfig="+f.Kubeconfig, "--proxy-address="+connect.address, "--health-probe-address="+freeAddress(b), "--config"), connect, plain
}

// BenchmarkGateway compares with Debian's Squid and HAProxy, in turns. Each writes a log line for each connection.
func BenchmarkGateway(b *testing.B) {
	if output, err := exec.Command("../../hack/build-testbed.sh", "--packages-only").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	usr, err := filepath.Abs("../../bin/testbed/usr")
	harness.Must(b, err)
	libraries, err := filepath.Glob(usr + "/lib/*-linux-gnu")
	harness.Must(b, err)
	server, env := startServer(b), []string{"LD_LIBRARY_PATH=" + libraries[0]}
	_, connect, plain := startGateway(b, server)
	squid, haproxy := proxy{freeAddress(b), server}, proxy{address: freeAddress(b)}
	// Started as root, Squid becomes another user, who may not be able to read its files.
	open, err := os.MkdirTemp("", "squid")
	harness.Must(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(open) })
	harness.Must(b, os.Chmod(open, 0o777))
	harness.Must(b, os.CopyFS(open+"/errors", os.DirFS(usr+"/share/squid-langpack/templates")))
	startProxy(b, squid, fmt.Sprintf(squidConfig, squid.address, open), env, usr+"/sbin/squid", "-N", "-f")
	startProxy(b, haproxy, fmt.Sprintf(haproxyConfig, haproxy.address, server), env, usr+"/sbin/haproxy", "-db", "-f")

	for unit, measure := range map[string]func(proxy, *testing.B) float64{"connections": proxy.connectionsPerSecond, "MiB": proxy.mebibytesPerSecond} {
		for peer, pair := range map[string][2]proxy{"squid": {connect, squid}, "haproxy": {plain, haproxy}} {
			var own, ratios []float64
			for round := range 5 {
				own = append(own, measure(pair[0], b))
				ratios = append(ratios, own[round]/measure(pair[1], b))
			}
			b.ReportMetric(median(own), unit+"/s-beside-"+peer)
			b.ReportMetric(median(ratios), unit+"-x-"+peer)
		}
	}
}

const squidConfig = `http_port %s
http_access allow all
cache deny all
cache_mem 0
pid_filename none
pinger_enable off
netdb_filename none
mime_table /dev/null
dns_nameservers 127.0.0.1
visible_hostname localhost
unlinkd_program /bin/true
logfile_daemon /bin/true
icon_directory %[2]s
error_directory %[2]s/errors
cache_log %[2]s/cache.log
access_log stdio:%[2]s/access.log
`

const haproxyConfig = `global
  maxconn 1000
  log stdout format raw daemon
listen plain
  mode tcp
  log global
  option tcplog
  timeout connect 10s
  timeout client 1m
  timeout server 1m
  bind %s
  server only %s
`

// BenchmarkGatewayIdleConnections opens 10,000, or as many as the limit on open files allows: each takes two.
func BenchmarkGatewayIdleConnections(b *testing.B) {
	var files syscall.Rlimit
	harness.Must(b, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	process, connect, _ := startGateway(b, startServer(b))
	most, opened := min(10_000, int(files.Max/2)-100), 0
	for _, count := range []int{most / 10, most} {
		for ; opened < count; opened++ {
			c, err := connect.open(ping)
			harness.Must(b, err)
			defer c.Close()
		}
		b.ReportMetric(usageOf(b, process).peakMiB, fmt.Sprint("MiB-for-", count))
	}
}
