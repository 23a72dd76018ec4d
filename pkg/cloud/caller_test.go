package cloud

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestUrgentCallGetsTheNextToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller := NewCaller(Limit{}, func() error { return nil })
		action := Action{Name: "attach", Limit: Limit{QPS: 5, Burst: 50}}
		call := func(ctx context.Context) {
			if err := caller.Do(ctx, action, nil, func(context.Context) error { return nil }); err != nil {
				t.Error(err)
			}
		}
		start := time.Now()
		var routine sync.WaitGroup
		for range 100 {
			routine.Go(func() { call(t.Context()) })
		}
		synctest.Wait()
		call(Urgently(t.Context()))
		if waited := time.Since(start); waited.Round(time.Millisecond) != 200*time.Millisecond {
			t.Errorf("the urgent call waited %s", waited)
		}
		routine.Wait()
		if took := time.Since(start); took.Round(time.Millisecond) != 10200*time.Millisecond {
			t.Errorf("101 calls took %s", took)
		}
	})
}

func TestFenceStopsChangesAndNotReads(t *testing.T) {
	stale := errors.New("stale lease")
	caller := NewCaller(Limit{QPS: 1, Burst: 1}, func() error { return stale })
	for _, mutates := range []bool{true, false} {
		sent := false
		err := caller.Do(t.Context(), Action{Name: fmt.Sprint(mutates), Mutates: mutates}, nil, func(context.Context) error { sent = true; return nil })
		if sent == mutates || errors.Is(err, stale) != mutates || OutcomeUnknown(err) {
			t.Errorf("mutates: %t, sent: %t, error: %v", mutates, sent, err)
		}
	}
}
