package scenario

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestRule1IntentIsRecordedFirstAndUndoneWithoutTheNode(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool()
		replica := f.StartAlone()
		trap := f.TrapBefore(simulator.Fault{Action: f.Actions().Attach})
		f.Join("a")
		trap.Await()
		if target := f.AwaitPhase(ip, v1alpha1.PhaseAttaching).Status.Target; target.NodeName != "a" || target.ProviderID != f.Node("a").Spec.ProviderID {
			t.Fatalf("the record's target is %+v", target)
		}

		replica.Kill()
		trap.Open()
		f.Until("the call lands", func() bool { return f.InstanceOf("a").Static })
		f.DeleteNode("a")
		f.Join("b")
		f.StartAlone()
		f.AwaitHolders(holding{"b": ip})
		if instance := f.InstanceOf("a"); instance.Static || !instance.PublicIP.IsValid() {
			t.Errorf("the former target is left as %+v", instance)
		}
	})
}

func TestRule1LostReplyKeepsTheTarget(t *testing.T) {
	t.Parallel()
	for name, behave := range map[string]func(*simulator.Behaviour){
		"a repeat succeeds":      func(*simulator.Behaviour) {},
		"a repeat is refused":    func(b *simulator.Behaviour) { b.RepeatRefused = true },
		"a repeat gets a new ID": func(b *simulator.Behaviour) { b.RepeatRenewsID = true },
	} {
		t.Run(name, func(t *testing.T) {
			harness.Bubble(t, func(t *testing.T) {
				f := harness.New(t, simulator.AWS)
				ip := f.Reserve(1)[0]
				f.Pool("releaseHold: 0s")
				f.Join("a", "b")
				f.Cloud.Behave(behave)
				// Reads show the attachment only after the call has been repeated.
				f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Times: 1, Effect: simulator.LoseReply})
				f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Times: 1, After: f.Cloud.FreezeReads()})
				f.Start()
				f.AwaitHolders(holding{"a": ip})
				if calls := f.Calls(func(c simulator.Call) bool { return c.Mutates && c.Instance == f.InstanceOf("b").ID }); calls != 0 {
					t.Errorf("%d calls were made for the other node", calls)
				}
				f.Label("a", "role", "")
				f.AwaitHolders(holding{"b": ip})
			})
		})
	}
}

func TestRule1LateCallOfAFormerLeaderIsRepaired(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool()
		former := f.StartAlone()
		trap := f.TrapBefore(simulator.Fault{Action: f.Actions().Attach})
		f.JoinAs(sandbox.NodeSpec{Name: "a", Instance: simulator.Instance{Private: true}})
		trap.Await()
		former.Kill()
		f.Label("a", "role", "")
		f.StartAlone()
		f.AwaitPhase(ip, v1alpha1.PhaseFree)

		trap.Open()
		f.Until("the late call lands and is undone", func() bool { return len(f.Cloud.History()) == 2 })
		f.AwaitPhase(ip, v1alpha1.PhaseFree)
		f.AwaitHolders(holding{})
	})
}

func TestRule2EightNodesAtOnceGetOneAddressEach(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		f.Reserve(10)
		f.Pool()
		f.NamedPool("overlapping", "nodeSelector: {all: true}", "addressSelector: {matchTags: {pool: sip}}")
		f.Start()
		f.Start()
		f.Join(strings.Split("abcdefgh", "")...)
		f.AwaitHolderCount(8)
		f.Resyncs(2)
		if history := f.Cloud.History(); len(history) != 8 {
			t.Errorf("want 8 attachments and nothing else, got %+v", history)
		}
	})
}

func TestRule2TwoRecordsForOneNodeLeaveOne(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ips := f.Reserve(2)
		f.Pool()
		f.Join("a")
		f.Start()
		f.AwaitHolders(holding{"a": ips[0]})

		// What a former leader's late write would leave.
		late := f.AwaitPhase(ips[1], v1alpha1.PhaseFree)
		late.Status.Phase, late.Status.Reason, late.Status.Target = v1alpha1.PhaseAttaching, "Assigned", f.AwaitPhase(ips[0], v1alpha1.PhaseAttached).Status.Target
		_, err := f.Mooring.MooringV1alpha1().PublicAddresses().UpdateStatus(t.Context(), late, metav1.UpdateOptions{})
		f.Must(err)
		f.AwaitHolders(holding{"a": ips[0]})
		if history := f.Cloud.History(); len(history) != 1 {
			t.Errorf("the holder was disturbed: %+v", history)
		}
	})
}

