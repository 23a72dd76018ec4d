package plan

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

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
	CauseStandby       Cause = "Standby"
	CauseHeld          Cause = "ReleaseHeld"
	CauseUnreachable   Cause = "NodeUnreachable"
	CauseNoRoute       Cause = "NoInternetRoute"
	CauseNotInCluster  Cause = "InstanceNotInCluster"
	CausePaused        Cause = "PoolPaused"
	CauseLeaving       Cause = "Leaving"
	CauseNoProviderID  Cause = "NoProviderID"
	CauseUnsupported   Cause = "UnsupportedNode"
	CauseNotRunning    Cause = "InstanceNotRunning"
	CauseOccupied      Cause = "HasOtherStaticAddress"
	CauseFailing       Cause = "AttachFailed"
	CauseLeaderOnNode  Cause = "LeaderOnNode"
	CauseTrialSwap     Cause = "WaitingForTrialSwap"
	CauseSwapsStopped  Cause = "SwapsStopped"
	CauseBouncing      Cause = "SelectorLoop"
	CausePatchRefused  Cause = "NodePatchRefused"
	CauseSharedMachine Cause = "DuplicateProviderID"
	CauseNotReady      Cause = "NodeNotReady"
)

// The causes for which a pod waits, besides those of its node.
const (
	CauseNodeNotSelected Cause = "NodeNotSelected"
	CauseNodeTaken       Cause = "NodeHasAnotherPod"
	CauseAddressBusy     Cause = "AddressUnavailable"
	CausePredecessor     Cause = "WaitingForPredecessor"
	CausePulling         Cause = "PullingImage"
	CauseNoPod           Cause = "NoPod"
)

// Decided reports whether it is settled that the node gets no address for now.
func (c Cause) Decided() bool {
	return c == CauseExhausted || c == CauseStandby || c == CauseUnsupported || c == CauseOccupied || c == CauseNoRoute || c == CauseNotInCluster
}

// Transient reports whether the cause passes by itself within moments.
func (c Cause) Transient() bool {
	return c == CauseUndecided || c == CauseAttaching || c == CauseTrialSwap || c == CausePulling
}

// EventType returns the type of the Event that tells a node of the cause, or "" if it gets none.
func (c Cause) EventType() string {
	switch {
	case c.Transient(), c == CauseFailing, c == CauseNoPod:
		// Each failed attachment has had an Event of its own.
		return ""
	case c == CauseLeaving, c == CausePaused, c == CausePredecessor, c == CauseStandby, c == CauseNotReady:
		return corev1.EventTypeNormal
	default:
		return corev1.EventTypeWarning
	}
}

// NoPod is the verdict on a node that needs no address.
var NoPod = Verdict{CauseNoPod, "its pool gives addresses only to nodes where one of its pods needs one"}

// Leaving is the verdict on a node that is being taken out of the cluster.
var Leaving = Verdict{CauseLeaving, "the node is leaving (cordoned, terminating or tainted for removal), so it gets no new address"}

var undecided = Verdict{CauseUndecided, "the cloud has not been asked yet"}

// Attaching is the verdict on a node that is about to get the address.
func Attaching(ip netip.Addr) Verdict {
	return Verdict{CauseAttaching, "address " + ip.String() + " is on its way"}
}
