package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressplan "mooring.dev/mooring/pkg/controller/address/plan"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
)

type statusResult struct {
	NoLeader  bool                   `json:"noLeader,omitempty"`
	Pools     []poolRow              `json:"pools"`
	Addresses []addressRow           `json:"addresses"`
	Waiting   []v1alpha1.WaitingNode `json:"waiting"`
	Pods      []podRow               `json:"pods,omitempty"`
	Gateways  []gatewayRow           `json:"gateways,omitempty"`
	Ranges    []rangeRow             `json:"ranges,omitempty"`
	// WithoutPodCIDR is empty in a cluster without ranges.
	WithoutPodCIDR []v1alpha1.WaitingNode `json:"withoutPodCIDR,omitempty"`
	NodeGroups     []nodeGroupRow         `json:"nodeGroups,omitempty"`
	Warnings       []warning              `json:"warnings,omitempty"`

	noPoolCRD bool
}

type poolRow struct {
	Name         string `json:"name"`
	Total        int32  `json:"total"`
	Assigned     int32  `json:"assigned"`
	Free         int32  `json:"free"`
	Foreign      int32  `json:"foreign"`
	WaitingNodes int32  `json:"waitingNodes"`
	Serving      int32  `json:"serving"`
	Staged       int32  `json:"staged,omitempty"`
	Status       string `json:"status"`
	Message      string `json:"message,omitempty"`
}

type addressRow struct {
	Address string                `json:"address"`
	Pool    string                `json:"pool"`
	Phase   v1alpha1.AddressPhase `json:"phase"`
	Node    string                `json:"node,omitempty"`
	Zone    string                `json:"zone,omitempty"`
	Note    string                `json:"note,omitempty"`
}

// ErrDegraded has an exit code of its own.
var ErrDegraded = errors.New("degraded")

const watchPeriod = 2 * time.Second

func (p *plugin) statusCommand() *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use: "status [POOL]", Short: "Show pools, addresses, their holders and pods, pod CIDR ranges, and the nodes that wait or are outdated",
		Long: "Show pools, addresses, their holders and pods, pod CIDR ranges, and the nodes that wait or are outdated.\n\nIt exits with 3 if a pool is degraded, and with 1 if no replica leads or on any other error.",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			for ctx, shown := command.Context(), ""; ; {
				var text strings.Builder
				err := p.status(ctx, printer{&text, p.out.format}, args)
				if text.String() != shown && text.Len() > 0 {
					if shown = text.String(); watch {
						p.progress.line("--- " + time.Now().Format(time.TimeOnly))
					}
					fmt.Fprint(p.out, shown)
				}
				if !watch || shown == "" {
					return err
				}
				if text.Len() == 0 && ctx.Err() == nil {
					p.progress.line("error: " + err.Error())
				}
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(watchPeriod):
				}
			}
		},
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Show it again whenever it has changed")
	return command
}

func (p *plugin) status(ctx context.Context, out printer, poolArgs []string) error {
	s, err := p.snapshot(ctx)
	if err != nil {
		return err
	}
	r := s.status()
	if r.NodeGroups, err = p.nodeGroupRows(ctx); err != nil {
		return err
	}
	r.Warnings, r.NoLeader = p.warnings(ctx, s, p.namespace()), p.leaderIsMissing(ctx)
	if len(poolArgs) > 0 {
		if err := r.keepOnly(s, objectName(poolArgs[0])); err != nil {
			return err
		}
	}
	if err = out.print(r); r.NoLeader {
		return errors.New("no replica of Mooring leads")
	}
	for _, pool := range s.pools {
		if degraded := trueCondition(pool, v1alpha1.ConditionDegraded); degraded != nil && slices.ContainsFunc(r.Pools, func(row poolRow) bool { return row.Name == pool.Name }) {
			err = errors.Join(err, fmt.Errorf("pool %s is %w: %s", pool.Name, ErrDegraded, degraded.Reason))
		}
	}
	return err
}

