package plugin

import (
	"cmp"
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
	"k8s.io/apimachinery/pkg/util/wait"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/retry"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	addressreport "mooring.dev/mooring/pkg/controller/address/report"
	"mooring.dev/mooring/pkg/kube"
)

const (
	releasePoll = 500 * time.Millisecond
	// holdPatience is how long release waits for the controller to see an edit. It covers a change of leader.
	holdPatience = 30 * time.Second
	// blockedPatience is how long a pool must say that the release is blocked. A status may be from before the user mended the cause.
	blockedPatience = 3 * time.Second
)

type releaseResult struct {
	DryRun   bool         `json:"dryRun,omitempty"`
	Released []releaseRow `json:"released"`
}

type releaseRow struct {
	Address string `json:"address"`
	Node    string `json:"node"`
	// To is the node that has the address afterwards, if any.
	To string `json:"to,omitempty"`

	// followsPod is true if the address serves with a pod, whose successor it is to follow.
	followsPod bool
}

func (r *releaseResult) describe(p printer) {
	for _, row := range r.Released {
		switch {
		case r.DryRun:
			p.line(fmt.Sprintf("Would take %s off node %s.", row.Address, row.Node))
		case row.To == "":
			p.line(fmt.Sprintf("%s is off node %s.", row.Address, row.Node))
		default:
			p.line(fmt.Sprintf("%s is off node %s. It is on node %s.", row.Address, row.Node, row.To))
		}
	}
	if len(r.Released) == 0 {
		p.line("No release is held.")
	}
}

func (p *plugin) releaseCommand() *cobra.Command {
	var timeout time.Duration
	r := &releaseResult{}
	command := &cobra.Command{
		Use: "release POOL [NODE...]", Short: "Confirm a held release: take the addresses off all or the named nodes, and pass them to any nodes that wait",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			ctx, cancel := watchtools.ContextWithOptionalTimeout(command.Context(), timeout)
			defer cancel()
			if err := p.release(ctx, r, objectName(args[0]), args[1:]); err != nil {
				return err
			}
			return p.out.print(r)
		},
	}
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "Show which addresses would be released")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "How long to wait; 0 is without limit")
	return command
}

func (p *plugin) release(ctx context.Context, r *releaseResult, pool string, nodeArgs []string) error {
	held, err := p.awaitHolds(ctx, pool)
	if err != nil {
		return err
	}
	r.Released, err = onNamedNodes(held, pool, nodeArgs)
	if err != nil || r.DryRun || len(r.Released) == 0 {
		return err
	}
	if err := p.confirmReleases(ctx, r.Released); err != nil {
		return err
	}
	return p.awaitReleases(ctx, pool, r.Released)
}

// poolAndRecords returns the pool, and its records in the order of their IPs.
func (p *plugin) poolAndRecords(ctx context.Context, name string) (*addresspool.Pool, []*v1alpha1.PublicAddress, error) {
	s := &snapshot{}
	if err := p.readAddresses(ctx, s); err != nil {
		return nil, nil, err
	}
	pool := addresspool.CompileAll(s.pools, p.leavingTaints).Get(name)
	switch {
	case pool == nil:
		return nil, nil, fmt.Errorf("there is no pool %q: see kubectl get addresspools", name)
	case pool.Spec.Paused:
		return nil, nil, fmt.Errorf("pool %s is paused, so it releases nothing", name)
	case pool.Err != nil:
		return nil, nil, fmt.Errorf("pool %s is invalid, so it releases nothing: %w", name, pool.Err)
	}
	return pool, slices.DeleteFunc(s.records, func(record *v1alpha1.PublicAddress) bool { return record.Spec.Pool != name }), nil
}

// awaitHolds returns the held addresses, once the controller has seen the pool's selector and the nodes' labels as they are now.
// A script may run release right after the edit, and must not be told that nothing is held.
func (p *plugin) awaitHolds(ctx context.Context, name string) (held []releaseRow, err error) {
	err = wait.PollUntilContextTimeout(ctx, releasePoll, holdPatience, true, func(ctx context.Context) (bool, error) {
		pool, records, err := p.poolAndRecords(ctx, name)
		if err != nil {
			return false, err
		}
		nodes, err := p.listNodes(ctx)
		held = heldRows(records)
		return err == nil && holdsAreCurrent(pool, records, nodes), err
	})
	if !wait.Interrupted(err) {
		return held, err
	}
	return nil, fmt.Errorf("nothing was released, because Mooring has not seen the last change to pool %s or its nodes: %s", name, p.whereToLook(ctx))
}

// whereToLook is for a wait that has run out, so ctx may have ended.
func (p *plugin) whereToLook(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if p.leaderIsMissing(ctx) {
		return "no replica of Mooring leads"
	}
	return "see kubectl mooring status"
}

