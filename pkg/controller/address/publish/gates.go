package publish

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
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
