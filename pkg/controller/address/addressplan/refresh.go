package addressplan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// refreshRecords creates, refreshes and deletes the records that got no other order.
func (p *planner) refreshRecords() {
	for _, a := range p.addresses {
		switch {
		case a.reserved:
		case p.obsolete(a):
			if !a.status.Busy() {
				p.propose(change{address: a, verb: Forget})
			}
		case a.pool.Live() && p.listedFor(a.pool) && p.outdated(a):
			p.propose(change{address: a, verb: Refresh})
		}
	}
}

func (v *view) obsolete(a *poolAddress) bool {
	switch {
	case a.pool == nil:
		return true
	case a.pool.Detaches():
		// The record tells the node's sync that the address is no longer on it.
		return !slices.ContainsFunc(v.Nodes, func(n *corev1.Node) bool { return n.Labels[v1alpha1.AddressLabel] == a.ip.String() })
	case a.pool.DeletionTimestamp != nil:
		return true
	case a.pod != nil || a.claimed:
		// One listing that lacks the address must not end a claim.
		return false
	default:
		// The record has the only copy of a PTR name, and the tag may be mistyped.
		return a.status.Target == nil && v.retiring(a) && ptrOf(a.record) == "" && !a.stillLost && !v.keepsHistory(a)
	}
}

func (v *view) keepsHistory(a *poolAddress) bool {
	history, left := a.status.History, a.status.retiring()
	return len(history) > 0 && (left == nil || !v.due(latest(left.LastTransitionTime.Time, history[len(history)-1].Until.Time).Add(historyLasts)))
}

// marks returns what the record should say after an order with that verb.
func (v *view) marks(a *poolAddress, verb Verb) Marks {
	m := Marks{
		Pool: a.poolName(), Pod: ptr.Deref(a.pod, v1alpha1.PodReference{}), Claimant: ptr.Deref(a.claimant, v1alpha1.Claimant{}),
		Approved: a.approval(), Serving: v.servingStatus(a, !verb.changesCloud() && verb != WriteOff),
		Held: a.recordsHold() && verb != WriteOff, Evicted: a.evicted, PTR: ptrOf(a.record),
	}
	if verb != WriteOff || a.listed != nil {
		m.Retiring = v.whyRetiring(a)
	}
	if verb == Refresh {
		m.PTR = cmp.Or(v.newPTR(a), m.PTR)
	}
	// A confirmation that was there before the hold is not for it. One that is acted on
	// stays until the release is recorded, so that a crash in between does not lose it.
	newHold := m.Held && a.status.heldSince() == nil
	m.Confirmed = (m.Held || verb == Release) && !newHold && a.record != nil && (confirmsRelease(a.record.Annotations) || a.lacksConfirmation())
	return m
}

// servingStatus returns what the record's Serving condition should be, or "" for none. stays is false if the address is about to change nodes.
func (v *view) servingStatus(a *poolAddress, stays bool) metav1.ConditionStatus {
	switch {
	case !a.pool.Live() || !a.pool.HasPods():
		return ""
	case stays && !v.Workloads[a.pool.Name].Listed:
		return a.status.serving()
	case stays && a.serving:
		return metav1.ConditionTrue
	default:
		return metav1.ConditionFalse
	}
}

// outdated reports whether a refresh would change the record. It avoids a copy, because it runs on every address in every plan.
func (v *view) outdated(a *poolAddress) bool {
	if a.record == nil || a.record.UID == "" || v.marks(a, Refresh) != MarksOf(a.record) {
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
