// Package publish decides what a Node and a pod are told of their address.
package publish

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// NodeState is what decides a Node's labels, taints and addresses.
type NodeState struct {
	Now   time.Time
	Node  *corev1.Node
	Pools *pool.Pools
	// OnNode is the record that the cloud has confirmed on the node, or nil.
	OnNode *v1alpha1.PublicAddress
	// Verdict is the last plan's; its cause is empty if that plan gave none.
	Verdict plan.Verdict
	// Silent is true if that plan wants no pod scheduled there.
	Silent bool
	// Dedicated is true if that plan keeps the node for a gateway. Planned is false until there is a plan.
	Dedicated, Planned bool
	// Record finds any address's record, or nil.
	Record func(netip.Addr) *v1alpha1.PublicAddress
	// PublicDNSName is the cloud's.
	PublicDNSName func(netip.Addr) string
}

// RecordOn returns the one of the records whose address the cloud has confirmed on the node, or nil.
func RecordOn(node *corev1.Node, records []*v1alpha1.PublicAddress) (held *v1alpha1.PublicAddress) {
	for _, rec := range records {
		at := record.StatusOf(rec).Holder()
		if at != nil && at.NodeName == node.Name && at.ProviderID == node.Spec.ProviderID && (held == nil || rec.Status.Phase == v1alpha1.PhaseAttached) {
			held = rec
		}
	}
	return held
}

// Desired returns a copy of the node as it should be.
func (s NodeState) Desired() *corev1.Node {
	node := s.Node.DeepCopy()
	keepTaint(node, corev1.Taint{Key: v1alpha1.SilentTaint, Effect: corev1.TaintEffectNoSchedule}, s.Silent)
	if s.Planned {
		keepTaint(node, plan.GatewayTaint, s.Dedicated)
	}
	var pool *pool.Pool
	if s.OnNode != nil {
		pool = s.Pools.Get(s.OnNode.Spec.Pool)
	}
	switch {
	case pool != nil && pool.Err != nil:
		return node
	case pool.Live() || pool.Detaches():
		s.label(node, pool)
		if pool.NodeStatus() == v1alpha1.NodeStatusUpdate {
			s.show(node, record.IP(s.OnNode))
		}
	case s.mayHoldUnrecorded():
		pool = nil
	default:
		pool = nil
		s.unlabel(node)
		s.hideFormer(node)
	}
	s.taint(node, pool)
	return node
}

// keepTaint adds or removes exactly that taint. It adds none beside a taint of the same key and effect.
func keepTaint(node *corev1.Node, taint corev1.Taint, wanted bool) {
	switch {
	case !wanted:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t == taint })
	case !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }):
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

// mayHoldUnrecorded is true while the labelled address may yet be adopted.
func (s NodeState) mayHoldUnrecorded() bool {
	ip, _ := netip.ParseAddr(s.Node.Labels[v1alpha1.AddressLabel])
	if record := s.Record(ip); record != nil && record.Status.Phase != "" && record.Status.Phase != v1alpha1.PhaseForeign {
		return false
	}
	unknown := s.Verdict.Cause == "" || s.Verdict.Cause == plan.CauseUndecided || s.Verdict.Cause == plan.CauseCloudError
	return unknown && len(s.Pools.Selecting(s.Node)) > 0
}

func (s NodeState) label(node *corev1.Node, pool *pool.Pool) {
	s.unlabel(node)
	metav1.SetMetaDataLabel(&node.ObjectMeta, v1alpha1.AddressLabel, s.OnNode.Name)
	metav1.SetMetaDataLabel(&node.ObjectMeta, v1alpha1.PoolLabel, pool.Name)
	for _, tag := range pool.Spec.TagsAsLabels {
		if value, ok := s.OnNode.Status.Tags[tag]; ok && len(content.IsLabelValue(value)) == 0 {
			node.Labels[v1alpha1.TagLabelPrefix+tag] = value
		}
	}
	if key := pool.Annotations[v1alpha1.HolderAnnotationAnnotation]; len(content.IsLabelKey(key)) == 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, s.OnNode.Name)
	}
}

// UnfitTags returns the tagsAsLabels whose values no label can hold.
func (s NodeState) UnfitTags() []string {
	if s.OnNode == nil {
		return nil
	}
	pool := s.Pools.Get(s.OnNode.Spec.Pool)
	if !pool.Live() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pool.Spec.TagsAsLabels), func(tag string) bool {
		return len(content.IsLabelValue(s.OnNode.Status.Tags[tag])) == 0
	})
}

func (s NodeState) unlabel(node *corev1.Node) {
	if pool := s.Pools.Get(node.Labels[v1alpha1.PoolLabel]); pool != nil {
		delete(node.Annotations, pool.Annotations[v1alpha1.HolderAnnotationAnnotation])
	}
	for key := range node.Labels {
		if key == v1alpha1.AddressLabel || key == v1alpha1.PoolLabel || strings.HasPrefix(key, v1alpha1.TagLabelPrefix) {
			delete(node.Labels, key)
		}
	}
}

