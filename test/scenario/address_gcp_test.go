package scenario

import (
	"fmt"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestGCPAccessConfigsTiersPagesAndZones(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.GCP)
		f.Cloud.Behave(func(b *simulator.Behaviour) { b.PageSize = 1 })
		f.ReserveAs(simulator.Address{Internal: true})
		standard, premium := f.ReserveAs(simulator.Address{Tier: "STANDARD"}), f.ReserveAs(simulator.Address{})
		f.ReserveAs(simulator.Address{IP: harness.IP("2001:db8::1")})
		f.Pool()
		f.JoinAs(sandbox.NodeSpec{Name: "custom", Instance: simulator.Instance{AccessConfig: "My Own & Name"}})
		f.JoinAs(sandbox.NodeSpec{Name: "private", Instance: simulator.Instance{Private: true, Zone: "europe-west1-c"}})
		f.JoinAs(sandbox.NodeSpec{Name: "abroad", Instance: simulator.Instance{Zone: "us-east1-b"}})
		f.Start("--region=europe-west1-b")
		f.AwaitHolders(holding{"custom": standard, "private": premium})
		f.AwaitPool("sip", func(s v1alpha1.AddressPoolStatus) bool { return s.Total == 2 })
		f.AwaitCondition("sip", v1alpha1.ConditionReady, "Ready", "IPv6 is not supported")
		f.AwaitEvent("abroad", "Warning", "UnsupportedNode", "us-east1-b")
		if deletions := f.CallsOf(f.Actions().Detach); deletions != 1 {
			t.Errorf("%d access configs were deleted", deletions)
		}
	})
}

func TestGCPOperationIsFollowedToItsRealEnd(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.GCP)
		ip := f.Reserve(1)[0]
		f.Pool()
		f.Join("a")
		for _, effect := range []simulator.Effect{simulator.LoseRequest, simulator.Throttle, simulator.Break} {
			f.Cloud.Inject(simulator.Fault{Action: "compute.zoneOperations.get", Times: 1, Effect: effect})
		}
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Times: 1, Effect: simulator.FailOperation})
		f.Start()
		f.AwaitEvent("a", "Warning", "AttachFailed", "constraint")
		f.AwaitHolders(holding{"a": ip})
		// One deletion for each of the two swaps: failed readings repeated no change.
		if deletions := f.CallsOf(f.Actions().Detach); deletions != 2 {
			t.Errorf("%d deletions were sent", deletions)
		}
	})
}

func TestGCPLostReplyJoinsTheRunningOperation(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.GCP)
		f.Cloud.Behave(func(b *simulator.Behaviour) { b.OperationTime = time.Second })
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Times: 1, Effect: simulator.LoseReply})
		f.OneHolder()
		if sent, started := f.CallsOf(f.Actions().Attach), f.Cloud.Operations(); sent != 2 || started != 2 {
			t.Errorf("the addition was sent %d times, and the swap took %d operations", sent, started)
		}
	})
}

func TestGCPRecreatedVMIsANewNode(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.GCP)
		ip, _ := f.OneHolder()
		recreated := f.Launch(sandbox.NodeSpec{Name: "a"})
		f.AwaitRecord(ip, func(r *v1alpha1.PublicAddress) bool {
			return r.Status.NodeName == "a" && r.Status.Reason == "Assigned" && r.Status.Target.InstanceID == fmt.Sprint(recreated.Number)
		})
		f.AwaitHolders(holding{"a": ip})
	})
}

func TestGCPEmptyListingDoesNotMakeAStaticAddressLookEphemeral(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.GCP)
		ip := f.Reserve(1)[0]
		f.Pool()
		f.Start("--resync-period=1h")
		f.AwaitPhase(ip, v1alpha1.PhaseFree)
		spec := sandbox.NodeSpec{Name: "a", Labels: map[string]string{"role": "sip"}}
		instance := f.Launch(spec)
		f.Cloud.Bind(harness.IP(f.ReserveAs(simulator.Address{Tags: map[string]string{}})), instance.ID, 0)
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().List, Effect: simulator.Empty})
		f.Unchanged(func() { f.Must(f.Register(t.Context(), f.NewNode(spec, instance))) })
	})
}

func TestGCPMoveBetweenTheReplicasNodesEnds(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.GCP)
		ip, alone := f.OneHolder()
		alone.Kill()
		f.Join("b")
		replicas := map[string]*harness.Replica{"a": nil, "b": nil}
		f.Must(f.AskMove(ip, "b"))
		f.Eventually(func() error {
			for node, replica := range replicas {
				if replica == nil || !replica.Running() {
					replicas[node] = f.Spawn(nil, "NODE_NAME="+node)
				}
			}
			return f.Settled(holding{"b": ip}, "a")()
		})
		if started := len(f.Replicas()); started > 6 {
			t.Errorf("it took %d processes", started)
		}
	})
}
