package leaderelection

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/memhttp"
)

const leaseDuration, renewDeadline, retryPeriod = 15 * time.Second, 10 * time.Second, 2 * time.Second

// election is a set of replicas in virtual time. It fails the test if two of them ever work at once.
type election struct {
	t       *testing.T
	api     *memapi.Server
	workers atomic.Int32
}

type replica struct {
	*Elector
	stop            context.CancelFunc
	working, cutOff atomic.Bool
	exit            chan error
}

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	// The default handlers sleep, by a clock that all bubbles would share.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

func runElection(t *testing.T, test func(*election)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) })
		test(&election{t: t, api: memapi.New()})
	})
}

// start returns once the replica leads or stands by.
func (e *election) start(node string) *replica {
	r := &replica{exit: make(chan error, 1)}
	client := coordinationclient.NewForConfigOrDie(&rest.Config{Host: "http://127.0.0.1:1", Transport: memhttp.Transport(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.cutOff.Load() {
			panic(http.ErrAbortHandler)
		}
		e.api.ServeHTTP(w, request)
	}))})
	var err error
	r.Elector, err = New(client, Config{Namespace: "system", Name: "lease", LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, NodeName: node})
	e.check(err == nil, "the configuration is valid")
	var ctx context.Context
	ctx, r.stop = context.WithCancel(e.t.Context())
	go func() {
		r.exit <- r.Run(ctx, func(ctx context.Context) {
			if e.workers.Add(1) > 1 {
				e.t.Error("two replicas work at once")
			}
			r.working.Store(true)
			<-ctx.Done()
			// Workers take a while to stop.
			time.Sleep(time.Second)
			r.working.Store(false)
			e.workers.Add(-1)
		})
	}()
	e.pass(time.Second)
	return r
}

func (e *election) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (e *election) check(holds bool, what string) {
	e.t.Helper()
	if !holds {
		e.t.Fatal("not so: " + what)
	}
}

func TestStandbyTakesOverAsSoonAsTheLeaderHasStopped(t *testing.T) {
	runElection(t, func(e *election) {
		leader, standby := e.start("a"), e.start("b")
		e.check(leader.working.Load() && leader.Fresh() == nil && leader.Predecessor() == NoPredecessor, "the first leads")
		e.check(standby.Fresh() != nil && standby.Healthy() == nil, "the standby is healthy and may not write")
		leader.stop()
		e.check(<-leader.exit == nil, "the leader exits cleanly")
		e.pass(0)
		e.check(standby.working.Load() && standby.Predecessor() == Released, "the standby leads at once")
	})
}

func TestLeaderThatCannotRenewStopsBeforeAnotherStarts(t *testing.T) {
	runElection(t, func(e *election) {
		leader, standby := e.start("a"), e.start("b")
		leader.cutOff.Store(true)
		e.pass(renewDeadline + time.Millisecond)
		e.check(leader.Fresh() != nil && leader.Healthy() != nil && !standby.working.Load(), "the leader may not write, and the standby still waits")
		e.check(<-leader.exit != nil, "the leader exits with an error")
		e.pass(leaseDuration)
		e.check(standby.working.Load() && standby.Predecessor() == Vanished, "the standby leads")
	})
}

func TestWritesInDoubtLetTheLeaseRunOut(t *testing.T) {
	runElection(t, func(e *election) {
		leader, standby := e.start("a"), e.start("b")
		leader.LeaveWritesInDoubt(true)
		leader.stop()
		e.pass(renewDeadline)
		e.check(!standby.working.Load(), "the standby waits")
		e.pass(leaseDuration)
		e.check(standby.working.Load() && standby.Predecessor() == Vanished, "the standby leads, and knows of the doubt")
	})
}

func TestLeaderYieldsOnlyToAnotherNode(t *testing.T) {
	runElection(t, func(e *election) {
		leader := e.start("a")
		e.start("a")
		e.start("")
		leader.Yield(true)
		e.pass(time.Minute)
		e.check(leader.working.Load(), "the leader stays")

		elsewhere := e.start("b")
		e.check(<-leader.exit == nil, "the leader exits cleanly")
		e.pass(retryPeriod)
		e.check(elsewhere.working.Load() && elsewhere.YieldedFrom() == "a", "the replica on the other node leads")
	})
}

func TestAskingForAStandbyHandsNothingOver(t *testing.T) {
	runElection(t, func(e *election) {
		leader := e.start("a")
		leader.AskForStandby(true)
		e.pass(time.Minute)
		e.check(!leader.HasStandby(), "there is no standby")

		standby := e.start("b")
		e.pass(time.Minute)
		e.check(leader.HasStandby() && leader.working.Load(), "the leader knows of the standby, and stays")

		leader.AskForStandby(false)
		e.pass(retryPeriod)
		e.check(standby.YieldedFrom() == "", "the standby forgets its offer")
		standby.stop()
		leader.AskForStandby(true)
		e.pass(time.Minute)
		e.check(!leader.HasStandby(), "an earlier answer does not count")
	})
}
