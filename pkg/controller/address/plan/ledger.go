package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ledger records who has booked each address, node and pod in one plan, and why.
//
// It is the only way in which one pass keeps another pass off an address or a node. For example, a
// request to move an address to node b books node b, so that no free address is assigned to b first.
// Users' verdicts are derived from the ledger when the plan is finished.
type ledger struct {
	addresses map[*Address]*booking
	nodes     map[*Node]*booking
	pods      map[types.UID]*booking
}

// booking keeps an address, a node and a pod for one purpose. Any of the three may be nil.
type booking struct {
	purpose purpose
	address *Address
	node    *Node
	pod     *corev1.Pod
	// because is the cause of a wait that the purpose alone does not explain, such as the gate's refusal.
	because Verdict
}

// purpose is why something is booked.
type purpose int

// The review books what is under way, and what it cannot be sure of.
const (
	// underWay: the record is Attaching or Detaching. The node is the record's target.
	underWay purpose = iota
	// vacating: an address is coming off the node.
	vacating
	// undescribed: where the address is depends on a description that has not come yet.
	undescribed
	// inDoubt: the cloud's reads disagree about where the address is, or they fail.
	inDoubt
	// repairing: the review calls for a change, which the first pass proposes.
	repairing

	// The gate books each change that is proposed.

	// ordered: this plan has an order for the address.
	ordered
	// queued: the address has an order that follows the order of another address.
	queued
	// postponed: the gate has refused the change for now.
	postponed

	// A pass books what it will propose in a later plan.

	// requested: a request to move, replace or give the address waits for its next step.
	requested
	// replacing: the node's address is being replaced.
	replacing
	// switching: the address passes to the node in a switch, once the node is able and its turn has come.
	switching
	// awaitingAddress: the pod waits for an address that is busy.
	awaitingAddress
	// awaitingPredecessor: the pod gets the address once the address's present pod has ended.
	awaitingPredecessor
	// awaitingFailover: the pod gets the address by a failover, since the address's present pod is on a dead node.
	awaitingFailover
	// awaitingImages: the pod gets the address once its images are on the node.
	awaitingImages
	// awaitingRoom: the pod gets the address once an idle address has left the node.
	awaitingRoom
)

func newLedger() ledger {
	return ledger{addresses: map[*Address]*booking{}, nodes: map[*Node]*booking{}, pods: map[types.UID]*booking{}}
}

// book takes the place of any earlier booking, so a pass first asks whether the address and the node are booked.
func (l *ledger) book(b booking) {
	if b.address != nil {
		l.addresses[b.address] = &b
	}
	if b.node != nil {
		l.nodes[b.node] = &b
	}
	if b.pod != nil {
		l.pods[b.pod.UID] = &b
	}
}

func (l *ledger) booked(a *Address) bool { return l.addresses[a] != nil }

// is reports whether the booking, which may be nil, has one of the purposes.
func (b *booking) is(purposes ...purpose) bool {
	for _, purpose := range purposes {
		if b != nil && b.purpose == purpose {
			return true
		}
	}
	return false
}

// verdict says why the booking's node or pod has no address yet.
func (b *booking) verdict() Verdict {
	if b.because.Cause != "" {
		return b.because
	}
	switch b.purpose {
	case underWay, ordered, awaitingRoom:
		return Attaching(b.address.IP)
	case queued:
		return awaitsTurn(b.address)
	case awaitingPredecessor, awaitingFailover:
		return awaitsPod(b.address)
	case awaitingImages:
		return Verdict{CausePulling, fmt.Sprintf(
			"it gets the address %s once its images are on the node, since a change of IP would break their download", b.address.IP)}
	default:
		return undecided
	}
}

// eligible reports whether the node could be given an address now.
func (v *View) eligible(n *Node) bool {
	return !n.Holds && n.obstacle.Cause == "" && v.ledger.nodes[n] == nil
}

// hindrance says why a node that holds no address is not eligible. The cause is empty if it is eligible.
func (v *View) hindrance(n *Node) Verdict {
	b := v.ledger.nodes[n]
	switch {
	case b.is(underWay, ordered):
		return b.verdict()
	case b == nil || n.obstacle.Cause != "":
		return n.obstacle
	default:
		return b.verdict()
	}
}
