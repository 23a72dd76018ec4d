package scenario

import (
	"testing"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestAddressGivenBackToTheCloudIsWrittenOff(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ip, _ := f.OneHolder()
		spare := f.Reserve(1)[0]
		f.Cloud.Release(harness.IP(ip))
		f.AwaitEvent("a", "Warning", "AddressLost", ip)
		f.AwaitHolders(holding{"a": spare})
	})
}

func TestHolderOutlastsAnOutageDuringAPutBack(t *testing.T) {
	harness.EachCloud(t, func(_ *testing.T, f *fixture) {
		ip, _ := f.OneHolder()
		f.Join("waiting")
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Times: 8, Effect: simulator.Break})
		f.Cloud.Unbind(harness.IP(ip))
		f.AwaitHolders(holding{"a": ip})
	})
}

func TestAttachmentThatWorkedAfterAllStands(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		f := harness.New(t, simulator.AWS)
		ip := f.Reserve(1)[0]
		f.Pool()
		f.Join("a", "b")
		f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Effect: simulator.LoseReply})
		thaw := f.Cloud.FreezeReads()
		f.Start("--resync-period=2s")
		f.AwaitPhase(ip, v1alpha1.PhaseDetaching)
		thaw()
		f.AwaitHolders(holding{"a": ip})
		if history := f.Cloud.History(); len(history) != 1 {
			t.Errorf("the address was disturbed: %+v", history)
		}
	})
}
