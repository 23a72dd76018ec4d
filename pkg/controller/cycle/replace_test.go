package cycle_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func TestRotationKeepsTheAddresses(t *testing.T) {
	run(t, 2, nil, func(t *testing.T, f fixture) {
		f.addPod("web", "sip-1")
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 2")
		f.AwaitHolders(time.Minute, holding{"sip-3": f.before["sip-1"], "sip-4": f.before["sip-2"]})
		f.wantClean("sip-3", "sip-4")
		f.wantSteps("Detaching Launching Booting Checking Cordoning Notifying Waiting Draining Moving Draining Terminating Terminated")
		f.wantMessages("accepted", "nodes to replace: 2", "sip-1: detaching", "has not registered as a Node",
			"sip-1: waiting for pod default/web to end",
			"sip-1: waiting for the address controller to move "+f.before["sip-1"].String()+" to node sip-3",
			"sip-1: its Node is being deleted", "sip-2: detaching")
		if f.podCount() != 0 {
			t.Error("the pod was not evicted")
		}
	})
}

func TestNodesAreReplacedConcurrently(t *testing.T) {
	run(t, 5, nil, func(_ *testing.T, f fixture) {
		f.CreateRequest("r", "sip", func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.Concurrency = 5 })
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 5")
		f.wantMessages("sip-1: detaching; sip-2: detaching; sip-3: detaching; and 2 more")
		f.wantClean("sip-10", "sip-6", "sip-7", "sip-8", "sip-9")
		want := holding{}
		for _, status := range f.statuses() {
			for _, r := range status.Replacements {
				if r.NewNode != "" {
					want[r.NewNode] = f.before[r.Name]
				}
			}
		}
		f.AwaitHolders(time.Minute, want)
	})
}

func TestRequestsForOneGroupRunOneAfterTheOther(t *testing.T) {
	run(t, 1, nil, func(_ *testing.T, f fixture) {
		f.CreateRequest("a", "sip")
		f.CreateRequest("b", "sip")
		f.awaitRequest("b", v1.PhasePending, "waiting for request kube-system/a, which is for the same group")
		f.awaitRequest("b", v1.PhaseSuccessful, "nodes replaced: 1")
		f.wantClean("sip-3")
		f.AwaitHolders(time.Minute, holding{"sip-3": f.before["sip-1"]})
	})
}

func TestRequestForAnUnknownGroupChangesNothing(t *testing.T) {
	run(t, 1, nil, func(_ *testing.T, f fixture) {
		f.CreateRequest("r", "absent")
		f.awaitRequest("r", v1.PhaseFailed, `there is no Auto Scaling group "absent"`)
		f.wantCalls(detachFromGroup, 0)
		f.wantClean("sip-1")
	})
}

func TestRotationWaitsForTheWindow(t *testing.T) {
	run(t, 1, nil, func(_ *testing.T, f fixture) {
		// A bubble's clock starts at midnight UTC.
		group := &v1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: "sip"}}
		group.Spec.NodeGroupName, group.Spec.Windows = "sip", []v1.Window{{Schedule: "5 0 * * *", Duration: "1h"}}
		_, err := f.Mooring.AtlassianV1().NodeGroups().Create(f.T.Context(), group, metav1.CreateOptions{})
		f.Must(err)
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhaseInitialised, "the next window of NodeGroup sip opens at 2000-01-01T00:05:00Z")
		f.wantCalls(detachFromGroup, 0)
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 1")
	})
}

func TestAddressStaysUntilUndisruptablePodsEnd(t *testing.T) {
	run(t, 1, nil, func(t *testing.T, f fixture) {
		f.addPod("call", "sip-1", doNotDisrupt)
		f.CreateRequest("r", "sip", methodWait)
		f.awaitRequest("r", v1.PhaseWaitingTermination, "sip-1: waiting for pod default/call to end")
		time.Sleep(time.Minute)
		f.AwaitHolders(time.Second, f.before)
		f.Must(f.Kube.CoreV1().Pods("default").Delete(t.Context(), "call", metav1.DeleteOptions{}))
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 1")
		f.AwaitHolders(time.Minute, holding{"sip-2": f.before["sip-1"]})
	})
}

