package publish

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// PodState is what decides what one pod is told, and whether it is deleted.
type PodState struct {
	Now time.Time
	Pod *corev1.Pod
	// Pools are those whose pods it is among. Node is nil if it is gone.
	Pools []*pool.Pool
	Node  *corev1.Node
	// OnNode is the record that the cloud has confirmed on the node, and Told that of the address that the pod was told. Each may be nil.
	OnNode, Told *v1alpha1.PublicAddress
	// Undecided is true while the node may have an address that is yet to be adopted.
	Undecided bool
	// ListedOnNode is true if the cloud's listing has the pod's address on the node's instance.
	ListedOnNode bool
	// Instance is the node's, once a step has asked for it.
	Instance *plan.Observation
	// Resync is how often the cloud is asked about an address that has no record to go by.
	Resync time.Duration
}

// PodStep is what a pod needs next.
type PodStep struct {
	// Describe asks for PodState.Instance.
	Describe bool
	// Write is true if the pod needs Condition, which may be nil, and the annotation for Address, which may be none.
	Write     bool
	Condition *corev1.PodCondition
	Address   netip.Addr
	// Hostname, if set, goes into the annotation for that.
	Hostname string
	// Stranded, if set, says why the pod has to go. Delete is true if Mooring may see to that.
	Stranded string
	Delete   bool
	// RecheckAfter, if set, is when time alone will change the step.
	RecheckAfter time.Duration
}

// Next returns the pod's next step.
func (s PodState) Next() (step PodStep) {
	if pool.Ended(s.Pod) || len(s.Pools) == 0 {
		return step
	}
	if step.Address = pool.Told(s.Pod); !step.Address.IsValid() && s.mayTell() {
		step.Address = record.IP(s.OnNode)
	}
	annotation, annotated := s.Pod.Annotations[v1alpha1.PodAddressAnnotation]
	if !step.Address.IsValid() {
		step.Write = annotated
		return step
	}

	onNode := s.OnNode != nil && record.IP(s.OnNode) == step.Address
	if !s.recordsKnow() {
		switch step.RecheckAfter = s.Resync; {
		case s.Undecided && (s.Told == nil || s.Told.Status.Phase == ""):
			// The record is being rebuilt, as after a restore.
			return PodStep{RecheckAfter: time.Second}
		case s.ListedOnNode:
			onNode = true
		case s.Instance == nil && s.Node != nil:
			return PodStep{Describe: true}
		case s.Instance == nil || s.Instance.Err != nil || s.Instance.State == cloud.InstanceMissing:
			return PodStep{RecheckAfter: s.Resync}
		default:
			onNode = s.Instance.PublicIP == step.Address
		}
	}
	step.Condition = gateChange(s.Pod, step.Address, onNode, s.Now)
	if own := s.poolOf(s.OnNode); onNode && own != nil && pool.WantsReverse(own.AddressPool) && s.Pod.Annotations[v1alpha1.PodHostnameAnnotation] == "" {
		step.Hostname, _ = pool.NameOf(own.Spec.DNS.PerAddress, s.OnNode)
	}
	if step.Write = step.Condition != nil || step.Hostname != "" || annotation != step.Address.String(); step.Write || onNode || !pool.Staying(s.Pod) {
		return step
	}
	step.Stranded, step.RecheckAfter = s.stranded(step.Address, pool.AddressCondition(s.Pod).LastTransitionTime.Time)
	step.Delete = step.Stranded != "" && metav1.GetControllerOfNoCopy(s.Pod) != nil && !slices.ContainsFunc(s.Pools, func(p *pool.Pool) bool { return p.Spec.Paused })
	return step
}

// recordsKnow reports whether the records say if the pod's address is on its node. One that is missing or
// Foreign does not: the node may still hold the address, and be in no pool because of a typo.
func (s PodState) recordsKnow() bool {
	return s.OnNode != nil || (s.Told != nil && record.StatusOf(s.Told).RulesOut(s.Pod.Spec.NodeName))
}

// gateChange returns the condition that the pod should get, or nil if its own is right.
func gateChange(pod *corev1.Pod, ip netip.Addr, onNode bool, now time.Time) *corev1.PodCondition {
	want := &corev1.PodCondition{Type: v1alpha1.PodAddressCondition, Status: corev1.ConditionTrue, Reason: "OnNode", Message: ip.String(), LastTransitionTime: metav1.NewTime(now)}
	if !onNode {
		want.Status, want.Reason = corev1.ConditionFalse, "NotOnNode"
	}
	if pool.AddressCondition(pod).Status == want.Status {
		return nil
	}
	return want
}

func (s PodState) poolOf(record *v1alpha1.PublicAddress) *pool.Pool {
	if i := slices.IndexFunc(s.Pools, func(p *pool.Pool) bool { return record != nil && p.Name == record.Spec.Pool }); i >= 0 {
		return s.Pools[i]
	}
	return nil
}

func (s PodState) mayTell() bool {
	pool := s.poolOf(s.OnNode)
	if pool == nil || s.OnNode.Status.Phase != v1alpha1.PhaseAttached {
		return false
	}
	bound := s.OnNode.Status.Pod
	return !pool.FollowsPods() || (bound != nil && bound.UID == s.Pod.UID)
}

// stranded says why a pod whose node has lacked its address since that time has to go, or else how long it has left.
func (s PodState) stranded(ip netip.Addr, since time.Time) (why string, left time.Duration) {
	status := &record.Status{}
	if s.Told != nil {
		status = record.StatusOf(s.Told)
	}
	switch {
	case s.OnNode != nil:
		return fmt.Sprintf("it was told the address %s, and its node now has %s", ip, s.OnNode.Name), 0
	case status.Moving() && status.LastError() == "" && s.mayComeBack(status):
		// On GCP, putting an address back takes longer than the grace.
		return "", 0
	case status.Given() && !status.Moving() && s.nodeRepels():
		return fmt.Sprintf("its address %s was given to another cluster", ip), 0
	case status.Phase == v1alpha1.PhaseAttached && status.IsMove() && s.nodeRepels():
		return fmt.Sprintf("its address %s has moved to node %s", ip, status.NodeName), 0
	}
	if left = since.Add(plan.StrandedGrace).Sub(s.Now); left > 0 {
		return "", left
	}
	return fmt.Sprintf("its node has been without its address %s for 10 s", ip), 0
}

// mayComeBack is true while the address is on its way to the pod's node, or in a move that would be undone if it failed.
func (s PodState) mayComeBack(status *record.Status) bool {
	return record.NodeName(status.Target) == s.Pod.Spec.NodeName || (status.IsMove() && record.NodeName(status.Former) == s.Pod.Spec.NodeName)
}

// nodeRepels reports whether a successor of the pod would go elsewhere.
func (s PodState) nodeRepels() bool {
	pool := s.poolOf(s.Told)
	if s.Node == nil || pool == nil || !pool.Selects(s.Node) {
		return true
	}
	return slices.ContainsFunc(s.Node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == string(pool.Spec.Taints.UntilAssigned) })
}
