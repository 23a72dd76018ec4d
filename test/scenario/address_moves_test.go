package scenario

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestFailoverPausesWhileMostHoldersAreDown(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ips := f.Reserve(2)
		f.Pool("failover: {after: 1s}")
		f.Join("a", "b")
		replica := f.StartAlone()
		f.AwaitHolders(holding{"a": ips[0], "b": ips[1]})
		replica.Kill()
		f.Join("spare-1", "spare-2")
		f.Ready("a", false)
		f.Ready("b", false)
		f.Unchanged(func() {
			f.StartAlone()
			f.AwaitCondition("sip", v1alpha1.ConditionFailoverPaused, "MostHoldersNotReady", "")
			f.Resyncs(3)
		})
		f.Cloud.SetState(f.InstanceOf("b").ID, simulator.Stopped)
		f.AwaitLabel("spare-1", v1alpha1.AddressLabel, ips[1])
		f.AwaitHolders(holding{"spare-1": ips[1], "spare-2": ips[0]})
	})
}

func TestMoveIsAskedOnceAndRefusedBeforeAnythingIsDetached(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ips := f.Reserve(2)
		f.Pool()
		f.Join("a", "b", "c")
		f.JoinAs(sandbox.NodeSpec{Name: "web", Labels: map[string]string{}})
		f.Start()
		f.AwaitHolders(holding{"a": ips[0], "b": ips[1]})
		answered := func(r *v1alpha1.PublicAddress) bool { return len(r.Annotations) == 0 }
		f.Unchanged(func() {
			for node, why := range map[string]string{"nobody": "no such node", "web": "no such node", "b": "has an address already"} {
				f.Must(f.AskMove(ips[0], node))
				f.AwaitEvent(ips[0], "Warning", "MoveRefused", `"`+node+`": `)
				f.AwaitRecord(ips[0], func(r *v1alpha1.PublicAddress) bool {
					return answered(r) && strings.Contains(fmt.Sprint(r.Status.Conditions), why)
				})
			}
		})
		f.Must(f.AskMove(ips[0], " C\n"))
		f.AwaitHolders(holding{"c": ips[0], "b": ips[1]})
		f.AwaitRecord(ips[0], func(r *v1alpha1.PublicAddress) bool {
			return answered(r) && meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionMoveRefused) == nil
		})
	})
}

func TestFailedMoveGoesBack(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip, _ := f.OneHolder("handover: WhenLeaving")
		f.Join("broken")
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Instance: f.InstanceOf("broken").ID, Times: 1, Effect: simulator.Refuse})
		f.Cordon("a")
		f.AwaitEvent("broken", "Warning", "AttachFailed", ip)
		f.AwaitRecord(ip, func(r *v1alpha1.PublicAddress) bool { return r.Status.Reason == "PutBack" })
		f.AwaitHolders(holding{"a": ip})
		f.Unchanged(func() {})
		if !f.InstanceOf("broken").PublicIP.IsValid() {
			t.Error("the failed target is left without a public IP")
		}
	})
}

func TestPauseLetsABegunMoveFinish(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ip, _ := f.OneHolder()
		f.Join("b")
		trap := f.TrapBefore(simulator.Fault{Action: f.Actions().Detach})
		f.Must(f.AskMove(ip, "b"))
		trap.Await()
		f.Pool("paused: true")
		f.AwaitCondition("sip", v1alpha1.ConditionReady, "Paused", "")
		trap.Open()
		f.Eventually(f.Settled(holding{"b": ip}, "a"))
	})
}
