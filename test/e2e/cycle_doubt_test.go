package e2e

import (
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
)

// The tests here are of what healing may conclude from a listing that is empty or behind, and from time gone by.

const (
	healingTimeout = 2 * time.Second
	allowedLag     = 2 * time.Second
)

var listings = map[string]string{"group": describeGroups, "instance": "ec2:DescribeInstances"}

// stepAge returns how long the first node of the request "r" has been at the step, or zero. A fault's hook may call it.
func stepAge(f *fixture, step v1.Step) time.Duration {
	request, err := f.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Get(f.TB.Context(), "r", metav1.GetOptions{})
	if err != nil || len(request.Status.Replacements) == 0 || request.Status.Replacements[0].Step != step {
		return 0
	}
	return time.Since(request.Status.Replacements[0].Since.Time)
}

// failing returns a group of two whose request will have to be undone, and the flags for that. Mooring is not running yet.
func failing(t *testing.T) (f *fixture, args []string) {
	f = rotating(t, 2, sandbox.Fleet{Boot: neverReady})
	f.Request("r", "sip")
	return f, []string{"--controllers=cycle", "--cycle-boot-timeout=" + healingTimeout.String()}
}

func TestOneEmptyListingLeaksNoInstance(t *testing.T) {
	t.Parallel()
	for name, listing := range listings {
		t.Run(name, func(t *testing.T) {
			f, args := failing(t)
			allow := f.Cloud.Inject(simulator.Fault{Action: "autoscaling:AttachInstances", Effect: simulator.Refuse})
			f.Start(args...)
			f.Until("the step is older than the timeout", func() bool { return stepAge(f, "Attaching") > healingTimeout })
			trap := f.TrapBefore(simulator.Fault{Action: listing, Effect: simulator.Empty})
			trap.Await()
			allow()
			trap.Open()
			f.AwaitRequest("r", v1.PhaseFailed, "sip-3 is not Ready")
			awaitTidy(f, 2, "sip-1", "sip-2")
		})
	}
}

func TestHealingEndsIfAListingStaysEmpty(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"group": "group sip is gone", "instance": "the instance of node sip-1 has ended"} {
		t.Run(name, func(t *testing.T) {
			f, args := failing(t)
			f.Cloud.Inject(simulator.Fault{Action: "autoscaling:AttachInstances", Effect: simulator.Refuse})
			f.Start(args...)
			f.AwaitRequest("r", v1.PhaseScalingUp, "sip-3 is not Ready")
			f.Cloud.Inject(simulator.Fault{Action: listings[name], Effect: simulator.Empty})
			f.AwaitRequest("r", v1.PhaseFailed, want)
		})
	}
}

func TestTimeWithoutALeaderCostsHealingNothing(t *testing.T) {
	f, args := failing(t)
	trap := f.TrapBefore(simulator.Fault{Action: "autoscaling:AttachInstances"})
	replica := f.StartAlone(args...)
	trap.Await()
	kill := sync.OnceFunc(replica.Kill)
	f.Cloud.Inject(simulator.Fault{Action: describeGroups, Before: func() {
		if stepAge(f, "Emptying") > 0 {
			kill()
		}
	}})
	trap.Open()
	f.Until("the step is older than the timeout", func() bool { return stepAge(f, "Emptying") > healingTimeout })
	f.StartAlone(args...)
	f.AwaitRequest("r", v1.PhaseFailed, "sip-3 is not Ready")
	awaitTidy(f, 2, "sip-1", "sip-2")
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
	f := rotating(t, 1, sandbox.Fleet{})
	trap := f.TrapBefore(simulator.Fault{Action: "autoscaling:DetachInstances"})
	f.Start("--controllers=cycle", "--cycle-boot-timeout="+healingTimeout.String(), "--resync-period="+allowedLag.String())
	f.Request("r", "sip")
	trap.Await()
	f.DeleteRequest("r")
	lagAt(f, "Attaching")
	trap.Open()
	f.Until("the request is gone", func() bool { return len(f.Requests()) == 0 })
	awaitTidy(f, 1, "sip-1")
}

// With its maximum lowered, the group would end its oldest member: the holder.
func TestAReadFromBeforeTheAttachmentEndsNoHolder(t *testing.T) {
	f, ip := draining(t, "--resync-period="+allowedLag.String())
	trap := f.TrapBefore(simulator.Fault{Action: "autoscaling:AttachInstances"})
	f.DeleteRequest("r")
	trap.Await()
	lagAt(f, "Restoring")
	trap.Open()
	f.Until("the request is gone", func() bool { return len(f.Requests()) == 0 })
	awaitTidy(f, 2, "sip-1", "sip-2")
	f.AwaitHolders(holding{"sip-2": ip})
}

func TestAReadFromBeforeTheShrinkLeavesNoMaximumRaised(t *testing.T) {
	f := rotating(t, 2, sandbox.Fleet{Boot: neverReady})
	trap := f.TrapBefore(simulator.Fault{Action: "autoscaling:TerminateInstanceInAutoScalingGroup"})
	f.Start("--controllers=cycle", "--cycle-boot-timeout="+healingTimeout.String(), "--resync-period="+allowedLag.String())
	f.Request("r", "sip", "cycleSettings: {method: Drain, concurrency: 2}")
	trap.Await()
	lagAt(f, "Attaching")
	trap.Open()
	f.AwaitRequest("r", v1.PhaseFailed, "is not Ready")
	awaitTidy(f, 2, "sip-1", "sip-2")
}