func TestRotationSurvivesALostReplyOrAKilledLeader(t *testing.T) {
	for _, action := range []string{detachFromGroup, "ec2:AssociateAddress", terminate} {
		for _, fault := range []string{"lost reply", "killed leader"} {
			t.Run(action+"/"+fault, func(t *testing.T) {
				run(t, 1, nil, func(_ *testing.T, f fixture) {
					f.injectOnce(action, fault)
					f.CreateRequest("r", "sip")
					f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 1")
					f.AwaitHolders(time.Minute, holding{"sip-2": f.before["sip-1"]})
					f.wantClean("sip-2")
					f.wantCalls(detachFromGroup, 1)
					f.wantCalls(terminate, 1)
				})
			})
		}
	}
}

// The address comes back while the step that terminates the old instance is reading the cloud.
// By then the step of sip-2, which waits for a pod that cannot be evicted, has built the sync's address index.
func TestOldInstanceIsNotTerminatedWhileItHoldsTheAddress(t *testing.T) {
	run(t, 2, nil, func(t *testing.T, f fixture) {
		f.Must(f.Leader().Stop())
		f.StartAs(virtual.ReplicaSpec{Args: []string{controllers}, API: refuseEvictions})
		f.addPod("web", "sip-2")
		f.Cloud.Inject(simulator.Fault{Action: "ec2:AssociateAddress", Times: 1, Before: func() { f.addPod("call", "sip-1", doNotDisrupt) }})
		f.CreateRequest("r", "sip", methodWait, moveFirst, func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.Concurrency = 2 })
		f.awaitRequest("r", v1.PhaseWaitingTermination, "sip-1: waiting for pod default/call to end; sip-2: pod default/web cannot be evicted")

		ip, replacement := f.before["sip-1"], f.Request("r").Status.Replacements[0].NewNode
		// The index also lists an address under its former holder. Clear that, so that the index cannot find it.
		records := f.Mooring.MooringV1alpha1().PublicAddresses()
		record, err := records.Get(t.Context(), ip.String(), metav1.GetOptions{})
		f.Must(err)
		record.Status.Former = nil
		_, err = records.UpdateStatus(t.Context(), record, metav1.UpdateOptions{})
		f.Must(err)

		f.Cloud.Inject(simulator.Fault{Action: describeGroups, Times: 1, Before: func() {
			f.EditNode("sip-1", func(node *corev1.Node) { node.Spec.Unschedulable = false })
			time.Sleep(time.Second)
			f.Must(f.AskMove(ip, "sip-1"))
			time.Sleep(5 * time.Second)
			f.EditNode("sip-1", func(node *corev1.Node) { node.Spec.Unschedulable = true })
			time.Sleep(time.Second)
		}})
		f.Must(f.Kube.CoreV1().Pods("default").Delete(t.Context(), "call", metav1.DeleteOptions{}))
		f.Until(10*time.Minute, "sip-1 is replaced", func() bool { return f.Request("r").Status.NumNodesCycled == 1 })
		f.wantSteps("Detaching Launching Booting Checking Cordoning Notifying Waiting Moving Draining Terminating Waiting Moving Draining Terminating Terminated")
		f.AwaitHolders(time.Minute, holding{replacement: ip, "sip-2": f.before["sip-2"]})
	})
}

func TestRefusedEvictionsBackOff(t *testing.T) {
	run(t, 1, nil, func(t *testing.T, f fixture) {
		var evictions atomic.Int32
		f.Must(f.Leader().Stop())
		f.StartAs(virtual.ReplicaSpec{Args: []string{controllers}, API: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "/eviction") {
					evictions.Add(1)
				}
				refuseEvictions(next).ServeHTTP(w, r)
			})
		}})
		f.addPod("web", "sip-1")
		f.CreateRequest("r", "sip")
		f.Until(10*time.Minute, "an eviction is tried", func() bool { return evictions.Load() > 0 })
		if time.Sleep(12 * time.Second); evictions.Load() > 4 {
			t.Errorf("there were %d evictions in 12s", evictions.Load())
		}
	})
}

func refuseEvictions(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/eviction") {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestOutageOfAutoScalingFailsNoRequest(t *testing.T) {
	run(t, 1, nil, func(t *testing.T, f fixture) {
		f.blockAfterTheMove()
		endOutage := f.Cloud.Inject(simulator.Fault{Action: describeGroups, Effect: simulator.Break})
		f.Must(f.Kube.CoreV1().Pods("default").Delete(t.Context(), "call", metav1.DeleteOptions{}))
		time.Sleep(3 * time.Minute)
		f.wantCalls(terminate, 0)
		endOutage()
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 1")
	})
}