func (r *statusResult) keepOnly(s *snapshot, name string) error {
	pool := addresspool.CompileAll(s.pools, s.leavingTaints).Get(name)
	if pool == nil {
		return fmt.Errorf("there is no pool %q: see kubectl get addresspools", name)
	}
	*r = statusResult{
		NoLeader:  r.NoLeader,
		Pools:     slices.DeleteFunc(r.Pools, func(row poolRow) bool { return row.Name != name }),
		Addresses: slices.DeleteFunc(r.Addresses, func(row addressRow) bool { return row.Pool != name }),
		Waiting:   slices.DeleteFunc(r.Waiting, func(row v1alpha1.WaitingNode) bool { return !pool.Selects(s.node(row.NodeName)) }),
		Pods:      slices.DeleteFunc(r.Pods, func(row podRow) bool { return row.Pool != name }),
		Gateways:  slices.DeleteFunc(r.Gateways, func(row gatewayRow) bool { return row.Pool != name }),
		Warnings:  slices.DeleteFunc(r.Warnings, func(w warning) bool { return w.Subject != "Pool "+name }),
	}
	return nil
}

func (s *snapshot) status() *statusResult {
	r := &statusResult{Pools: []poolRow{}, Addresses: []addressRow{}, Waiting: []v1alpha1.WaitingNode{}, noPoolCRD: s.noPoolCRD}
	for _, pool := range s.pools {
		r.Pools = append(r.Pools, poolRowOf(pool))
	}
	zones := map[string]string{}
	for _, node := range s.nodes {
		zones[node.Name] = node.Labels[corev1.LabelTopologyZone]
	}
	for _, record := range s.records {
		holder := record.Status.NodeName
		r.Addresses = append(r.Addresses, addressRow{record.Name, record.Spec.Pool, record.Status.Phase, holder, zones[holder], noteOn(record)})
	}
	verdicts := s.verdicts()
	r.Pods, r.Gateways = s.podRows(verdicts), s.gatewayRows()
	for _, node := range s.nodes {
		if verdict, ok := verdicts[node.Name]; ok && verdict.Cause != addressplan.CauseLeaving && verdict.Cause != addressplan.CauseNoPod {
			r.Waiting = append(r.Waiting, v1alpha1.WaitingNode{NodeName: node.Name, Reason: string(verdict.Cause), Message: verdict.Message})
		}
		if len(s.ranges) > 0 && len(node.Spec.PodCIDRs) == 0 {
			reason, message := s.whyNoPodCIDR(node)
			r.WithoutPodCIDR = append(r.WithoutPodCIDR, v1alpha1.WaitingNode{NodeName: node.Name, Reason: reason, Message: "no pod CIDR: " + message})
		}
	}
	r.Ranges = s.rangeRows()
	return r
}

// unseen is the status of a pool whose spec Mooring has not looked at.
const unseen = "Unseen"

func poolRowOf(pool *v1alpha1.AddressPool) poolRow {
	status := pool.Status
	row := poolRow{pool.Name, status.Total, status.Assigned, status.Free, status.Foreign, status.WaitingNodes, status.Serving, status.Staged, unseen, "Mooring has not looked at this spec yet"}
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready != nil && status.ObservedGeneration == pool.Generation {
		row.Status, row.Message = ready.Reason, ready.Message
	}
	if status.Serving < status.Assigned && row.Status != unseen {
		row.Message += fmt.Sprintf(", serving: %d", status.Serving)
	}
	if status.Staged > 0 && row.Status != unseen {
		row.Message += fmt.Sprintf(", staged: %d", status.Staged)
	}
	if degraded := trueCondition(pool, v1alpha1.ConditionDegraded); degraded != nil && trueCondition(pool, v1alpha1.ConditionReady) != nil {
		row.Status, row.Message = degraded.Type, degraded.Message
	} else if degraded != nil {
		row.Message += "; " + degraded.Message
	}
	for _, kind := range []string{v1alpha1.ConditionFailoverPaused, v1alpha1.ConditionReleaseHeld} {
		if c := trueCondition(pool, kind); c != nil {
			row.Message += "; " + c.Message
		}
	}
	return row
}

