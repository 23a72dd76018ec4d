package addressplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/internal/condition"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// maxTroubled bounds the size of a pool's status.
const maxTroubled = 100

// Report sums up one pool.
type Report struct {
	// UID and Generation are those that were planned on.
	UID        types.UID
	Generation int64
	// Phases counts the pool's addresses.
	Phases map[v1alpha1.AddressPhase]int
	// Waiting counts the selected nodes that lack an address and are not leaving.
	Waiting        int
	FailoverPaused bool
	// Ready is nil until the cloud has answered for this generation.
	Ready *metav1.Condition
	// Cleared is true for a deleted pool that has left no record and no mark on a node.
	Cleared bool

	selected  int
	troubled  []v1alpha1.WaitingNode
	causes    map[Cause]*waiters
	taintKeys sets.Set[string]
}

// waiters are the nodes that wait for one cause.
type waiters struct {
	count   int
	example string
}

func (p *planner) reportPools() {
	labelled, tainted := sets.New[string](), sets.New[string]()
	for _, n := range p.Nodes {
		labelled.Insert(n.Labels[v1alpha1.PoolLabel])
		tainted.Insert(managedTaints(n)...)
	}
	recorded := sets.New[string]()
	for _, s := range p.slots {
		if s.record != nil {
			recorded.Insert(s.record.Spec.Pool)
		}
		if s.pool != nil && (s.status.Target != nil || !p.retiring(s)) {
			p.plan.Pools[s.pool.Name].Phases[s.phase()]++
		}
	}
	for _, n := range p.selected {
		for _, pool := range n.pools {
			p.plan.Pools[pool.Name].count(n)
		}
	}
	for _, pool := range p.Pools {
		r := p.plan.Pools[pool.Name]
		r.UID, r.Generation, r.Ready = pool.UID, pool.Generation, p.readiness(pool, r)

		r.taintKeys = sets.New(pool.Status.TaintKeys...).Insert(pool.TaintKeys()...).Intersection(tainted)
		for _, other := range p.Pools {
			if other.Live() {
				r.taintKeys.Delete(other.TaintKeys()...)
			}
		}
		r.Cleared = pool.DeletionTimestamp != nil && !recorded.Has(pool.Name) && !labelled.Has(pool.Name) && len(r.taintKeys) == 0
		r.taintKeys.Insert(pool.TaintKeys()...)
	}
}

func (s *slot) phase() v1alpha1.AddressPhase {
	switch {
	case s.listed == nil || s.status.Target != nil || s.status.Moving():
		return cmp.Or(s.status.Phase, v1alpha1.PhaseFree)
	case s.listed.Binding.InUse():
		return v1alpha1.PhaseForeign
	default:
		return v1alpha1.PhaseFree
	}
}

func (r *Report) count(n *node) {
	r.selected++
	if n.holds || n.leaving {
		return
	}
	r.Waiting++
	if cause := n.verdict.Cause; !cause.Transient() && cause != CauseExhausted && len(r.troubled) < maxTroubled {
		r.troubled = append(r.troubled, v1alpha1.WaitingNode{NodeName: n.Name, Reason: string(cause), Message: n.verdict.Message})
	}
	if r.causes == nil {
		r.causes = map[Cause]*waiters{}
	}
	if r.causes[n.verdict.Cause] == nil {
		r.causes[n.verdict.Cause] = &waiters{example: n.Name + ": " + n.verdict.Message}
	}
	r.causes[n.verdict.Cause].count++
}

func (r *Report) total() (total int) {
	for _, count := range r.Phases {
		total += count
	}
	return total
}

