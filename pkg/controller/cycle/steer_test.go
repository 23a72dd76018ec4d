package cycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func (f fixture) editRequest(edit func(*v1.CycleNodeRequestSpec)) {
	f.T.Helper()
	f.Must(virtual.Edit(f.T.Context(), f.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem), "r", func(r *v1.CycleNodeRequest) { edit(&r.Spec) }))
}

func (f fixture) pausePool(paused bool) {
	f.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Paused = paused })
}

func (f fixture) suspendLaunch(suspended bool) {
	f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.LaunchSuspended = suspended })
}

func TestARunningRequestCanBeHeld(t *testing.T) {
	for message, hold := range map[string]func(f fixture, held bool){
		"paused": func(f fixture, held bool) { f.editRequest(func(spec *v1.CycleNodeRequestSpec) { spec.Paused = held }) },
		"the concurrency was changed to 0": func(f fixture, held bool) {
			f.editRequest(func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.Concurrency = map[bool]int64{false: 1}[held] })
		},
		"the Launch process of group sip is suspended": fixture.suspendLaunch,
	} {
		t.Run(message, func(t *testing.T) {
			run(t, 3, nil, func(_ *testing.T, f fixture) {
				f.CreateRequest("r", "sip")
				f.awaitRequest("r", v1.PhaseScalingUp, "has not registered")
				hold(f, true)
				f.awaitRequest("r", v1.PhaseInitialised, message)
				time.Sleep(5 * time.Minute)
				f.wantCalls(detachFromGroup, 1)
				f.wantCalls(terminate, 1)

				hold(f, false)
				f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 3")
				f.wantClean("sip-4", "sip-5", "sip-6")
			})
		})
	}
}

func TestARequestThatStartsPausedWaits(t *testing.T) {
	run(t, 2, nil, func(_ *testing.T, f fixture) {
		f.CreateRequest("r", "sip", func(spec *v1.CycleNodeRequestSpec) { spec.Paused, spec.CycleSettings.Concurrency = true, 0 })
		f.awaitRequest("r", v1.PhasePending, "paused")
		f.wantCalls(detachFromGroup, 0)
		f.editRequest(func(spec *v1.CycleNodeRequestSpec) { spec.Paused = false })
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 2")
	})
}

func TestAQueuedRequestWhoseConcurrencyIsChangedToZeroWaits(t *testing.T) {
	run(t, 2, nil, func(_ *testing.T, f fixture) {
		f.CreateRequest("first", "sip")
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhasePending, "waiting for request")
		f.editRequest(func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.Concurrency = 0 })
		f.awaitRequest("first", v1.PhaseSuccessful, "")
		time.Sleep(time.Minute)
		f.awaitRequest("r", v1.PhasePending, "the concurrency was changed to 0")
		f.wantCalls(detachFromGroup, 2)
	})
}

func TestARequestThatCannotWorkIsRefusedBeforeAnyChange(t *testing.T) {
	for message, obstruct := range map[string]func(fixture, bool){
		"pool sip is paused, so the address of node sip-1 cannot move": fixture.pausePool,
		"the Launch process of group sip is suspended":                 fixture.suspendLaunch,
	} {
		t.Run(message, func(t *testing.T) {
			run(t, 1, nil, func(t *testing.T, f fixture) {
				obstruct(f, true)
				time.Sleep(time.Minute)
				writes := len(f.API.Changes("nodes"))
				f.CreateRequest("r", "sip")
				f.awaitRequest("r", v1.PhaseFailed, message)
				if f.wantCalls(detachFromGroup, 0); len(f.API.Changes("nodes")) != writes {
					t.Error("a Node was changed")
				}
			})
		})
	}
}

func TestHealingEndsIfTheGroupRefusesTheOldInstance(t *testing.T) {
	for name, c := range map[string]struct {
		obstruct func(fixture)
		warning  string
	}{
		"AMI": {func(f fixture) { f.Cloud.DeregisterImage(simulator.DefaultImage) }, "the AMI " + simulator.DefaultImage + " of node sip-1 no longer exists"},
		"Availability Zones": {func(f fixture) {
			f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Zones = []string{"eu-west-1b"} })
		}, "node sip-1 is in eu-west-1a, which has left its group"},
		"not permitted": {func(f fixture) { f.Cloud.Inject(simulator.Fault{Action: attachToGroup, Effect: simulator.Deny}) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 1, neverReadyAfter(1), func(t *testing.T, f fixture) {
				c.obstruct(f)
				f.CreateRequest("r", "sip")
				f.awaitRequest("r", v1.PhaseScalingUp, "is not Ready")
				if c.warning != "" {
					f.AwaitEvent("r", c.warning)
				}
				f.editRequest(func(spec *v1.CycleNodeRequestSpec) {
					spec.CycleSettings.CyclingTimeout = "invalid, which fails the request at once"
				})
				f.awaitRequest("r", v1.PhaseFailed, "drain it and terminate its instance")
				f.AwaitHolders(time.Second, f.before)
				group, message := f.Cloud.Groups()[0], f.Request("r").Status.Message
				if node := f.Node("sip-1"); group.Max != 1 || group.Desired != 1 || node.Spec.Unschedulable || fmt.Sprint(node.Annotations) != "map[mooring.dev/outside-group:sip]" || !strings.Contains(message, name) {
					t.Errorf("the group is %+v, the node %+v, and the message: %s", group, node, message)
				}
			})
		})
	}
}

