package scenario

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const (
	healingTimeout = 2 * time.Second
	allowedLag     = 2 * time.Second
)

var (
	healingArgs = []string{"--controllers=cycle", "--cycle-boot-timeout=" + healingTimeout.String()}
	lagFlag     = "--resync-period=" + allowedLag.String()
	laggingArgs = append([]string{lagFlag}, healingArgs...)

	listings = map[string]string{"group": describeGroups, "instance": "ec2:DescribeInstances"}
)

// stepAge returns how long the first node of the request "r" has been at the step, or zero. A fault's hook may call it.
func stepAge(f *fixture, step v1.Step) time.Duration {
	request, err := f.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Get(f.TB.Context(), "r", metav1.GetOptions{})
	if err != nil || len(request.Status.Replacements) == 0 || request.Status.Replacements[0].Step != step {
		return 0
	}
	return time.Since(request.Status.Replacements[0].Since.Time)
}

// failing returns a group of two whose request will have to be undone. Mooring is not running yet.
func failing(t *testing.T) *fixture {
	f := harness.Rotating(t, 2, sandbox.Fleet{Boot: harness.NeverReady})
	f.Request("r", "sip")
	return f
}

func TestOneEmptyListingLeaksNoInstance(t *testing.T) {
	t.Parallel()
	for name, listing := range listings {
		t.Run(name, func(t *testing.T) {
			harness.Bubble(t, func(t *testing.T) {
				f := failing(t)
				allow := f.Cloud.Inject(simulator.Fault{Action: attachToGroup, Effect: simulator.Break})
				f.Start(healingArgs...)
				f.Until("the step is older than the timeout", func() bool { return stepAge(f, "Attaching") > healingTimeout })
				trap := f.TrapBefore(simulator.Fault{Action: listing, Effect: simulator.Empty})
				trap.Await()
				allow()
				trap.Open()
				f.AwaitRequest("r", v1.PhaseFailed, "gave up after")
				f.AwaitTidy(2, "sip-1", "sip-2")
			})
		})
	}
}

func TestHealingEndsIfAListingStaysEmpty(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"group": "group sip is gone", "instance": "the instance of node sip-1 has ended"} {
		t.Run(name, func(t *testing.T) {
			harness.Bubble(t, func(t *testing.T) {
				f := failing(t)
				f.Cloud.Inject(simulator.Fault{Action: attachToGroup, Effect: simulator.Break})
				f.Start(healingArgs...)
				f.Until("healing has begun", func() bool { return stepAge(f, "Attaching") > 0 })
				// Every other call fails, which says nothing either way.
				for range 1000 {
					f.Cloud.Inject(simulator.Fault{Action: listings[name], Effect: simulator.Refuse, Times: 1})
					f.Cloud.Inject(simulator.Fault{Action: listings[name], Effect: simulator.Empty, Times: 1})
				}
				f.AwaitRequest("r", v1.PhaseFailed, want)
			})
		})
	}
}

func TestTimeWithoutALeaderCostsHealingNothing(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := failing(t)
		trap := f.TrapBefore(simulator.Fault{Action: attachToGroup})
		replica := f.StartAlone(healingArgs...)
		trap.Await()
		f.Cloud.Inject(simulator.Fault{Action: describeGroups, Before: func() {
			if stepAge(f, "Emptying") > 0 {
				replica.Kill()
			}
		}})
		trap.Open()
		f.Until("the step is older than the timeout", func() bool { return stepAge(f, "Emptying") > healingTimeout })
		f.StartAlone(healingArgs...)
		f.AwaitRequest("r", v1.PhaseFailed, "gave up after")
		f.AwaitTidy(2, "sip-1", "sip-2")
	})
}

// lagAt makes the step's reads of the group show the present moment, for as long as Mooring allows for that.
func lagAt(f *fixture, step v1.Step) {
	moment := time.Now()
	f.Cloud.Inject(simulator.Fault{
		Action: describeGroups,
		Before: func() {
			if stepAge(f, step) > 0 && time.Since(moment) < allowedLag {
				f.Cloud.FreezeReadsAt(moment)
			}
		},
		After: func() { f.Cloud.FreezeReadsAt(time.Time{}) },
	})
}

