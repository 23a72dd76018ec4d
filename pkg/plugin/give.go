package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	watchtools "k8s.io/client-go/tools/watch"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

type giveResult struct {
	Address string `json:"address"`
	From    string `json:"from"`
	Context string `json:"context"`
	To      string `json:"to"`
}

func (r *giveResult) describe(p printer) {
	p.line(fmt.Sprintf("%s is on node %s of %s.", r.Address, r.To, r.Context))
}

func (p *plugin) giveCommand() *cobra.Command {
	var timeout time.Duration
	var to string
	command := &cobra.Command{
		Use: "give IP --to-context CONTEXT", Short: "Pass an address to another cluster that shares its pool, and wait until it is there", Args: arguments(1),
		RunE: func(command *cobra.Command, args []string) error {
			ip, err := netip.ParseAddr(objectName(args[0]))
			if to = strings.TrimSpace(to); err != nil || to == "" {
				return fmt.Errorf("it needs an IP address and a context; usage: %s", command.UseLine())
			}
			other := &plugin{config: genericclioptions.NewConfigFlags(true), leavingTaints: p.leavingTaints, progress: p.progress}
			other.config.KubeConfig, other.config.Namespace, other.config.Context = p.config.KubeConfig, p.config.Namespace, &to
			if err := other.connect(); err != nil {
				return err
			}
			ctx, cancel := watchtools.ContextWithOptionalTimeout(command.Context(), timeout)
			defer cancel()
			r := &giveResult{Address: ip.String(), Context: to}
			if err := p.give(ctx, other, r); err != nil {
				return err
			}
			return p.out.print(r)
		},
	}
	command.Flags().StringVar(&to, "to-context", "", "The kubeconfig's context of the cluster that is to get the address")
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "How long to wait; 0 is without limit")
	return command
}

func (p *plugin) give(ctx context.Context, other *plugin, r *giveResult) error {
	own, err := p.mooring.MooringV1alpha1().PublicAddresses().Get(ctx, r.Address, metav1.GetOptions{})
	if kube.Gone(err) {
		return fmt.Errorf("%s is in no pool: see kubectl mooring status", r.Address)
	} else if err != nil {
		return err
	}
	if r.From = own.Status.NodeName; own.Status.Phase != v1alpha1.PhaseAttached {
		return fmt.Errorf("no node here holds %s: it is %s", r.Address, whereabouts(own))
	}
	names, err := p.namesOf(ctx, own)
	if err != nil {
		return err
	}
	if err := other.checkTaker(ctx, r.Address, names); err != nil {
		return fmt.Errorf("nothing was changed, because in %s %w", r.Context, err)
	}
	expected, err := other.bookPlace(ctx, own)
	if err != nil {
		return fmt.Errorf("nothing was changed, because in %s %w", r.Context, err)
	}
	if own, err = p.letGo(ctx, r.Address); err != nil {
		return errors.Join(err, other.stopExpecting(ctx, r.Address))
	}
	// The first notice may have run out while a pod was ending.
	if _, err := other.expect(ctx, own); err != nil {
		p.progress.line(fmt.Sprintf("Warning: %s may notice only at its next listing: %v", r.Context, err))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	here, there := watchObject(ctx, p.mooring.MooringV1alpha1().PublicAddresses(), own), watchObject(ctx, other.mooring.MooringV1alpha1().PublicAddresses(), expected)
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped waiting (%w): %s takes the address by itself, or else it is put back", ctx.Err(), r.Context)
		case record := <-here:
			if status := addressrecord.StatusOf(cmp.Or(record, own)); record != nil && kube.Newer(record, own) && !status.Given() && !status.Moving() && status.Phase != v1alpha1.PhaseForeign {
				return fmt.Errorf("%s did not take the address, so it is %s", r.Context, whereabouts(record))
			}
		case record := <-there:
			if record != nil && record.Status.Phase == v1alpha1.PhaseAttached {
				r.To = record.Status.NodeName
				return nil
			}
		}
	}
}

// letGo returns the record once the address is off its node.
func (p *plugin) letGo(ctx context.Context, name string) (*v1alpha1.PublicAddress, error) {
	record, err := p.editRecord(ctx, name, func(record *v1alpha1.PublicAddress) error {
		if node, requested := addressrecord.RequestedNode(record); requested {
			return fmt.Errorf("a move of %s to node %s has been asked for, and not answered yet", name, node)
		}
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.GiveAnnotation, "true")
		return nil
	})
	if errors.Is(err, errUnconfirmed) {
		return nil, p.withdrawGift(ctx, name, err)
	} else if err != nil {
		return nil, err
	}
	if pod := record.Status.Pod; pod != nil {
		p.progress.line(fmt.Sprintf("%s goes once pod %s/%s has ended. Scale its workload down, or evict it.", name, pod.Namespace, pod.Name))
	}
	record, err = p.follow(ctx, record, func(record *v1alpha1.PublicAddress) bool {
		status := addressrecord.StatusOf(record)
		return !status.Moving() && (status.Given() || !addressrecord.AsksToGive(record))
	})
	if err != nil {
		return nil, p.withdrawGift(ctx, name, err)
	}
	if refused := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionMoveRefused); refused != nil && record.Status.Target != nil {
		return nil, errors.New(refused.Message)
	} else if !addressrecord.StatusOf(record).Given() {
		return nil, fmt.Errorf("the address was not given, and is %s", whereabouts(record))
	}
	return record, nil
}

// withdrawGift takes back a request that would otherwise detach the address when nobody expects it.
func (p *plugin) withdrawGift(ctx context.Context, name string, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	switch record, err := p.editRecord(ctx, name, func(record *v1alpha1.PublicAddress) error {
		delete(record.Annotations, v1alpha1.GiveAnnotation)
		return nil
	}); {
	case err != nil:
		return fmt.Errorf("stopped waiting (%w), and the request stands until: kubectl annotate publicaddress %s %s-", cause, name, v1alpha1.GiveAnnotation)
	case addressrecord.StatusOf(record).Given():
		return fmt.Errorf("stopped waiting (%w), but the address is coming off its node: the other cluster takes it by itself, or else it is put back", cause)
	default:
		return fmt.Errorf("stopped waiting (%w), and withdrew the request", cause)
	}
}
