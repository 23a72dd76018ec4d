package addressplan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// describeRecords creates, refreshes and deletes the records that got no other order.
func (p *planner) describeRecords() {
	for _, s := range p.slots {
		switch {
		case s.taken:
		case p.obsolete(s):
			if !s.status.Busy() {
				p.order(s, Order{Verb: Forget})
			}
		case s.pool.Live() && p.listedFor(s.pool) && p.outdated(s):
			p.order(s, Order{Verb: Describe})
		}
	}
}

func (p *planner) obsolete(s *slot) bool {
	switch {
	case s.pool == nil:
		return true
	case s.pool.Detaches():
		// The record tells the node's sync that the address is no longer on it.
		return !slices.ContainsFunc(p.Nodes, func(n *corev1.Node) bool { return n.Labels[v1alpha1.AddressLabel] == s.ip.String() })
	case s.pool.DeletionTimestamp != nil:
		return true
	default:
		return s.status.Target == nil && p.retiring(s)
	}
}

func (p *planner) retiring(s *slot) bool {
	return s.pool.Live() && p.listedFor(s.pool) && !s.pool.Matches(s.listed)
}

// outdated reports whether Order.describe would change the record. It avoids a
// copy, because it runs on every address in every plan.
func (p *planner) outdated(s *slot) bool {
	if s.record == nil || s.record.UID == "" || s.record.Spec.Pool != s.pool.Name ||
		p.retiring(s) != meta.IsStatusConditionTrue(s.status.Conditions, v1alpha1.ConditionRetiring) {
		return true
	}
	if s.listed == nil {
		return false
	}
	switch binding := s.listed.Binding; {
	case !maps.Equal(s.status.Tags, s.listed.Tags):
		return true
	case s.status.Target != nil:
		return isAt(binding, s.status.Target) && binding.ID != s.status.AttachmentID
	case binding.InUse():
		condition := meta.FindStatusCondition(s.status.Conditions, v1alpha1.ConditionAttached)
		return condition == nil || condition.Message != foreignMessage(binding)
	default:
		return s.status.Phase != v1alpha1.PhaseFree
	}
}