func (p *planner) readiness(pool *Pool, r *Report) *metav1.Condition {
	c := &metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse}
	counts := fmt.Sprintf("%d of the region's %d addresses, %d of the cluster's %d nodes", r.total(), len(p.Listing.Addresses), r.selected, len(p.Nodes))
	switch {
	case pool.DeletionTimestamp != nil:
		c.Reason, c.Message = "Deleting", "the pool is being deleted"
	case pool.Err != nil:
		c.Reason, c.Message = "InvalidSpec", pool.Err.Error()
	case p.Listing.Err != nil:
		c.Reason, c.Message = string(CauseCloudError), p.Listing.Err.Error()
	case p.WriteErr != nil:
		c.Reason, c.Message = "CannotRecord", p.WriteErr.Error()
	case !p.listedFor(pool):
		return nil
	case r.total() == 0:
		c.Reason, c.Message = "NoAddresses", "addressSelector matches nothing: the pool has "+counts
	case r.selected == 0:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "NoNodes", "nodeSelector matches nothing: the pool has "+counts
	case pool.Spec.Paused:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Paused", "the pool adopts and reports, but changes nothing in the cloud"
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Ready", fmt.Sprintf("addresses: %d, selected nodes: %d", r.total(), r.selected)
	}
	if pool.Live() && p.Listing.Err == nil {
		c.Message += p.unlisted(pool) + p.unsupported(pool)
	}
	return c
}

func (p *planner) unsupported(pool *Pool) string {
	for ip, address := range p.Listing.Addresses {
		if ip.Is6() && pool.selectsAddress(new(address)) {
			return "; IPv6 is not supported, so the IPv6 addresses that match are left out"
		}
	}
	return ""
}

// unlisted points out a mistyped IP, which would otherwise just make the pool smaller.
func (p *planner) unlisted(pool *Pool) string {
	var missing []string
	for ip := range pool.addresses {
		if _, ok := p.Listing.Addresses[ip]; !ok {
			missing = append(missing, ip.String())
		}
	}
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("; %d of the listed addresses not reserved in this region, such as %s", len(missing), slices.Min(missing))
}

// Status returns the status that the pool should have. It needs r.Ready.
func (r *Report) Status(previous *v1alpha1.AddressPoolStatus, now time.Time) v1alpha1.AddressPoolStatus {
	status := v1alpha1.AddressPoolStatus{
		Total:              int32(r.total()),
		Assigned:           int32(r.Phases[v1alpha1.PhaseAttached]),
		Free:               int32(r.Phases[v1alpha1.PhaseFree]),
		Foreign:            int32(r.Phases[v1alpha1.PhaseForeign]),
		WaitingNodes:       int32(r.Waiting),
		Waiting:            r.troubled,
		TaintKeys:          sets.List(r.taintKeys),
		ObservedGeneration: r.Generation,
		Conditions:         slices.Clone(previous.Conditions),
	}
	set := func(c metav1.Condition) {
		c.ObservedGeneration, c.LastTransitionTime = r.Generation, metav1.NewTime(now)
		condition.Set(&status.Conditions, c, now)
	}
	set(*r.Ready)
	set(r.waitingCondition())
	if r.FailoverPaused {
		set(metav1.Condition{Type: v1alpha1.ConditionFailoverPaused, Status: metav1.ConditionTrue, Reason: "MostHoldersNotReady",
			Message: "most holders are not Ready, so only those that the cloud shows as stopped fail over"})
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionFailoverPaused)
	}
	return status
}

func (r *Report) waitingCondition() metav1.Condition {
	if r.Waiting == 0 {
		return metav1.Condition{Type: v1alpha1.ConditionNodesWaiting, Status: metav1.ConditionFalse, Reason: "NoneWaiting", Message: "no node waits for an address"}
	}
	causes := slices.SortedFunc(maps.Keys(r.causes), func(a, b Cause) int {
		return cmp.Or(trueFirst(!a.Transient(), !b.Transient()), cmp.Compare(r.causes[b].count, r.causes[a].count), cmp.Compare(a, b))
	})
	parts := make([]string, len(causes))
	for i, cause := range causes {
		parts[i] = fmt.Sprintf("%d %s (%s)", r.causes[cause].count, cause, r.causes[cause].example)
	}
	return metav1.Condition{Type: v1alpha1.ConditionNodesWaiting, Status: metav1.ConditionTrue, Reason: string(causes[0]), Message: strings.Join(parts, "; ")}
}