// withPods runs a test in which a workload's pods serve on both of the group's nodes.
func withPods(t *testing.T, kind string, binding v1alpha1.PodBinding, test func(*testing.T, fixture, *virtual.Workload)) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *virtual.Cluster) {
		spec := v1alpha1.AddressPoolSpec{Pods: virtual.Pods(binding)}
		if binding == v1alpha1.PodFollowsAddress {
			spec.Taints.UntilAssigned = "example.com/no-ip"
		}
		c.AddGroup("sip", 2, func(node *corev1.Node, _ int) {
			if key := string(spec.Taints.UntilAssigned); key != "" {
				node.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
			}
		})
		c.Reserve(2)
		c.CreatePool(spec)
		c.Start(controllers)
		w := c.RunWorkload(kind, 2)
		c.Until(time.Minute, "both pods serve", func() bool { return len(w.Serving()) == 2 })
		test(t, fixture{Cluster: c}, w)
	})
}

func TestBothBindingsWorkWithEitherOrder(t *testing.T) {
	for _, c := range []struct {
		kind    string
		binding v1alpha1.PodBinding
		order   v1.MoveAddress
		steps   string
	}{
		{"ReplicaSet", v1alpha1.PodFollowsAddress, v1.MoveBeforeDrain, "Moving Draining"},
		{"ReplicaSet", v1alpha1.PodFollowsAddress, v1.MoveAfterDrain, "Draining Moving Draining"},
		{"ReplicaSet", v1alpha1.AddressFollowsPod, v1.MoveBeforeDrain, "Draining"},
		{"StatefulSet", v1alpha1.AddressFollowsPod, v1.MoveAfterDrain, "Draining"},
	} {
		t.Run(fmt.Sprint(c.binding, "/", c.order), func(t *testing.T) {
			withPods(t, c.kind, c.binding, func(t *testing.T, f fixture, w *virtual.Workload) {
				first := w.Serving()["sip-1"]
				f.CreateRequest("r", "sip", func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.MoveAddress = c.order })
				f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 2")
				f.Until(time.Minute, "both pods serve again", func() bool { return w.Serving()["sip-3"] != "" && w.Serving()["sip-4"] != "" })
				f.wantSteps("Detaching Launching Booting Checking Cordoning Notifying Waiting " + c.steps + " Terminating Terminated")
				f.wantClean("sip-3", "sip-4")

				history := f.Cloud.History()
				left := history[slices.IndexFunc(history, func(t simulator.Transfer) bool { return t.From != "" })].At
				gap := left.Sub(f.podEnded(first))
				if keepsItsAddress := c.steps != "Moving Draining"; keepsItsAddress != (gap >= 0) || gap > 600*time.Millisecond {
					t.Errorf("the address left %s after the pod had ended", gap)
				}
			})
		})
	}
}

func TestAfterDrainThePoolsPodsServeUntilTheAddressCanMove(t *testing.T) {
	withPods(t, "ReplicaSet", v1alpha1.PodFollowsAddress, func(t *testing.T, f fixture, w *virtual.Workload) {
		first := w.Serving()["sip-1"]
		f.addPod("slow", "sip-1", func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(120)) })
		f.CreateRequest("r", "sip", func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.MoveAddress = v1.MoveAfterDrain })
		f.awaitRequest("r", v1.PhaseWaitingTermination, "waiting for pod default/slow")
		f.pausePool(true)
		f.awaitRequest("r", v1.PhaseWaitingTermination, "pool sip is paused")
		if time.Sleep(time.Minute); w.Serving()["sip-1"] != first {
			t.Errorf("the pods that serve are %v", w.Serving())
		}
		f.pausePool(false)
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 2")
	})
}

func (f fixture) podEnded(name string) time.Time {
	for _, change := range f.API.Changes("pods") {
		if change.Type == "DELETED" && change.Object.GetName() == name {
			return change.At
		}
	}
	return time.Time{}
}
