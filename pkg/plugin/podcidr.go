package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	"mooring.dev/mooring/pkg/controller/podcidr/cidrrange"
)

type rangeRow struct {
	Name     string `json:"name"`
	IPv4     string `json:"ipv4,omitempty"`
	IPv6     string `json:"ipv6,omitempty"`
	HostBits int32  `json:"perNodeHostBits"`
	// Nodes is counted here, and so is there under a CRD that has no status too.
	Nodes  int    `json:"nodes"`
	Used   int64  `json:"used,omitempty"`
	Total  int64  `json:"total,omitempty"`
	Status string `json:"status,omitempty"`
}

// listRanges returns none where their CRD is not installed.
func (p *plugin) listRanges(ctx context.Context) ([]*cidrrange.Range, error) {
	list, err := p.mooring.NetworkingV1().ClusterCIDRs().List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var objects []*networkingv1.ClusterCIDR
	for i := range list.Items {
		objects = append(objects, &list.Items[i])
	}
	return cidrrange.ParseAll(objects), nil
}

func statusOf(r *cidrrange.Range) string {
	if ready := meta.FindStatusCondition(r.Status.Conditions, networkingv1.ConditionReady); ready != nil {
		return ready.Reason
	}
	return ""
}

func (s *snapshot) rangeRows() (rows []rangeRow) {
	for _, r := range s.ranges {
		row := rangeRow{r.Name, r.Spec.IPv4, r.Spec.IPv6, r.Spec.PerNodeHostBits, 0, r.Status.Used, r.Status.Total, statusOf(r)}
		for _, node := range s.nodes {
			if r.Serves(node, cidrrange.BlocksOf(node), s.ranges) {
				row.Nodes++
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func rangeTable(p printer, rows []rangeRow) {
	table(p, "RANGE IPV4 IPV6 HOSTBITS NODES BLOCKS STATUS", rows, func(row rangeRow) []string {
		blocks := ""
		if row.Total > 0 {
			blocks = fmt.Sprintf("%d/%d", row.Used, row.Total)
		}
		return []string{row.Name, row.IPv4, row.IPv6, fmt.Sprint(row.HostBits), fmt.Sprint(row.Nodes), blocks, row.Status}
	})
}

// explainPodCIDR returns nil in a cluster without ranges.
func (s *snapshot) explainPodCIDR(node *corev1.Node) *explanation {
	if len(s.ranges) == 0 {
		return nil
	}
	if len(node.Spec.PodCIDRs) == 0 {
		reason, message := s.whyNoPodCIDR(node)
		e := &explanation{Reason: reason}
		switch reason {
		case cidrrange.NoMatchingRange, cidrrange.RangesFull:
			e.Advice = "create a ClusterCIDR with free blocks that selects the node."
		case "Pending":
			e.Advice = "check that Mooring runs with podcidr among its --controllers, and read the Node's Events."
		}
		e.say(fmt.Sprintf("Node %s has no pod CIDR: %s.", node.Name, message))
		for _, r := range s.ranges {
			if problem := errors.Join(r.Err, r.SelectorErr); problem != nil && reason == cidrrange.NoMatchingRange {
				e.say(fmt.Sprintf("ClusterCIDR %s: %v", r.Name, problem))
			}
		}
		return e
	}
	e := &explanation{Reason: "Assigned"}
	for _, block := range cidrrange.BlocksOf(node) {
		var names []string
		for _, r := range s.ranges {
			if r.Serves(node, []netip.Prefix{block}, s.ranges) {
				names = append(names, r.Name)
			}
		}
		source := "from ClusterCIDR " + strings.Join(names, " or ")
		if names == nil {
			source = "which is no ClusterCIDR's block. It cannot be changed, and Mooring gives it to no other node"
		}
		e.say(fmt.Sprintf("Node %s has the pod CIDR %s, %s.", node.Name, block, source))
		for _, other := range s.nodes {
			if other.Name != node.Name && slices.ContainsFunc(cidrrange.BlocksOf(other), block.Overlaps) {
				e.say(fmt.Sprintf("It overlaps the pod CIDR of node %s.", other.Name))
				e.Reason, e.Advice = "PodCIDROverlap", "make sure that only one allocator runs, and replace all but one of these nodes."
			}
		}
	}
	return e
}

func (s *snapshot) whyNoPodCIDR(node *corev1.Node) (reason, message string) {
	if node.DeletionTimestamp != nil {
		return "Terminating", "the Node is being deleted"
	}
	if why := cidrrange.AwaitedLabel(s.ranges, node); why != "" {
		return "Uninitialized", why
	}
	candidates := cidrrange.Candidates(s.ranges, node)
	if i := slices.IndexFunc(candidates, func(r *cidrrange.Range) bool { return r.Status.Total == 0 || r.Status.Used < r.Status.Total }); i >= 0 {
		if ready := meta.FindStatusCondition(candidates[i].Status.Conditions, networkingv1.ConditionReady); ready != nil && ready.Status == metav1.ConditionFalse {
			return ready.Reason, ready.Message
		}
		return "Pending", "ClusterCIDR " + candidates[i].Name + " selects it and is not known to be full, but it has not been served"
	}
	return cidrrange.WhyUnserved(candidates)
}