// trueCondition returns nil unless the pool has the condition, and it is true.
func trueCondition(pool *v1alpha1.AddressPool, kind string) *metav1.Condition {
	if c := meta.FindStatusCondition(pool.Status.Conditions, kind); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	return nil
}

// unnoted are the conditions whose messages are left out of a note.
var unnoted = []string{
	v1alpha1.ConditionMoveRefused, v1alpha1.ConditionRecorded, v1alpha1.ConditionApproved, v1alpha1.ConditionServing, v1alpha1.ConditionReachable,
}

// noteOn is what is out of the ordinary about an address.
func noteOn(record *v1alpha1.PublicAddress) string {
	var notes []string
	for _, c := range record.Status.Conditions {
		ordinary := c.Reason == string(v1alpha1.PhaseAttached) || c.Reason == string(v1alpha1.PhaseFree)
		if !ordinary && !slices.Contains(unnoted, c.Type) {
			notes = append(notes, c.Message)
		}
	}
	if addressrecord.Staged(record) {
		notes = append(notes, "staged: not approved, so it is not given out")
	} else if addressrecord.Unapproved(record) && record.Status.Phase != v1alpha1.PhaseForeign {
		notes = append(notes, "not approved, so it will be staged once it is free")
	}
	if addressrecord.AsksToGive(record) {
		notes = append(notes, "to be given to another cluster")
	} else if addressrecord.StatusOf(record).Given() {
		notes = append(notes, "given to another cluster")
	}
	if pod := record.Status.Pod; pod != nil {
		notes = append(notes, "bound to pod "+pod.Name)
	} else if claimant := record.Status.Claimant; claimant != nil {
		notes = append(notes, "pod "+addresspool.ClaimantName(claimant)+" gets it when it next starts")
	}
	switch status := record.Status; {
	case status.Phase == v1alpha1.PhaseFree && addressrecord.StatusOf(record).Orphaned():
		notes = append(notes, "its holder "+addressrecord.NodeName(status.Former)+" has gone, and no node has taken its place")
	case status.Pod == nil && status.NodeName != "" && addressrecord.StatusOf(record).Serving() == metav1.ConditionFalse:
		notes = append(notes, "not serving")
	}
	return strings.Join(notes, "; ")
}

func (r *statusResult) describe(p printer) {
	if r.NoLeader {
		p.line(noLeader)
	}
	switch {
	case r.noPoolCRD:
		p.line("No address pools: the CRD addresspools.mooring.dev is not installed.")
	case len(r.Pools) == 0:
		p.line("No address pools.")
	}
	table(p, "POOL TOTAL ASSIGNED FREE FOREIGN WAITING STATUS MESSAGE", r.Pools, func(row poolRow) []string {
		return []string{row.Name, fmt.Sprint(row.Total), fmt.Sprint(row.Assigned), fmt.Sprint(row.Free), fmt.Sprint(row.Foreign), fmt.Sprint(row.WaitingNodes), row.Status, row.Message}
	})
	table(p, "ADDRESS POOL PHASE NODE ZONE NOTE", r.Addresses, func(row addressRow) []string {
		return []string{row.Address, row.Pool, string(row.Phase), row.Node, row.Zone, row.Note}
	})
	gatewayTable(p, r.Gateways)
	podTable(p, r.Pods)
	waitingTable(p, "WAITING", r.Waiting)
	rangeTable(p, r.Ranges)
	waitingTable(p, "NO-POD-CIDR", r.WithoutPodCIDR)
	nodeGroupTables(p, r.NodeGroups)
	for _, w := range r.Warnings {
		p.line("Warning: " + w.Subject + ": " + w.Message)
	}
}

func waitingTable(p printer, heading string, nodes []v1alpha1.WaitingNode) {
	table(p, heading+" REASON MESSAGE", nodes, func(row v1alpha1.WaitingNode) []string { return []string{row.NodeName, row.Reason, row.Message} })
}