func TestRule3ForeignAddressesAreLeftAlone(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ips := append(f.Reserve(3), f.ReserveAs(simulator.Address{Service: "nat"}), f.ReserveAs(simulator.Address{Service: "nlb"}))
		f.Cloud.Bind(harness.IP(ips[0]), f.Cloud.Launch(simulator.Instance{}).ID, 0)
		f.Cloud.Bind(harness.IP(ips[1]), f.JoinAs(sandbox.NodeSpec{Name: "web", Labels: map[string]string{"role": "web"}}).ID, 0)
		f.Cloud.Bind(harness.IP(ips[2]), f.JoinAs(sandbox.NodeSpec{Name: "a", Instance: simulator.Instance{Interfaces: 2}}).ID, 1)
		// A label is no evidence.
		f.Label("web", v1alpha1.AddressLabel, ips[1])
		f.Label("a", v1alpha1.AddressLabel, ips[0])
		f.Pool()
		f.Unchanged(func() {
			f.Start()
			f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Total == 5 && s.Foreign == 5 && s.WaitingNodes == 1 })
			f.AwaitHolders(holding{})
		})
		f.Cloud.Unbind(harness.IP(ips[0]))
		f.AwaitHolders(holding{"a": ips[0]})
	})
}

func TestRule3StaticAddressFromOutsideStays(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ip := f.Reserve(1)[0]
		f.Pool()
		f.Start("--resync-period=1h")
		f.AwaitPhase(ip, v1alpha1.PhaseFree)

		// Reserved after the only listing so far.
		outside := f.ReserveAs(simulator.Address{Tags: map[string]string{}})
		spec := sandbox.NodeSpec{Name: "a", Labels: map[string]string{"role": "sip"}}
		instance := f.Launch(spec)
		f.Cloud.Bind(harness.IP(outside), instance.ID, 0)
		f.Must(f.Register(t.Context(), f.NewNode(spec, instance)))
		f.AwaitEvent("a", "Warning", "HasOtherStaticAddress", outside)
		f.Join("b")
		f.AwaitHolders(holding{"b": ip})
		if got := f.InstanceOf("a").PublicIP.String(); got != outside {
			t.Errorf("node a has %s, not %s", got, outside)
		}
	})
}

func TestRule3StaticAddressAttachedWhileWaitingForTheRateLimitStays(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.AWS)
		ips := f.Reserve(2)
		outside := f.ReserveAs(simulator.Address{Tags: map[string]string{}})
		f.Pool()
		f.Start("--resync-period=1h", "--cloud-qps=0.25", "--cloud-burst=1")
		f.Join("a")
		f.AwaitHolders(holding{"a": ips[0]})
		f.Join("b")
		f.AwaitPhase(ips[1], v1alpha1.PhaseAttaching)
		f.Cloud.Bind(harness.IP(outside), f.InstanceOf("b").ID, 0)
		f.AwaitEvent("b", "Warning", "HasOtherStaticAddress", outside)
		f.AwaitHolders(holding{"a": ips[0]})
	})
}

func TestRule3ClusterThatLosesARaceTakesTheNextAddress(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		other := harness.In(t, f.Cloud, "other")
		ips := f.Reserve(2)
		trap := f.TrapBefore(simulator.Fault{Action: f.Actions().Attach, Actor: f.Actor})
		f.Pool()
		f.Join("a")
		f.Start()
		trap.Await()

		other.Pool()
		other.Join("z")
		other.Start()
		other.AwaitHolders(holding{"z": ips[0]})
		trap.Open()
		f.AwaitHolders(holding{"a": ips[1]})
		other.AwaitHolders(holding{"z": ips[0]})
		if history := f.Cloud.History(); len(history) != 2 {
			t.Errorf("want 2 attachments and nothing else, got %+v", history)
		}
	})
}

func TestRule4AdoptionChangesNothing(t *testing.T) {
	harness.EachCloud(t, func(t *testing.T, f *fixture) {
		ips := f.Reserve(3)
		f.Cloud.Bind(harness.IP(ips[2]), f.JoinAs(sandbox.NodeSpec{Name: "a", Instance: simulator.Instance{Interfaces: 3}}).ID, 0)
		f.Cloud.Bind(harness.IP(ips[1]), f.JoinAs(sandbox.NodeSpec{Name: "cordoned"}).ID, 0)
		f.Cordon("cordoned")
		f.Pool()
		f.Unchanged(func() {
			f.Start()
			f.AwaitHolders(holding{"a": ips[2], "cordoned": ips[1]})
		})

		// A deleted record is rebuilt, and the node does not notice.
		version, old := f.Node("a").ResourceVersion, f.AwaitPhase(ips[2], v1alpha1.PhaseAttached)
		f.Unchanged(func() {
			for _, record := range f.Records() {
				f.Must(f.Mooring.MooringV1alpha1().PublicAddresses().Delete(f.TB.Context(), record.Name, metav1.DeleteOptions{}))
			}
			f.AwaitRecord(ips[2], func(r *v1alpha1.PublicAddress) bool { return r.UID != old.UID && r.Status.NodeName == "a" })
			f.AwaitPhase(ips[0], v1alpha1.PhaseFree)
		})
		if f.Node("a").ResourceVersion != version {
			t.Error("the holder was written to")
		}
	})
}
