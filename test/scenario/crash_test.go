package scenario

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// crashAfterEachStep plays a scene again and again. Each time Mooring is killed
// one write later, to the API server or the cloud, after the write has been
// applied and before it is answered. The next process must reach the same end.
func crashAfterEachStep(t *testing.T, f *fixture, minSteps int, scene func(round int) (act func(), done func() error)) {
	var countdown atomic.Int32
	var victim atomic.Pointer[harness.Replica]
	step := func() {
		if countdown.Add(-1) == 0 {
			victim.Load().Kill()
		}
	}
	f.ThroughProxy().AfterWrite(step)
	for _, action := range []string{
		f.Actions().Attach, f.Actions().Detach, "ec2:TerminateInstances",
		detachFromGroup, attachToGroup, "autoscaling:UpdateAutoScalingGroup", shrinkGroup,
	} {
		f.Cloud.Inject(simulator.Fault{Action: action, After: step})
	}
	victim.Store(f.StartAlone())

	for round := 1; ; round++ {
		act, done := scene(round)
		countdown.Store(int32(round))
		act()
		f.Until("the scene ends or Mooring is killed", func() bool { return countdown.Load() <= 0 || done() == nil })
		if countdown.Swap(-1) > 0 {
			if t.Logf("killed after each of %d steps", round-1); round <= minSteps {
				t.Errorf("want at least %d steps", minSteps)
			}
			return
		}
		f.AwaitExit(victim.Load())
		victim.Store(f.StartAlone())
		f.Eventually(done)
	}
}

func TestCrashAfterEachStepOfAttach(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool()
		crashAfterEachStep(t, f, 4, func(round int) (func(), func() error) {
			if round > 1 {
				f.End(fmt.Sprint("n", round-1))
			}
			f.AwaitPhase(ip, v1alpha1.PhaseFree)
			f.AwaitHolders(holding{})
			name := fmt.Sprint("n", round)
			return func() { f.Join(name) }, f.Settled(holding{name: ip})
		})
	})
}

func TestCrashAfterEachStepOfRelease(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool("releaseHold: 0s")
		crashAfterEachStep(t, f, 4, func(round int) (func(), func() error) {
			name := fmt.Sprint("n", round)
			f.Join(name)
			f.AwaitHolders(holding{name: ip})
			return func() { f.Label(name, "role", "") }, f.Settled(holding{}, name)
		})
	})
}

func TestCrashAfterEachStepOfMove(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool()
		f.Join("a", "b")
		to, from := "a", "b"
		crashAfterEachStep(t, f, 8, func(int) (func(), func() error) {
			f.AwaitHolders(holding{to: ip})
			from, to = to, from
			return func() { f.Must(f.AskMove(ip, to)) }, f.Settled(holding{to: ip}, from)
		})
	})
}

// rotateWithCrashes replaces the one node of a group again and again, with a kill one step later each time.
func rotateWithCrashes(t *testing.T, minSteps int, phase v1.Phase, fleet sandbox.Fleet, args ...string) {
	f := harness.Rotating(t, 1, fleet)
	f.Env = append(f.Env, args...)
	crashAfterEachStep(t, f, minSteps, func(round int) (func(), func() error) {
		f.AwaitHolderCount(1)
		name, old := fmt.Sprint("r", round), f.Nodes()[0].Name
		f.Pod(name, old)
		return func() { f.Request(name, "sip") }, func() error {
			if err := f.RequestIs(name, phase, ""); err != nil {
				return err
			}
			if ended := f.InstanceOf(old).State == simulator.Terminated; ended != (phase == v1.PhaseSuccessful) {
				return fmt.Errorf("the rotation %w: the old instance has ended: %t", sandbox.ErrHopeless, ended)
			}
			return f.Tidy(1)
		}
	})
	terminated := map[string]bool{}
	for _, call := range f.Cloud.Calls() {
		if strings.Contains(call.Action, "Terminate") {
			if terminated[call.Instance] {
				t.Errorf("%s was terminated twice", call.Instance)
			}
			terminated[call.Instance] = true
		}
	}
}

func TestCrashAfterEachStepOfARotation(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		rotateWithCrashes(t, 25, v1.PhaseSuccessful, sandbox.Fleet{})
	})
}

func TestCrashAfterEachStepOfHealing(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		rotateWithCrashes(t, 20, v1.PhaseFailed, sandbox.Fleet{Boot: func(node *corev1.Node, number int) { harness.NeverReady(node, number+1) }},
			"MOORING_CYCLE_BOOT_TIMEOUT=1s")
	})
}
