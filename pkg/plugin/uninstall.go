package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	atlassianv1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addresspublish "mooring.dev/mooring/pkg/controller/address/publish"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

type uninstallation struct {
	DryRun  bool     `json:"dryRun,omitempty"`
	Cleared []string `json:"cleared"`
	// Notes are what is left for the user to do.
	Notes []string `json:"notes,omitempty"`
}

func (u *uninstallation) describe(p printer) {
	verb := "Cleared "
	if u.DryRun {
		verb = "Would clear "
	}
	for _, what := range u.Cleared {
		p.line(verb + what)
	}
	if len(u.Cleared) == 0 {
		p.line("There is nothing to clear.")
	}
	for _, note := range u.Notes {
		p.line(note)
	}
	p.line("Addresses, DNS records, pod CIDRs and labels stay as they are.")
}

func (p *plugin) uninstallCommand() *cobra.Command {
	u := &uninstallation{Cleared: []string{}}
	command := &cobra.Command{Use: "uninstall", Short: "Clear the finalizers and taints of a Mooring that is stopped", Args: arguments(0)}
	command.Flags().BoolVar(&u.DryRun, "dry-run", false, "Check that Mooring has no work left, and show what would be cleared")
	name := deploymentFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		if err := p.checkStopped(ctx, *name); err != nil && !u.DryRun {
			return err
		}
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return p.uninstall(ctx, u) }); err != nil {
			return err
		}
		return p.out.print(u)
	}
	return command
}

// checkStopped looks at the named installation, the default one, and each that the chart has made.
func (p *plugin) checkStopped(ctx context.Context, name string) error {
	services, err := p.kube.CoreV1().Services("").List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/part-of=mooring"})
	if err != nil {
		return err
	}
	candidates := [][2]string{{p.namespace(), name}, {defaultNamespace, defaultDeployment}}
	for _, service := range services.Items {
		candidates = append(candidates, [2]string{service.Namespace, service.Name})
	}
	for _, candidate := range candidates {
		i, err := p.findInstallation(ctx, candidate[0], candidate[1])
		if err != nil {
			return err
		}
		leader, err := p.leader(ctx, i)
		if err != nil {
			return err
		}
		if leader != "" || (i.deployment != nil && i.deployment.Status.Replicas > 0) {
			return fmt.Errorf("the Deployment %s/%s still runs, and would put everything back: uninstall it or scale it to zero first", i.namespace, i.name)
		}
	}
	return nil
}

func (p *plugin) uninstall(ctx context.Context, u *uninstallation) error {
	s, err := p.snapshot(ctx)
	if err != nil {
		return err
	}
	requests, err := p.mooring.AtlassianV1().CycleNodeRequests("").List(ctx, metav1.ListOptions{})
	// The CRD comes only with the controllers that use it.
	if apierrors.IsNotFound(err) {
		err = nil
	} else if err != nil {
		return err
	}
	if err := unfinishedWork(s, requests.Items); err != nil {
		return err
	}
	// Taints first, because a deleted pool goes with its finalizer, and it alone says which they are.
	if err := p.clearTaints(ctx, s, u); err != nil {
		return err
	}
	for _, pool := range s.pools {
		err = cmp.Or(err, clearFinalizer(ctx, u, p.mooring.MooringV1alpha1().AddressPools(), "AddressPool", pool, v1alpha1.PoolFinalizer))
	}
	leases, listErr := p.kube.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=node-ipam-controller"})
	if err = cmp.Or(err, listErr); err == nil && slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool { return holder(&lease) != "" }) {
		s.ranges, u.Notes = nil, append(u.Notes, "The ClusterCIDRs keep their finalizer, which the running node-ipam-controller uses too.")
	}
	for _, r := range s.ranges {
		err = cmp.Or(err, clearFinalizer(ctx, u, p.mooring.NetworkingV1().ClusterCIDRs(), "ClusterCIDR", r.ClusterCIDR, networkingv1.Finalizer))
	}
	for _, r := range requests.Items {
		err = cmp.Or(err, clearFinalizer(ctx, u, p.mooring.AtlassianV1().CycleNodeRequests(r.Namespace), "CycleNodeRequest", &r, atlassianv1.Finalizer))
	}
	return err
}

// unfinishedWork names what only Mooring can bring to an end, and without it would be an outage or a leak.
func unfinishedWork(s *snapshot, requests []atlassianv1.CycleNodeRequest) error {
	for _, r := range requests {
		if slices.Contains(r.Finalizers, atlassianv1.Finalizer) && !r.Status.Phase.Finished() && r.Status.Phase != atlassianv1.PhasePending {
			return fmt.Errorf("request %s/%s is %s, and may have instances outside their group: run Mooring until it has ended, or has undone it after you delete it", r.Namespace, r.Name, r.Status.Phase)
		}
	}
	for _, record := range s.records {
		var what string
		switch status := addressrecord.StatusOf(record); {
		case status.Moving():
			what = "is " + string(status.Phase)
		case len(status.OwedEphemeral) > 0:
			what = "has left node " + status.OwedEphemeral[0].NodeName + ", which is still owed a public IP"
		case status.BeingReplaced():
			what = "is being replaced"
		default:
			continue
		}
		return fmt.Errorf("address %s %s: run Mooring until it is at rest, or see to it in the cloud and delete the PublicAddress", record.Name, what)
	}
	return nil
}

func (p *plugin) clearTaints(ctx context.Context, s *snapshot, u *uninstallation) error {
	pools, nodes := addresspool.CompileAll(s.pools, s.leavingTaints), kube.ShareNodes(&kube.Caches{}, p.kube.CoreV1().Nodes(), p.metadata, false)
	for _, node := range s.nodes {
		next, keys := addresspublish.WithoutTaints(node, pools)
		if len(keys) > 0 && !u.DryRun {
			// A heartbeat is enough for a conflict.
			err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
				fresh, err := nodes.Fetch(ctx, next.Name)
				if err != nil {
					return err
				}
				next, keys = addresspublish.WithoutTaints(fresh, pools)
				return nodes.Patch(ctx, fresh, next)
			})
			if kube.IgnoreNotFound(err) != nil {
				return err
			}
		}
		if len(keys) > 0 {
			u.Cleared = append(u.Cleared, "the taint "+strings.Join(keys, " and ")+" of node "+node.Name)
		}
	}
	u.Notes = nil
	for _, pool := range pools.All {
		if key := pool.Spec.Taints.UntilDecided; key != "" {
			u.Notes = append(u.Notes, fmt.Sprintf("Take the taint %s out of your node templates: nothing lifts it any more.", key))
		}
	}
	return nil
}

func clearFinalizer[T kube.Object](ctx context.Context, u *uninstallation, client kube.Patcher[T], kind string, object T, finalizer string) error {
	if !slices.Contains(object.GetFinalizers(), finalizer) {
		return nil
	}
	if !u.DryRun {
		if _, err := kube.SetFinalizer(ctx, client, object, finalizer, false); err != nil {
			return kube.IgnoreNotFound(err)
		}
	}
	u.Cleared = append(u.Cleared, "the finalizer of "+kind+" "+object.GetName())
	return nil
}
