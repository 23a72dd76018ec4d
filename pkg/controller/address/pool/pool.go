// Package pool compiles AddressPools and their selectors, and reads their workloads.
package pool

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/kube/lenient"
)

// Pool is an AddressPool with its selectors compiled.
type Pool struct {
	*v1alpha1.AddressPool
	// Err is set if the pool is invalid. It then selects nothing and releases nothing.
	Err error

	// PodSelector is nil unless the pool has pods.
	PodSelector labels.Selector

	nodes               labels.Selector
	addresses, approved addressSelector
}

// Compile compiles one pool.
func Compile(pool *v1alpha1.AddressPool, leavingTaints []string) *Pool {
	p := &Pool{AddressPool: pool}
	var err error
	if p.nodes, err = pool.Spec.NodeSelector.AsSelector(); err != nil {
		p.Err = fmt.Errorf("spec.nodeSelector: %w", err)
	}
	if err := selfDefeating(pool); err != nil {
		p.Err = fmt.Errorf("spec.nodeSelector: %w", err)
	}
	if pods := pool.Spec.Pods; pods != nil {
		if p.PodSelector, err = pods.Selector.AsSelector(); err != nil {
			p.Err = fmt.Errorf("spec.pods.selector: %w", err)
		}
	}
	if p.addresses, err = compileAddressSelector(&pool.Spec.AddressSelector); err != nil {
		p.Err = fmt.Errorf("spec.addressSelector.%w", err)
	}
	if pool.Spec.Approved != nil {
		if p.approved, err = compileAddressSelector(pool.Spec.Approved); err != nil {
			p.Err = fmt.Errorf("spec.approved.%w", err)
		}
	}
	for _, key := range p.TaintKeys() {
		if slices.Contains(leavingTaints, key) || strings.HasPrefix(key, "node.kubernetes.io/") {
			p.Err = fmt.Errorf("spec.taints: %s has a meaning of its own; choose another key", key)
		}
	}
	p.Err = cmp.Or(lenient.Problem(pool), p.Err)
	return p
}

// selfDefeating returns an error if the labels that come with an address would make its holder unselected.
func selfDefeating(pool *v1alpha1.AddressPool) error {
	for _, e := range pool.Spec.NodeSelector.MatchExpressions {
		key := string(e.Key)
		tag, isTag := strings.CutPrefix(key, v1alpha1.TagLabelPrefix)
		ours := key == v1alpha1.AddressLabel || key == v1alpha1.PoolLabel || (isTag && slices.Contains(pool.Spec.TagsAsLabels, tag))
		excludesOwnName := key == v1alpha1.PoolLabel && e.Operator == metav1.LabelSelectorOpNotIn && slices.Contains(e.Values, v1alpha1.LabelValue(pool.Name))
		if excludesOwnName || (ours && e.Operator == metav1.LabelSelectorOpDoesNotExist) {
			return fmt.Errorf("each holder gets the label %s, so with %s a node would lose its address as soon as it had one; "+
				"remove that expression, since a node never gets two addresses anyway", key, e.Operator)
		}
	}
	return nil
}

// Live reports whether the pool exists, is valid and is not being deleted.
func (p *Pool) Live() bool { return p != nil && p.Err == nil && p.DeletionTimestamp == nil }

// Selects reports whether the pool wants the node to have an address.
func (p *Pool) Selects(node *corev1.Node) bool {
	return p.Live() && p.nodes.Matches(labels.Set(node.Labels))
}

// Shuns reports whether the node is leaving, and so gets no new address. A pod that is bound to it needs one all the same.
func (p *Pool) Shuns(node *corev1.Node, leavingTaints []string) bool {
	return !p.FollowsPods() && kube.NodeLeaving(node, leavingTaints)
}

// Detaches reports whether the pool is being deleted along with its attachments.
// Pausing wins, because it promises that nothing in the cloud changes.
func (p *Pool) Detaches() bool {
	return p != nil && p.DeletionTimestamp != nil && p.Spec.DeletionPolicy == v1alpha1.DeletionDetach && !p.Spec.Paused
}

// Keeps reports whether the node, which may be nil, is the one placed and is still selected.
func (p *Pool) Keeps(node *corev1.Node, at *v1alpha1.Placement) bool {
	return record.IsPlaced(node, at) && p.Selects(node)
}

// Retains is Keeps, but also true for a node whose release the pool would hold.
func (p *Pool) Retains(node *corev1.Node, at *v1alpha1.Placement) bool {
	return record.IsPlaced(node, at) && (p.Selects(node) || (p.Live() && !p.ReleasesAtOnce()))
}

