package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/retry"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

type releaseResult struct {
	DryRun   bool         `json:"dryRun,omitempty"`
	Released []releaseRow `json:"released"`
}

type releaseRow struct {
	Address string `json:"address"`
	Node    string `json:"node"`
}

func (r *releaseResult) describe(p printer) {
	for _, row := range r.Released {
		if r.DryRun {
			p.line(fmt.Sprintf("Would take %s off node %s.", row.Address, row.Node))
		} else {
			p.line(fmt.Sprintf("%s is off node %s.", row.Address, row.Node))
		}
	}
	if len(r.Released) == 0 {
		p.line("No release is held.")
	}
}

func (p *plugin) releaseCommand() *cobra.Command {
	var timeout time.Duration
	r := &releaseResult{Released: []releaseRow{}}
	command := &cobra.Command{
		Use: "release POOL [NODE...]", Short: "Confirm a held release: take the addresses off all or the named nodes, and pass them to any nodes that wait",
		RunE: func(command *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			ctx, cancel := watchtools.ContextWithOptionalTimeout(command.Context(), timeout)
			defer cancel()
			if err = p.findHeld(ctx, r, objectName(args[0]), args[1:]); err == nil && !r.DryRun {
				err = p.release(ctx, objectName(args[0]), r.Released)
			}
			if err != nil {
				return err
			}
			return p.out.print(r)
		},
	}
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "Show which addresses would be released")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "How long to wait; 0 is without limit")
	return command
}

// findHeld fails if any named node is not held, so that a typo releases nothing.
func (p *plugin) findHeld(ctx context.Context, r *releaseResult, poolName string, nodeArgs []string) error {
	pool, err := p.mooring.MooringV1alpha1().AddressPools().Get(ctx, poolName, metav1.GetOptions{})
	switch {
	case kube.Gone(err):
		return fmt.Errorf("there is no pool %q: see kubectl get addresspools", poolName)
	case err != nil:
		return err
	case pool.Spec.Paused:
		return fmt.Errorf("pool %s is paused, so it releases nothing", poolName)
	}
	held, err := p.heldAddresses(ctx, poolName)
	if err != nil || len(nodeArgs) == 0 {
		r.Released = append(r.Released, held...)
		return err
	}
	for _, arg := range nodeArgs {
		i := slices.IndexFunc(held, func(row releaseRow) bool { return row.Node == objectName(arg) })
		if i < 0 {
			return fmt.Errorf("pool %s holds no release for node %q, so nothing was released; see kubectl mooring why %[2]s", poolName, objectName(arg))
		}
		if !slices.Contains(r.Released, held[i]) {
			r.Released = append(r.Released, held[i])
		}
	}
	return nil
}

func (p *plugin) heldAddresses(ctx context.Context, pool string) (held []releaseRow, err error) {
	records, err := p.mooring.MooringV1alpha1().PublicAddresses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, record := range records.Items {
		if record.Spec.Pool == pool && isHeld(addressrecord.UnlessRestored(&record)) {
			held = append(held, releaseRow{record.Name, record.Status.NodeName})
		}
	}
	return held, nil
}

func isHeld(record *v1alpha1.PublicAddress) bool {
	return record.Status.NodeName != "" && meta.IsStatusConditionTrue(record.Status.Conditions, v1alpha1.ConditionReleaseHeld)
}

// release confirms each address by itself. The pool's annotation would also release nodes that are deselected a moment later.
func (p *plugin) release(ctx context.Context, pool string, rows []releaseRow) error {
	client := p.mooring.MooringV1alpha1().PublicAddresses()
	for _, row := range rows {
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			record, err := client.Get(ctx, row.Address, metav1.GetOptions{})
			if err == nil && isHeld(record) && record.Status.NodeName == row.Node {
				_, err = kube.SetAnnotation(ctx, client, record, v1alpha1.ConfirmReleaseAnnotation, new("true"))
			}
			return err
		}); err != nil {
			return err
		}
	}
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		held, err := p.heldAddresses(ctx, pool)
		return !slices.ContainsFunc(held, func(row releaseRow) bool { return slices.Contains(rows, row) }), err
	})
	if err != nil {
		return fmt.Errorf("stopped waiting (%w); the release is confirmed, and Mooring goes on with it: see kubectl mooring status", err)
	}
	for _, row := range rows {
		if record, err := client.Get(ctx, row.Address, metav1.GetOptions{}); err == nil && record.Status.NodeName == row.Node {
			return fmt.Errorf("%s stays on node %s, which the pool selects again", row.Address, row.Node)
		}
	}
	return nil
}
