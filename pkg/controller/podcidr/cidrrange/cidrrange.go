// Package cidrrange decides which ClusterCIDRs serve a node, and in which order.
package cidrrange

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	netutils "k8s.io/utils/net"

	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	"mooring.dev/mooring/pkg/kube/lenient"
)

const minHostBits = 4

// Range is a ClusterCIDR, parsed.
type Range struct {
	*networkingv1.ClusterCIDR
	// Prefixes are masked, with IPv4 first. There are none if Err is set.
	Prefixes []netip.Prefix
	// Err is set if the spec is invalid, which node-ipam-controller's CRD may allow.
	Err error
	// SelectorErr says why terms of the selector can match no node. Its other terms work.
	SelectorErr error

	terms []term
}

type term struct {
	selector     *nodeaffinity.NodeSelector
	requirements int
	text         string
}

// ParseAll parses the ranges, and sorts them by name.
func ParseAll(objects []*networkingv1.ClusterCIDR) []*Range {
	ranges := make([]*Range, len(objects))
	for i, object := range objects {
		r := &Range{ClusterCIDR: object}
		r.Prefixes, r.Err = parsePrefixes(&object.Spec)
		if err := lenient.Problem(object); err != nil {
			r.Prefixes, r.Err = nil, err
		}
		r.terms, r.SelectorErr = parseSelector(object.Spec.NodeSelector)
		ranges[i] = r
	}
	slices.SortFunc(ranges, func(a, b *Range) int { return cmp.Compare(a.Name, b.Name) })
	return ranges
}

func parsePrefixes(spec *networkingv1.ClusterCIDRSpec) (prefixes []netip.Prefix, err error) {
	for _, family := range []struct {
		name, text string
		bits       int
	}{{"ipv4", spec.IPv4, 32}, {"ipv6", spec.IPv6, 128}} {
		if family.text == "" {
			continue
		}
		p, err := netip.ParsePrefix(strings.TrimSpace(family.text))
		if err != nil || p.Addr().BitLen() != family.bits || p.Addr().Is4In6() {
			return nil, fmt.Errorf("spec.%s: %q is not a CIDR of that family", family.name, family.text)
		}
		if most := family.bits - p.Bits(); spec.PerNodeHostBits < minHostBits || int(spec.PerNodeHostBits) > most {
			return nil, fmt.Errorf("spec.perNodeHostBits must be at least %d, and at most %d for %s", minHostBits, most, p)
		}
		prefixes = append(prefixes, p.Masked())
	}
	if prefixes == nil {
		return nil, errors.New("spec has neither ipv4 nor ipv6")
	}
	return prefixes, nil
}

func parseSelector(selector *corev1.NodeSelector) (terms []term, problems error) {
	if selector == nil {
		return nil, nil
	}
	if len(selector.NodeSelectorTerms) == 0 {
		return nil, errors.New("spec.nodeSelector has no terms, so it matches no node; leave it out for every node")
	}
	for i, t := range selector.NodeSelectorTerms {
		requirements := slices.Concat(t.MatchExpressions, t.MatchFields)
		parsed, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{t}})
		switch {
		case len(requirements) == 0:
			err = errors.New("it is empty")
		case slices.ContainsFunc(t.MatchFields, func(r corev1.NodeSelectorRequirement) bool { return r.Key != metav1.ObjectNameField }):
			err = errors.New("matchFields knows only metadata.name")
		}
		if err != nil {
			_, cause, _ := strings.Cut(err.Error(), "nodeSelectorTerms[0].")
			problems = errors.Join(problems, fmt.Errorf("spec.nodeSelector.nodeSelectorTerms[%d] can match no node: %s", i, cmp.Or(cause, err.Error())))
			continue
		}
		var text []string
		for _, r := range requirements {
			text = append(text, fmt.Sprint(r.Key, " ", r.Operator, " ", r.Values))
		}
		terms = append(terms, term{parsed, len(requirements), strings.Join(slices.Sorted(slices.Values(text)), ",")})
	}
	return terms, problems
}

// HostBits is the size of the range's blocks.
func (r *Range) HostBits() int { return int(r.Spec.PerNodeHostBits) }

// match returns the matching term with the most requirements; the zero term if there is no selector.
func (r *Range) match(node *corev1.Node) (best term, selected bool) {
	for _, t := range r.terms {
		if t.requirements > best.requirements && t.selector.Match(node) {
			best = t
		}
	}
	return best, r.Err == nil && (r.Spec.NodeSelector == nil || best.requirements > 0)
}

// Selects reports whether the range is valid and meant for the node.
func (r *Range) Selects(node *corev1.Node) bool {
	_, selected := r.match(node)
	return selected
}

