package cycle_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/simulator"
)

func TestReplacementThatNeverGetsReadyIsRolledBack(t *testing.T) {
	run(t, 2, neverReadyAfter(2), func(_ *testing.T, f fixture) {
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhaseFailed, "sip-1: gave up after 20m0s: its replacement sip-3 is not Ready")
		f.wantSteps("Detaching Launching Booting Returning Locating Attaching Emptying Shrinking Restoring")
		f.wantMessages("; undoing it: sip-1: making sure whether it has left its group", "sip-1: attaching", "sip-1: putting it back into its group",
			"sip-1: cordoning its replacement", "sip-1: shrinking", "sip-1: waiting for its group to show the changes")
		f.wantClean("sip-1", "sip-2")
		f.wantCalls(detachFromGroup, 1)
		f.AwaitHolders(time.Second, f.before)
	})
}

func TestReplacementThatIsNeverLaunchedIsRolledBack(t *testing.T) {
	run(t, 1, nil, func(_ *testing.T, f fixture) {
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.LaunchFails = true })
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhaseScalingUp, "sip-1: group sip has launched no replacement; see its activity history")
		f.deleteRequest()
		f.wantClean("sip-1")
		f.wantCalls(shrinkGroup, 0)
	})
}

func TestRollbackSurvivesALostReplyOrAKilledLeader(t *testing.T) {
	for _, action := range []string{attachToGroup, shrinkGroup} {
		for _, fault := range []string{"lost reply", "killed leader"} {
			t.Run(action+"/"+fault, func(t *testing.T) {
				run(t, 1, neverReadyAfter(1), func(_ *testing.T, f fixture) {
					f.injectOnce(action, fault)
					f.CreateRequest("r", "sip")
					f.awaitRequest("r", v1.PhaseScalingUp, "sip-2 is not Ready")
					f.deleteRequest()
					f.wantClean("sip-1")
					f.wantCalls(action, 1)
					f.AwaitHolders(time.Second, f.before)
				})
			})
		}
	}
}

func TestDeletedRequestKeepsAHealthyHolder(t *testing.T) {
	run(t, 1, nil, func(t *testing.T, f fixture) {
		ip := f.blockAfterTheMove()
		f.deleteRequest()
		f.AwaitHolders(time.Second, holding{"sip-2": ip})
		f.wantMessages("the request was deleted", "holds "+ip.String()+", so group sip keeps it and is one larger; the maximum size of group sip stays raised from 1")
		f.wantClean("sip-1", "sip-2")
		if events := strings.Join(f.Events("r"), "\n"); !strings.Contains(events, "Warning Healing: the request was deleted") {
			t.Errorf("the Events are:\n%s", events)
		}
	})
}

func TestAddressMovesBackFromAFailedReplacement(t *testing.T) {
	run(t, 1, nil, func(_ *testing.T, f fixture) {
		ip := f.blockAfterTheMove()
		f.SetReady("sip-2", false)
		f.awaitRequest("r", v1.PhaseFailed, "sip-1: gave up after 1m0s: its replacement sip-2 is not Ready")
		f.AwaitHolders(time.Second, holding{"sip-1": ip})
		f.wantClean("sip-1")
	})
}

func TestRefusedMoveFailsTheRequest(t *testing.T) {
	outsideThePool := func(node *corev1.Node, number int) {
		if number > 1 {
			delete(node.Labels, "role")
		}
	}
	run(t, 1, outsideThePool, func(_ *testing.T, f fixture) {
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhaseWaitingTermination, "sip-1: asking again for the move of")
		f.awaitRequest("r", v1.PhaseFailed, "sip-1: the address did not move: "+f.before["sip-1"].String())
		f.AwaitHolders(time.Second, f.before)
		f.wantClean("sip-1")
	})
}

func TestDrainStopsAtTheCyclingTimeout(t *testing.T) {
	run(t, 1, nil, func(t *testing.T, f fixture) {
		f.addPod("call", "sip-1", doNotDisrupt)
		f.CreateRequest("r", "sip", methodWait, func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.CyclingTimeout = "1m" })
		f.awaitRequest("r", v1.PhaseFailed, "sip-1: gave up after 1m0s: waiting for pod default/call to end")
		f.wantClean("sip-1")
		if f.podCount() != 1 {
			t.Error("the pod was evicted")
		}
	})
}

func TestOneEmptyListingDuringRollbackLeaksNoInstance(t *testing.T) {
	run(t, 1, neverReadyAfter(1), func(_ *testing.T, f fixture) {
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhaseScalingUp, "sip-2 is not Ready")
		f.Cloud.Inject(simulator.Fault{Action: attachToGroup, Times: 1, Effect: simulator.Refuse, After: func() {
			f.Cloud.Inject(simulator.Fault{Action: describeGroups, Times: 1, Effect: simulator.Empty})
		}})
		f.deleteRequest()
		f.wantMessages("sip-1: the Auto Scaling group is not listed: sip")
		f.wantClean("sip-1")
	})
}
