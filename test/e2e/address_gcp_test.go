package e2e

import (
	"testing"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestGCPLeaderYieldsBeforeChangingItsOwnNode(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.GCP)
	ips := f.Reserve(2)
	f.Pool("releaseHold: 0s")
	f.Join("a", "b")
	leader := f.AwaitReady(f.Spawn(nil, "NODE_NAME=a"))
	f.AwaitHolders(holding{"b": ips[0]})
	f.Unchanged(func() {
		f.AwaitEvent("a", "Warning", "LeaderOnNode", "another node")
		f.AwaitReady(f.Spawn(nil, "NODE_NAME=a"))
	})

	successor := f.Spawn(nil, "NODE_NAME=b")
	f.AwaitHolders(holding{"b": ips[0], "a": ips[1]})
	if code := f.AwaitExit(leader); code != 0 || f.AwaitLeader() != successor {
		t.Errorf("the exit code is %d, and the leader %+v", code, f.AwaitLeader())
	}

	// The same goes for a release.
	f.Label("b", "role", "")
	f.AwaitHolders(holding{"a": ips[1]})
	f.AwaitExit(successor)
}
