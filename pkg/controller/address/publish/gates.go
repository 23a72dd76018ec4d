package publish

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// A pod keeps its readiness gate after it has stopped being among a pool's pods, as when the pool is deleted
// or loses its pods field. Nothing watches it then, so its gate is put right when its node's label changes.

// ChangesGates reports whether the node's address label is about to change in a way that a pod there must be told of.
func (s NodeState) ChangesGates(desired *corev1.Node) bool {
	label := s.Node.Labels[v1alpha1.AddressLabel]
	if label == desired.Labels[v1alpha1.AddressLabel] {
		return false
	}
	if s.OnNode != nil && s.OnNode.Name != label {
		cameBack := slices.ContainsFunc(s.OnNode.Status.History, func(h v1alpha1.Holding) bool { return h.NodeName == s.Node.Name && !h.Until.IsZero() })
		return label != "" || cameBack
	}
	ip, _ := netip.ParseAddr(label)
	rec := s.Record(ip)
	return s.OnNode == nil && rec != nil && (record.StatusOf(rec).RulesOut(s.Node.Name) || record.NodeName(rec.Status.Former) == s.Node.Name)
}

// Gate returns the step that puts right the gate of a pod on the node.
func (s NodeState) Gate(pod *corev1.Pod) (step PodStep) {
	if step.Address = pool.Told(pod); step.Address.IsValid() && !pool.Ended(pod) {
		step.Condition = gateChange(pod, step.Address, s.OnNode != nil && record.IP(s.OnNode) == step.Address, s.Now)
	}
	step.Write = step.Condition != nil
	return step
}

// SetReadiness returns the step that sets the pod's Ready condition, and leaves its address and its gate as they are.
func SetReadiness(pod *corev1.Pod, ready bool, now time.Time) PodStep {
	// A patch cannot leave the reason or the message empty, because the old words would stay.
	condition := &corev1.PodCondition{
		Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now),
		Reason: plan.ReasonNodeQuiet, Message: "the pod's node has stopped answering Mooring's probes",
	}
	if ready {
		condition.Status = corev1.ConditionTrue
		condition.Reason = "NodeAnswers"
		condition.Message = "Mooring has heard from the pod's node again"
	}
	return PodStep{Write: true, Condition: condition, Address: pool.Told(pod)}
}
