package plugin

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/resource"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressplan "mooring.dev/mooring/pkg/controller/address/plan"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	addressreport "mooring.dev/mooring/pkg/controller/address/report"
	"mooring.dev/mooring/pkg/kube"
)

type planResult struct {
	Changes []plannedChange        `json:"changes"`
	Waiting []v1alpha1.WaitingNode `json:"waiting"`
	Notes   []string               `json:"notes,omitempty"`
}

type plannedChange struct {
	Action  addressplan.Verb `json:"action"`
	Address string           `json:"address"`
	Pool    string           `json:"pool"`
	From    string           `json:"from,omitempty"`
	To      string           `json:"to,omitempty"`
	Reason  string           `json:"reason"`
}

func (p *plugin) planCommand() *cobra.Command {
	var files resource.FilenameOptions
	var offline bool
	var source *cloudFlags
	command := &cobra.Command{
		Use: "plan -f FILE", Short: "Show what applying a pool would attach, move and release", Args: arguments(0),
		Long: "Show what applying a pool would attach, move and release. Nothing is changed.\n\n" +
			"For a new pool or a changed addressSelector, the cloud is read with your own credentials.",
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			if err := source.validate(); err != nil {
				return err
			}
			s, err := p.snapshot(ctx)
			if err != nil {
				return err
			}
			newAddresses, err := p.proposePools(ctx, s, &files)
			if err != nil {
				return err
			}
			p.readPods(ctx, s)
			state, r := s.state(), &planResult{Changes: []plannedChange{}, Waiting: []v1alpha1.WaitingNode{}}
			if newAddresses && offline {
				r.Notes = append(r.Notes, "The cloud was not read, so addresses that are in no pool yet are left out.")
			} else if newAddresses {
				if err := source.readCloud(ctx, state); err != nil {
					return fmt.Errorf("reading the cloud (--offline plans without it): %w", err)
				}
			}
			r.forecast(state, s.publishedVerdicts())
			return p.out.print(r)
		},
	}
	flags := command.Flags()
	flags.StringSliceVarP(&files.Filenames, "filename", "f", nil, "Files or folders with AddressPools; - is standard input")
	flags.BoolVar(&offline, "offline", false, "Do not read the cloud; consider only the addresses that have a PublicAddress")
	source = addCloudFlags(command)
	return command
}

func (r *planResult) forecast(state *addressplan.State, published map[string]addressplan.Verdict) {
	orders, last := addressplan.Forecast(state)
	for _, order := range orders {
		if order.From != nil || order.To != nil {
			from, to := addressrecord.NodeName(order.From), addressrecord.NodeName(order.To)
			r.Changes = append(r.Changes, plannedChange{order.Verb, order.Address.String(), order.Pool, from, to, order.Reason})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(last.Verdicts)) {
		verdict := last.Verdicts[name]
		if verdict.Cause == addressplan.CauseNoPod {
			continue
		}
		if known, ok := published[name]; ok && verdict.Cause == addressplan.CauseNotRunning {
			verdict = known
		}
		r.Waiting = append(r.Waiting, v1alpha1.WaitingNode{NodeName: name, Reason: string(verdict.Cause), Message: verdict.Message})
	}
	for _, note := range overlaps(state.Pools, state.Listing.Addresses) {
		r.Notes = append(r.Notes, "Overlap: "+note+".")
	}
	reports := addressreport.Make(last).Pools
	for _, pool := range state.Pools.All {
		if ready := reports[pool.Name].Ready; ready != nil && ready.Reason != "Ready" {
			r.Notes = append(r.Notes, fmt.Sprintf("Pool %s: %s.", pool.Name, ready.Message))
		}
		if held := reports[pool.Name].Held; held > 0 {
			outcome := "keep their addresses until you confirm the release"
			if hold := pool.Spec.ReleaseHold; hold != nil {
				outcome = fmt.Sprint("lose their addresses after the releaseHold of ", hold.Duration)
			}
			r.Notes = append(r.Notes, fmt.Sprintf("Pool %s: %d holders would not be selected, and would %s.", pool.Name, held, outcome))
		}
		for _, problem := range reports[pool.Name].Degraded {
			if problem.Reason == addressreport.AddressesUnmatched || problem.Reason == addressreport.NoInternetRoute {
				r.Notes = append(r.Notes, fmt.Sprintf("Pool %s would be degraded: %s.", pool.Name, problem.Message))
			}
		}
		if key := pool.Spec.Taints.UntilAssigned; key != "" && reports[pool.Name].Waiting > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("Pool %s: its waiting nodes would have the taint %s.", pool.Name, key))
		}
		if count := wouldReserve(pool, reports[pool.Name], state); count > 0 {
			r.Notes = append(r.Notes,
				fmt.Sprintf("Pool %s: the reserve controller would reserve %d more addresses, and Mooring never gives one back.", pool.Name, count))
		}
		if pool.HasPods() {
			r.Notes = append(r.Notes, podNotes(pool, state, last)...)
		}
		if slices.ContainsFunc(state.Nodes, func(n *corev1.Node) bool {
			return n.Labels[v1alpha1.PoolLabel] == pool.Name && (!kube.NodeReady(n) || kube.NodeLeaving(n, state.LeavingTaints))
		}) {
			r.Notes = append(r.Notes, fmt.Sprintf("Pool %s: moves that wait for a timer or a drain are not shown.", pool.Name))
		}
	}
	for _, ip := range slices.SortedFunc(maps.Keys(state.Records), netip.Addr.Compare) {
		switch record := state.Records[ip]; {
		case addressrecord.Staged(record):
			r.Notes = append(r.Notes, fmt.Sprintf("%s would be staged: it is not approved, so it is not given out.", ip))
		case addressrecord.Unapproved(record) && record.Status.NodeName != "":
			r.Notes = append(r.Notes, fmt.Sprintf("%s would not be approved: it stays with node %s, and leaves the pool's DNS name while an approved address is serving.", ip, record.Status.NodeName))
		case !addressrecord.RetiringSince(record).IsZero() && record.Status.NodeName != "":
			r.Notes = append(r.Notes, fmt.Sprintf("%s would be retiring: it no longer matches its pool, and stays with node %s.", ip, record.Status.NodeName))
		}
	}
}

func wouldReserve(pool *addresspool.Pool, report *addressreport.Pool, state *addressplan.State) int {
	if pool.Spec.Reserve == nil || pool.Spec.Paused || report.Ready == nil {
		return 0
	}
	tagged, elsewhere := 0, 0
	for ip, address := range state.Listing.Addresses {
		if !pool.Matches(&address) {
			continue
		}
		tagged++
		if record := state.Records[ip]; record != nil && record.Spec.Pool != pool.Name && record.Status.Target != nil {
			elsewhere++
		}
	}
	planned := pool.DeepCopy()
	planned.Status = report.Status(&pool.Status, state.Now)
	return addresspool.ReserveGoal(planned, elsewhere) - tagged
}

func (r *planResult) describe(p printer) {
	if len(r.Changes) == 0 {
		p.line("No address would be attached, moved or released.")
	}
	table(p, "ACTION ADDRESS POOL FROM TO REASON", r.Changes, func(c plannedChange) []string {
		return []string{string(c.Action), c.Address, c.Pool, c.From, c.To, c.Reason}
	})
	waitingTable(p, "WAITING", r.Waiting)
	for _, note := range r.Notes {
		p.line(note)
	}
}
