package addressplan

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// refreshRecords creates, refreshes and deletes the records that got no other order.
func (p *planner) refreshRecords() {
	for _, a := range p.addresses {
		switch {
		case a.decided:
		case p.obsolete(a):
			if !a.status.Busy() {
				p.order(a, Order{Verb: Forget})
			}
		case a.pool.Live() && p.listedFor(a.pool) && p.outdated(a):
			p.order(a, Order{Verb: Refresh})
		}
	}
}

func (p *planner) obsolete(a *poolAddress) bool {
	switch {
	case a.pool == nil:
		return true
	case a.pool.Detaches():
		// The record tells the node's sync that the address is no longer on it.
		return !slices.ContainsFunc(p.Nodes, func(n *corev1.Node) bool { return n.Labels[v1alpha1.AddressLabel] == a.ip.String() })
	case a.pool.DeletionTimestamp != nil:
		return true
	case a.pod != nil || a.claimed:
		// One listing that lacks the address must not end a claim.
		return false
	default:
		// The record has the only copy of a PTR name, and the tag may be mistyped.
		return a.status.Target == nil && p.retiring(a) && ptrOf(a.record) == "" && !p.isStillLost(a) && !p.keepsHistory(a)
	}
}

// historyLasts is how long a history outlasts its address's place in the pool. A partner's complaint can take weeks to arrive.
const historyLasts = 30 * 24 * time.Hour

func (p *planner) keepsHistory(a *poolAddress) bool {
	history, left := a.status.History, a.status.retiring()
	return len(history) > 0 && (left == nil || !p.due(latest(left.LastTransitionTime.Time, history[len(history)-1].Until.Time).Add(historyLasts)))
}

// outdated reports whether Order.refresh would change the record. It avoids a
// copy, because it runs on every address in every plan.
func (p *planner) outdated(a *poolAddress) bool {
	if a.record == nil || a.record.UID == "" || a.record.Spec.Pool != a.pool.Name || p.newPTR(a) != "" ||
		!ptr.Equal(a.pod, a.status.Pod) || !ptr.Equal(a.claimant, a.status.Claimant) ||
		p.servingStatus(a, true) != a.status.serving() ||
		a.approval() != a.status.approval() || p.whyRetiring(a) != a.status.whyRetiring() || a.evicted != (a.status.evictedAt() != nil) ||
		a.recordsHold() != (a.status.heldSince() != nil) || a.lacksConfirmation() || (a.held == nil && confirmsRelease(a.record)) {
		return true
	}
	if a.listed == nil {
		return false
	}
	switch binding := a.listed.Binding; {
	case !maps.Equal(a.status.Tags, a.listed.Tags):
		return true
	case a.status.Target != nil:
		return isAt(binding, a.status.Target) && binding.ID != a.status.AttachmentID
	case binding.InUse():
		condition := meta.FindStatusCondition(a.status.Conditions, v1alpha1.ConditionAttached)
		return condition == nil || condition.Message != foreignMessage(binding)
	default:
		return a.status.Phase != v1alpha1.PhaseFree
	}
}
