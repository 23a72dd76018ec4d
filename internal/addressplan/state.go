// Package addressplan makes every decision of the address controller, as pure
// functions: what each address's record should say next, and what each Node
// should carry. It calls neither Kubernetes nor a cloud.
package addressplan

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

// State is all that a plan is made from. Make changes none of it.
type State struct {
	Now time.Time
	// Resync is how long a sighting of an instance that cannot be served stays good.
	Resync time.Duration
	// LeavingTaints are the taint keys that mark a node as leaving.
	LeavingTaints []string
	// ParseProviderID is the cloud's.
	ParseProviderID func(string) (cloud.InstanceID, error)

	// Pools are in the order that CompilePools gives them.
	Pools   []*Pool
	Nodes   []*corev1.Node
	Records map[netip.Addr]*v1alpha1.PublicAddress

	Listing   Listing
	Sightings map[cloud.InstanceID]Sighting
	Failures  map[cloud.InstanceID]Failures

	// WriteErr is why the last write to a record failed, if it did.
	WriteErr error

	// LeaderNode, if set, is a node that this process cannot change without cutting itself off.
	LeaderNode string
	// PeerNode, if set, is the node of the replica that yielded to this one.
	PeerNode string
	// Drained holds the leaving holders on which only DaemonSet and mirror pods remain.
	Drained map[string]bool
	// NotReadySince is when this leader first saw each node not Ready.
	NotReadySince map[string]time.Time
	// LastOutage is when the API server last failed to answer.
	LastOutage time.Time
	// FailoverPausedAt is when failover was last paused, by pool.
	FailoverPausedAt map[string]time.Time
}

// Listing is the cloud's last good list of reserved addresses.
type Listing struct {
	Addresses map[netip.Addr]cloud.Address
	// At is when it was asked for.
	At time.Time
	// Generations are those that the pools had by then. A pool that has changed
	// since waits for a new listing, as its addresses may have been tagged just before.
	Generations map[types.UID]int64
	// Err is set if the newest attempt failed.
	Err error
}

// Sighting is the last look at an instance.
type Sighting struct {
	cloud.Instance
	// At is when the look was asked for, and First when the first one was.
	At, First time.Time
	// Err is set, with no state, if no look has succeeded yet.
	Err error
}

// Failures are the attempts to serve one instance that have failed in a row.
type Failures struct {
	Count   int
	Last    time.Time
	Message string
	// ByAddress lets a node try another address, in case the fault is the address's.
	ByAddress map[netip.Addr]int
}

// maxBackoff is the longest that a failing node waits for its next turn. It also
// waits that long before an address is taken off a holder for it.
const maxBackoff = 5 * time.Minute

func (f Failures) retryAt() time.Time {
	return f.Last.Add(min(time.Second<<min(max(f.Count-1, 0), 10), maxBackoff))
}

// Plan is what should happen next.
type Plan struct {
	// Orders has at most one for each address, the most deserving first.
	Orders []Order
	// Verdicts has an entry for each selected node that holds no address.
	Verdicts map[string]Verdict
	// Pools has a report on each pool.
	Pools map[string]*Report

	// Look names the instances that a decision waits for.
	Look []cloud.InstanceID
	// Relist is true if a decision waits for a new listing.
	Relist bool
	// WatchPods names the nodes for which State.Drained matters.
	WatchPods []string
	// Yield is true if State.LeaderNode is due for a change.
	Yield bool
	// Wake, if set, is when time alone will change the plan.
	Wake time.Time
}

// Verdict says why a selected node holds no address.
type Verdict struct {
	Cause   Cause
	Message string
}

// Cause is the kind of a Verdict. It is the reason of Events and conditions.
type Cause string

// The causes.
const (
	CauseUndecided     Cause = "Undecided"
	CauseCloudError    Cause = "CloudError"
	CauseAttaching     Cause = "Attaching"
	CauseExhausted     Cause = "NoFreeAddress"
	CausePaused        Cause = "PoolPaused"
	CauseLeaving       Cause = "Leaving"
	CauseNoProviderID  Cause = "NoProviderID"
	CauseUnsupported   Cause = "UnsupportedNode"
	CauseNotRunning    Cause = "InstanceNotRunning"
	CauseOccupied      Cause = "HasOtherStaticAddress"
	CauseFailing       Cause = "AttachFailed"
	CauseLeaderOnNode  Cause = "LeaderOnNode"
	CauseSharedMachine Cause = "DuplicateProviderID"
)

// Decided reports whether it is settled that the node gets no address for now.
func (c Cause) Decided() bool {
	return c == CauseExhausted || c == CauseUnsupported || c == CauseOccupied
}

// Transient reports whether the cause passes by itself within moments.
func (c Cause) Transient() bool { return c == CauseUndecided || c == CauseAttaching }
