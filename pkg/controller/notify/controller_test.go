package notify_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestMain(m *testing.M) { virtual.Main(m) }

// receiver takes posts, unless it has a fault.
type receiver struct {
	fault atomic.Pointer[http.HandlerFunc]
	tries atomic.Int32
	mu    sync.Mutex
	posts []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.tries.Add(1)
	if fault := r.fault.Load(); fault != nil && request.URL.Path == "/s3cret" {
		(*fault)(w, request)
		return
	}
	body, _ := io.ReadAll(request.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.posts = append(r.posts, string(body))
}

// await waits for a post with the text, and returns how many there have been.
func (r *receiver) await(c *virtual.Cluster, text string) (posts int) {
	c.T.Helper()
	c.Eventually(6*time.Minute, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if posts = len(r.posts); !strings.Contains(strings.Join(r.posts, ""), text) {
			return fmt.Errorf("%q is not in %q", text, r.posts)
		}
		return nil
	})
	return posts
}

func start(c *virtual.Cluster, r *receiver, args ...string) *virtual.Replica {
	return c.StartAs(virtual.ReplicaSpec{Receiver: r, Args: append(args, "--controllers=address,notify", "--notify-url=\uFEFFhttp://127.0.0.1:1/s3cret\r\n")})
}

func TestChangesAreToldAndBurstsMerged(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		ips, r := c.Reserve(3), &receiver{}
		c.CreatePool(v1alpha1.AddressPoolSpec{ReleaseHold: &metav1.Duration{Duration: time.Hour}})
		c.JoinPool("a", "b", "c", "d")
		first := start(c, r, "--notify-format=JSON", "--cluster-name=prod")
		r.await(c, `{"cluster":"prod","notices":[{"kind":"HolderChanged"`)
		if posts := r.await(c, "203.0.113.3 of pool sip is on node c (Assigned)"); posts != 1 {
			t.Errorf("three assignments took %d posts", posts)
		}

		c.Must(first.Stop())
		start(c, r)
		c.Must(c.AskMove(ips[0], "d"))
		if posts := r.await(c, `has moved from node a to node d (Moved).","mrkdwn":false`); posts != 2 || strings.Count(r.posts[1], "Address") != 1 {
			t.Errorf("got %q", r.posts)
		}
		c.Cloud.Unbind(ips[1])
		r.await(c, "is lost: something other than Mooring took it off node b")
		r.await(c, "is on node b (PutBack)")
		lift := c.Cloud.Inject(simulator.Fault{Action: "ec2:AssociateAddress", Effect: simulator.Refuse})
		c.Must(c.AskMove(ips[2], "a"))
		r.await(c, "203.0.113.3 of pool sip is lost: it is on no node, because it could not be attached to node c")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AddressLost", "203.0.113.3")
		lift()
		c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.NodeSelector.MatchLabels["role"] = "spi" })
		r.await(c, "Pool sip holds a release")
	})
}

func TestABadReceiverDelaysNoAddress(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"hangs":    func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"fails":    func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), http.StatusBadGateway) },
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"redirects": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
				ip, r := c.Reserve(1)[0], &receiver{}
				r.fault.Store(&fault)
				c.CreatePool(v1alpha1.AddressPoolSpec{})
				c.JoinPool("a", "b")
				replica := start(c, r)
				c.AwaitHolders(2*time.Second, virtual.Holding{"a": ip})
				time.Sleep(7 * time.Second)
				c.Must(c.AskMove(ip, "b"))
				c.AwaitHolders(time.Second, virtual.Holding{"b": ip})
				time.Sleep(10 * time.Minute)
				log := fmt.Sprint(replica.Log())
				if r.await(c, "") > 0 || r.tries.Load() > 10 || strings.Contains(log, "s3cret") || !strings.Contains(log, "--notify-url") {
					t.Errorf("%d tries, the posts %q, and the log %s", r.tries.Load(), r.posts, log)
				}
				if r.fault.Store(nil); name != "redirects" {
					r.await(c, "is on node a")
				}
			})
		})
	}
}

func TestRetryAfterIsRespected(t *testing.T) {
	for _, header := range []func() string{
		func() string { return "120" },
		func() string { return time.Now().Add(2 * time.Minute).UTC().Format(http.TimeFormat) },
	} {
		virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
			r := &receiver{}
			r.fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", header())
				w.WriteHeader(http.StatusTooManyRequests)
			})))
			c.Reserve(1)
			c.CreatePool(v1alpha1.AddressPoolSpec{})
			c.JoinPool("a")
			start(c, r)
			c.Until(time.Minute, "a post is tried", func() bool { return r.tries.Load() == 1 })
			r.fault.Store(nil)
			if time.Sleep(115 * time.Second); r.tries.Load() != 1 {
				t.Errorf("%d posts were tried within two minutes", r.tries.Load())
			}
			r.await(c, "is on node a")
		})
	}
}

func TestALeaderThatStopsSendsItsNoticesFirst(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		ip, r := c.Reserve(1)[0], &receiver{}
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a")
		leader := start(c, r)
		c.AwaitHolders(time.Minute, virtual.Holding{"a": ip})
		if r.tries.Load() > 0 {
			t.Fatal("the notice did not wait")
		}
		c.Must(leader.Stop())
		r.await(c, "is on node a")
	})
}