func TestAReadFromBeforeTheDetachmentLeaksNoInstance(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.Rotating(t, 1, sandbox.Fleet{})
		trap := f.TrapBefore(simulator.Fault{Action: detachFromGroup})
		f.Start(laggingArgs...)
		f.Request("r", "sip")
		trap.Await()
		f.DeleteRequest("r")
		lagAt(f, "Attaching")
		trap.Open()
		f.Until("the request is gone", func() bool { return len(f.Requests()) == 0 })
		f.AwaitTidy(1, "sip-1")
	})
}

// With its maximum lowered, the group would end its oldest member: the holder.
func TestAReadFromBeforeTheAttachmentEndsNoHolder(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f, ip := draining(t, lagFlag)
		trap := f.TrapBefore(simulator.Fault{Action: attachToGroup})
		f.DeleteRequest("r")
		trap.Await()
		lagAt(f, "Restoring")
		trap.Open()
		f.Until("the request is gone", func() bool { return len(f.Requests()) == 0 })
		f.AwaitTidy(2, "sip-1", "sip-2")
		f.AwaitHolders(holding{"sip-2": ip})
	})
}

func TestAReadFromBeforeTheShrinkLeavesNoMaximumRaised(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.Rotating(t, 2, sandbox.Fleet{Boot: harness.NeverReady})
		trap := f.TrapBefore(simulator.Fault{Action: shrinkGroup})
		f.Start(laggingArgs...)
		f.Request("r", "sip", "cycleSettings: {method: Drain, concurrency: 2}")
		trap.Await()
		lagAt(f, "Attaching")
		trap.Open()
		f.AwaitRequest("r", v1.PhaseFailed, "gave up after")
		f.AwaitTidy(2, "sip-1", "sip-2")
	})
}

// With its capacity lowered, the group would end an old node in place of the newcomer.
func TestAReadFromBeforeALateLaunchEndsNoOldNode(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := failing(t)
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.LaunchFails = true })
		trap := f.TrapAfter(simulator.Fault{Action: attachToGroup})
		f.Start(laggingArgs...)
		trap.Await()
		lagAt(f, "Shrinking")
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.LaunchFails = false })
		trap.Open()
		f.AwaitRequest("r", v1.PhaseFailed, "gave up after")
		f.AwaitTidy(2, "sip-1", "sip-2")
	})
}

// An autoscaler would take the room, and a read that lags would hide that.
func TestTheMaximumIsLoweredRightAfterTheShrink(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := failing(t)
		trap := f.TrapAfter(simulator.Fault{Action: shrinkGroup})
		f.Start(healingArgs...)
		trap.Await()
		read := f.TrapBefore(simulator.Fault{Action: describeGroups})
		trap.Open()
		if read.Await(); f.Cloud.Groups()[0].Max != 2 {
			t.Errorf("at the next read the group is %+v", f.Cloud.Groups()[0])
		}
	})
}

func TestAMaximumThatSomeoneElseSetStays(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := failing(t)
		trap := f.TrapAfter(simulator.Fault{Action: shrinkGroup})
		replica := f.StartAlone(healingArgs...)
		trap.Await()
		replica.Kill()
		trap.Open()
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Max = 10 })
		f.StartAlone(healingArgs...)
		if f.AwaitRequest("r", v1.PhaseFailed, "stays raised from 2"); f.Cloud.Groups()[0].Max != 10 {
			t.Errorf("the group is left as %+v", f.Cloud.Groups()[0])
		}
	})
}

func TestAReplacementThatRegistersLateIsNotEndedInUse(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := failing(t)
		trap := f.TrapBefore(simulator.Fault{Action: shrinkGroup, Effect: simulator.LoseRequest})
		replica := f.StartAlone(healingArgs...)
		trap.Await()
		replica.Kill()
		trap.Open()
		// Uncordoned, it is like a Node that registered while there was no leader.
		f.Until("the replacement has a Node", func() bool { return len(f.Nodes()) == 3 })
		f.Edit("sip-3", func(node *corev1.Node) { node.Spec.Unschedulable = false })
		f.Ready("sip-3", true)
		f.Pod("call", "sip-3")
		f.StartAlone(healingArgs...)
		f.AwaitRequest("r", v1.PhaseFailed, "is healthy and runs pods")
		f.AwaitTidy(3, "sip-1", "sip-2", "sip-3")
	})
}