// show makes ip the node's external IPv4 address, in place of those that it had.
func (s NodeState) show(node *corev1.Node, ip netip.Addr) {
	for _, other := range externalIPv4(node) {
		if other != ip {
			s.hide(node, other)
		}
	}
	for _, address := range s.statusEntries(ip) {
		if !slices.Contains(node.Status.Addresses, address) {
			node.Status.Addresses = append(node.Status.Addresses, address)
		}
	}
}

// hideFormer takes off the addresses that, by their records, have left the node.
func (s NodeState) hideFormer(node *corev1.Node) {
	for _, ip := range externalIPv4(node) {
		record := s.Record(ip)
		if record == nil || record.Status.Phase == v1alpha1.PhaseForeign || record.Status.NodeName == node.Name {
			continue
		}
		if pool := s.Pools.Get(record.Spec.Pool); pool != nil && pool.NodeStatus() == v1alpha1.NodeStatusUpdate {
			s.hide(node, ip)
		}
	}
}

func (s NodeState) hide(node *corev1.Node, ip netip.Addr) {
	entries := s.statusEntries(ip)
	node.Status.Addresses = slices.DeleteFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return slices.Contains(entries, a) })
}

func (s NodeState) statusEntries(ip netip.Addr) []corev1.NodeAddress {
	entries := []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: ip.String()}}
	if name := s.PublicDNSName(ip); name != "" {
		entries = append(entries, corev1.NodeAddress{Type: corev1.NodeExternalDNS, Address: name})
	}
	return entries
}

func externalIPv4(node *corev1.Node) (ips []netip.Addr) {
	for _, address := range node.Status.Addresses {
		if ip, _ := netip.ParseAddr(address.Address); address.Type == corev1.NodeExternalIP && ip.Is4() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// knownToLack is false while the node may have an address that is yet to be adopted.
func (s NodeState) knownToLack() bool {
	if _, labelled := s.Node.Labels[v1alpha1.AddressLabel]; labelled && !s.mayHoldUnrecorded() {
		return true
	}
	return s.Verdict.Cause != "" && s.Verdict.Cause != plan.CauseUndecided
}

// taint puts the node's taints right. held is the pool of the address that it holds, or nil.
func (s NodeState) taint(node *corev1.Node, held *pool.Pool) {
	wait, _ := s.StatusWait()
	served := held != nil && wait == 0

	// A kubelet can write the annotation, so it counts only for keys that some pool has or had.
	lift, keep, add := s.Pools.TaintKeys.Intersection(sets.New(ManagedTaints(node)...)), sets.New[string](), sets.New[string]()
	for _, pool := range s.Pools.Selecting(node) {
		untilAssigned, untilDecided := string(pool.Spec.Taints.UntilAssigned), string(pool.Spec.Taints.UntilDecided)
		lift.Insert(pool.TaintKeys()...)
		if !served {
			keep.Insert(untilAssigned)
		}
		if held == nil && s.knownToLack() {
			add.Insert(untilAssigned)
		}
		if !served && (held != nil || !s.Verdict.Cause.Decided()) {
			keep.Insert(untilDecided)
		}
	}
	lift = lift.Difference(keep)

	managed := add.Delete("").Clone()
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return lift.Has(t.Key) })
	for _, taint := range node.Spec.Taints {
		if keep.Has(taint.Key) {
			managed.Insert(taint.Key)
			add.Delete(taint.Key)
		}
	}
	for _, key := range sets.List(add) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	delete(node.Annotations, v1alpha1.TaintsAnnotation)
	if len(managed) > 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.TaintsAnnotation, strings.Join(sets.List(managed), ","))
	}
}

// WithoutTaints returns a copy of the node that has none of the pools' taints, and the keys that it had.
func WithoutTaints(node *corev1.Node, pools *pool.Pools) (*corev1.Node, []string) {
	ours, had := sets.New(v1alpha1.SilentTaint), sets.New[string]()
	for _, pool := range pools.All {
		for _, key := range slices.Concat(pool.TaintKeys(), pool.Status.TaintKeys) {
			if pool.Err == nil && (pool.MatchesLabels(node) || slices.Contains(ManagedTaints(node), key)) {
				ours.Insert(key)
			}
		}
	}
	node = node.DeepCopy()
	delete(node.Annotations, v1alpha1.TaintsAnnotation)
	for _, taint := range node.Spec.Taints {
		had.Insert(taint.Key)
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return ours.Has(t.Key) })
	if slices.Contains(node.Spec.Taints, plan.GatewayTaint) {
		keepTaint(node, plan.GatewayTaint, false)
		ours.Insert(plan.GatewayTaint.Key)
	}
	return node, sets.List(had.Intersection(ours))
}

// ManagedTaints returns the taint keys that the Node's annotation says are Mooring's.
func ManagedTaints(node *corev1.Node) []string {
	if keys := node.Annotations[v1alpha1.TaintsAnnotation]; keys != "" {
		return strings.Split(keys, ",")
	}
	return nil
}