// blockBits returns log2 of the number of blocks, in the family that has fewer.
func (r *Range) blockBits() int {
	bits := math.MaxInt
	for _, p := range r.Prefixes {
		bits = min(bits, p.Addr().BitLen()-p.Bits()-r.HostBits())
	}
	return bits
}

// Candidates returns the ranges that may serve the node, the preferred one first.
func Candidates(ranges []*Range, node *corev1.Node) []*Range {
	var found []*Range
	terms := map[*Range]term{}
	for _, r := range ranges {
		if t, selected := r.match(node); selected && r.DeletionTimestamp == nil {
			found, terms[r] = append(found, r), t
		}
	}
	slices.SortStableFunc(found, func(a, b *Range) int {
		return cmp.Or(
			cmp.Compare(terms[b].requirements, terms[a].requirements),
			cmp.Compare(a.blockBits(), b.blockBits()),
			cmp.Compare(a.HostBits(), b.HostBits()),
			cmp.Compare(terms[a].text, terms[b].text),
			slices.CompareFunc(a.Prefixes, b.Prefixes, netip.Prefix.Compare),
		)
	})
	return found
}

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// cloudLabels are those that the cloud controller manager sets as it initializes a node.
var cloudLabels = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelInstanceTypeStable,
	corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion, corev1.LabelInstanceType, "topology.k8s.aws/zone-id",
}

// AwaitedLabel returns why the node's range cannot be chosen yet, or "". A block from the wrong one would be for good.
// Other nodes do not wait, since the cloud controller manager may itself need a pod network.
func AwaitedLabel(ranges []*Range, node *corev1.Node) string {
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitializedTaint }) {
		return ""
	}
	for _, r := range ranges {
		if r.Spec.NodeSelector == nil || r.Err != nil || r.DeletionTimestamp != nil {
			continue
		}
		for _, t := range r.Spec.NodeSelector.NodeSelectorTerms {
			rest, awaited := corev1.NodeSelectorTerm{MatchFields: t.MatchFields}, ""
			for _, requirement := range t.MatchExpressions {
				if _, has := node.Labels[requirement.Key]; !has && slices.Contains(cloudLabels, requirement.Key) {
					awaited = requirement.Key
				} else {
					rest.MatchExpressions = append(rest.MatchExpressions, requirement)
				}
			}
			matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{rest}}).Match(node)
			if awaited != "" && (matches || len(rest.MatchExpressions)+len(rest.MatchFields) == 0) {
				return fmt.Sprintf("ClusterCIDR %s selects by %s, which the cloud controller manager has yet to set", r.Name, awaited)
			}
		}
	}
	return ""
}

// Contains reports whether the block lies within the range.
func (r *Range) Contains(block netip.Prefix) bool {
	return slices.ContainsFunc(r.Prefixes, func(p netip.Prefix) bool { return p.Bits() <= block.Bits() && p.Contains(block.Addr()) })
}

// CouldGive reports whether the block is one of those that the range is cut into.
func (r *Range) CouldGive(block netip.Prefix) bool {
	return block.Addr().BitLen()-block.Bits() == r.HostBits() && r.Contains(block)
}

// Serves reports whether a node with those blocks depends on the range. Nothing records which range
// a block came from. So it returns true if a block fits this range, unless another range is the more likely source.
func (r *Range) Serves(node *corev1.Node, blocks []netip.Prefix, all []*Range) bool {
	likely := r.Selects(node) && !r.DeletionTimestamp.Before(&node.CreationTimestamp)
	return slices.ContainsFunc(blocks, func(block netip.Prefix) bool {
		return r.CouldGive(block) && (likely || !slices.ContainsFunc(all, func(other *Range) bool { return other != r && other.CouldGive(block) && other.Selects(node) }))
	})
}

// BlocksOf returns a node's pod CIDRs, masked.
func BlocksOf(node *corev1.Node) (blocks []netip.Prefix) {
	for _, text := range node.Spec.PodCIDRs {
		// The API server has let through forms that netip refuses, such as leading zeros.
		if _, network, err := netutils.ParseCIDRSloppy(text); err == nil {
			if block, err := netip.ParsePrefix(network.String()); err == nil {
				blocks = append(blocks, block)
			}
		}
	}
	return blocks
}

// The reasons why a node gets no block.
const (
	NoMatchingRange = "NoMatchingRange"
	RangesFull      = "RangesFull"
)

// WhyUnserved returns the Event reason and message for a node that got no block from its candidates.
func WhyUnserved(candidates []*Range) (reason, message string) {
	if len(candidates) == 0 {
		return NoMatchingRange, "no ClusterCIDR selects the node, other than those that are invalid or being deleted"
	}
	names := make([]string, len(candidates))
	for i, r := range candidates {
		names[i] = r.Name
	}
	return RangesFull, "every ClusterCIDR that selects the node is full: " + strings.Join(names, ", ")
}