// ReleasesAtOnce reports whether the pool has a releaseHold of 0s.
func (p *Pool) ReleasesAtOnce() bool {
	return p.Spec.ReleaseHold != nil && p.Spec.ReleaseHold.Duration == 0
}

// Handover returns the pool's policy. A pool that the API server has not stored yet may have none.
func (p *Pool) Handover() v1alpha1.HandoverPolicy {
	return cmp.Or(p.Spec.Handover, v1alpha1.HandoverWhenEvicted)
}

// DefaultHeartbeatTimeout is the shortest time after which a Lease is late. A kubelet renews its Lease every 10 s.
const DefaultHeartbeatTimeout = 12 * time.Second

// HeartbeatTimeout returns zero unless the pool fails over by heartbeats. A user who sets after has chosen a wait.
func (p *Pool) HeartbeatTimeout() time.Duration {
	switch f := p.Spec.Failover; {
	case f.Disabled:
		return 0
	case f.HeartbeatTimeout != nil:
		return f.HeartbeatTimeout.Duration
	case f.After != nil:
		return 0
	default:
		return DefaultHeartbeatTimeout
	}
}

// SetsHeartbeatTimeout reports whether the user has asked for early failover. That allows more than the default does.
func (p *Pool) SetsHeartbeatTimeout() bool {
	return p.Spec.Failover.HeartbeatTimeout != nil && p.HeartbeatTimeout() > 0
}

// NodeStatus returns the pool's policy. A pool that the API server has not stored yet may have none.
func (p *Pool) NodeStatus() v1alpha1.NodeStatusPolicy {
	return cmp.Or(p.Spec.NodeStatus, v1alpha1.NodeStatusUpdate)
}

// StandbyNodes is 1 by default if a taint keeps pods off a node that has no address, since such a node harms nothing.
func (p *Pool) StandbyNodes() int {
	if p.Spec.StandbyNodes == nil && p.Spec.Taints.UntilAssigned != "" {
		return 1
	}
	return int(ptr.Deref(p.Spec.StandbyNodes, 0))
}

// TaintKeys are the keys in the pool's spec.
func (p *Pool) TaintKeys() []string {
	keys := []string{string(p.Spec.Taints.UntilAssigned), string(p.Spec.Taints.UntilDecided)}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// Matches reports whether the pool selects the address, which may be nil.
func (p *Pool) Matches(address *cloud.Address) bool {
	return address != nil && address.IP.Is4() && p.SelectsAddress(address)
}

// SelectsAddress is Matches for either IP family.
func (p *Pool) SelectsAddress(address *cloud.Address) bool {
	return p.Live() && p.addresses.matches(address.IP, address.Tags)
}

// Approves reports whether the pool may give out a free address that it matches.
func (p *Pool) Approves(address *cloud.Address) bool {
	return p.Spec.Approved == nil || p.approved.matches(address.IP, address.Tags)
}

// Suits applies tagAffinity.
func (p *Pool) Suits(address *cloud.Address, node *corev1.Node) bool {
	for tag, label := range p.Spec.TagAffinity {
		want, tagged := address.Tags[tag]
		if got, labelled := node.Labels[string(label)]; tagged && (!labelled || got != want) {
			return false
		}
	}
	return true
}

// Compare orders addresses: by orderByTag, with numbers before text and
// addresses without the tag last; then by IP.
func (p *Pool) Compare(a, b *cloud.Address) int {
	if p.Spec.OrderByTag == "" {
		return a.IP.Compare(b.IP)
	}
	x, y := strings.TrimSpace(a.Tags[p.Spec.OrderByTag]), strings.TrimSpace(b.Tags[p.Spec.OrderByTag])
	return cmp.Or(TrueFirst(x != "", y != ""), cmp.Compare(rank(x), rank(y)), cmp.Compare(x, y), a.IP.Compare(b.IP))
}

func rank(value string) float64 {
	number, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(number) {
		return math.Inf(1)
	}
	return number
}

// TrueFirst compares two conditions, so that what meets one sorts first.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// ListedIPs are those that the addressSelector names one by one.
func (p *Pool) ListedIPs() []netip.Addr { return p.addresses.ips.UnsortedList() }

// MatchesLabels is Selects, but also for a pool that is being deleted.
func (p *Pool) MatchesLabels(node *corev1.Node) bool {
	return p.Err == nil && p.nodes.Matches(labels.Set(node.Labels))
}