func holdsAreCurrent(pool *addresspool.Pool, records []*v1alpha1.PublicAddress, nodes []*corev1.Node) bool {
	byName := make(map[string]*corev1.Node, len(nodes))
	for _, node := range nodes {
		byName[node.Name] = node
	}
	outdated := func(record *v1alpha1.PublicAddress) bool {
		node := byName[record.Status.NodeName]
		return node != nil && record.Status.Phase == v1alpha1.PhaseAttached && isHeld(record) == pool.Selects(node)
	}
	return pool.Status.ObservedGeneration == pool.Generation && !slices.ContainsFunc(records, outdated)
}

func heldRows(records []*v1alpha1.PublicAddress) []releaseRow {
	held := []releaseRow{}
	for _, record := range records {
		if isHeld(record) {
			held = append(held, releaseRow{Address: record.Name, Node: record.Status.NodeName, followsPod: servesWithPod(record)})
		}
	}
	return held
}

func servesWithPod(record *v1alpha1.PublicAddress) bool {
	return record.Status.Pod != nil && addressrecord.StatusOf(record).Serving() == metav1.ConditionTrue
}

func isHeld(record *v1alpha1.PublicAddress) bool {
	return record.Status.NodeName != "" && meta.IsStatusConditionTrue(record.Status.Conditions, v1alpha1.ConditionReleaseHeld)
}

// onNamedNodes fails if any named node is not held, so that a typo releases nothing. Without names, it returns every row.
func onNamedNodes(held []releaseRow, pool string, nodeArgs []string) (named []releaseRow, err error) {
	if len(nodeArgs) == 0 {
		return held, nil
	}
	for _, arg := range nodeArgs {
		node := objectName(arg)
		i := slices.IndexFunc(held, func(row releaseRow) bool { return row.Node == node })
		if i < 0 {
			return nil, fmt.Errorf("pool %s holds no release for node %q, so nothing was released; see kubectl mooring why %[2]s", pool, node)
		}
		if !slices.Contains(named, held[i]) {
			named = append(named, held[i])
		}
	}
	return named, nil
}

// confirmReleases annotates each record. The pool's annotation would also release nodes that are deselected a moment later.
func (p *plugin) confirmReleases(ctx context.Context, rows []releaseRow) error {
	client := p.mooring.MooringV1alpha1().PublicAddresses()
	for _, row := range rows {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			record, err := client.Get(ctx, row.Address, metav1.GetOptions{})
			if err == nil && isHeld(record) && record.Status.NodeName == row.Node {
				_, err = kube.SetAnnotation(ctx, client, record, v1alpha1.ConfirmReleaseAnnotation, new("true"))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitReleases waits until each address has come to rest away from its node, and notes where it is then.
func (p *plugin) awaitReleases(ctx context.Context, name string, rows []releaseRow) error {
	const goesOn = "The release stays confirmed, and Mooring goes on with it"
	byName := map[string]*v1alpha1.PublicAddress{}
	// An address that has left its holder is put back if the new node cannot take it.
	pending := func(row releaseRow) bool {
		record := byName[row.Address]
		if record == nil {
			return false
		}
		stillHeld := isHeld(record) && record.Status.NodeName == row.Node
		return stillHeld || addressrecord.StatusOf(record).Moving() || (row.followsPod && !servesWithPod(record))
	}
	lastUnblocked := time.Now()
	err := wait.PollUntilContextCancel(ctx, releasePoll, true, func(ctx context.Context) (bool, error) {
		pool, records, err := p.poolAndRecords(ctx, name)
		if err != nil {
			return false, err
		}
		clear(byName)
		for _, record := range records {
			byName[record.Name] = record
		}
		done := !slices.ContainsFunc(rows, pending)
		blocked := addressreport.MessageFor(pool.AddressPool, addressreport.ReleaseBlocked)
		if pool.FollowsPods() {
			// After the last address, no release is left to be blocked.
			blocked = cmp.Or(blocked, addressreport.MessageFor(pool.AddressPool, addressreport.PodNotServed))
		}
		if blocked == "" {
			lastUnblocked = time.Now()
		} else if !done && time.Since(lastUnblocked) >= blockedPatience {
			return false, fmt.Errorf("%s. %s once the cause is mended", strings.TrimSuffix(blocked, "."), goesOn)
		}
		return done, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("stopped waiting (%w). %s: %s", ctx.Err(), goesOn, p.whereToLook(ctx))
	}
	if err != nil {
		return err
	}
	for i, row := range rows {
		if record := byName[row.Address]; record != nil {
			rows[i].To = record.Status.NodeName
			err = errors.Join(err, releaseFailure(row, record))
		}
	}
	return err
}

func releaseFailure(row releaseRow, record *v1alpha1.PublicAddress) error {
	if record.Status.NodeName == row.Node {
		return fmt.Errorf("%s stays on node %s, which the pool selects again", row.Address, row.Node)
	}
	if loss := addressrecord.StatusOf(record).Loss(); loss != nil {
		return fmt.Errorf("%s has left node %s and is lost: %s", row.Address, row.Node, loss.Message)
	}
	return nil
}
