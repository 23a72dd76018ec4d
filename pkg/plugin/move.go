package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/retry"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// errUnconfirmed marks a write that failed and yet may have landed.
var errUnconfirmed = errors.New("the write was not confirmed")

type moveResult struct {
	Address string `json:"address"`
	From    string `json:"from,omitempty"`
	To      string `json:"to"`

	replace bool
}

func (r *moveResult) describe(p printer) { p.line(r.Address + " is on node " + r.To + ".") }

func (p *plugin) moveCommand() *cobra.Command {
	var timeout time.Duration
	var replace bool
	command := &cobra.Command{
		Use: "move IP NODE", Short: "Move an address to a node, and wait until it is there", Args: arguments(2),
		RunE: func(command *cobra.Command, args []string) error {
			ip, err := netip.ParseAddr(objectName(args[0]))
			if err != nil {
				return fmt.Errorf("%q is not an IP address; usage: %s", args[0], command.UseLine())
			}
			ctx, cancel := watchtools.ContextWithOptionalTimeout(command.Context(), timeout)
			defer cancel()
			r := &moveResult{Address: ip.String(), To: objectName(args[1]), replace: replace}
			if err := p.move(ctx, r); err != nil {
				return err
			}
			return p.out.print(r)
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "How long to wait; 0 is without limit")
	command.Flags().BoolVar(&replace, "replace", false, "Take the place of the node's present address, which must be of the same pool; a StatefulSet's pod there is evicted")
	return command
}

func (p *plugin) move(ctx context.Context, r *moveResult) error {
	asked, err := p.editRecord(ctx, r.Address, func(record *v1alpha1.PublicAddress) error {
		if other, requested := addressrecord.RequestedNode(record); requested && other != r.To {
			return fmt.Errorf("a move of %s to node %s has been asked for, and not answered yet", r.Address, other)
		}
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.MoveToAnnotation, r.To)
		if delete(record.Annotations, v1alpha1.ReplaceAnnotation); r.replace {
			record.Annotations[v1alpha1.ReplaceAnnotation] = "true"
		}
		return nil
	})
	switch {
	case kube.Gone(err):
		return fmt.Errorf("%s is in no pool: see kubectl mooring status", r.Address)
	case errors.Is(err, errUnconfirmed):
		return p.withdraw(ctx, r, err)
	case err != nil:
		return err
	}
	r.From = asked.Status.NodeName

	last, err := p.follow(ctx, asked, func(record *v1alpha1.PublicAddress) bool {
		_, pending := addressrecord.RequestedNode(record)
		return !pending && !addressrecord.StatusOf(record).Moving()
	})
	if err != nil {
		return p.withdraw(ctx, r, err)
	}
	if last.Status.NodeName == r.To {
		return nil
	}
	if refused := meta.FindStatusCondition(last.Status.Conditions, v1alpha1.ConditionMoveRefused); refused != nil {
		return errors.New(refused.Message)
	}
	if r.replace && last.Status.Claimant != nil {
		return p.replacePod(ctx, r, last)
	}
	return fmt.Errorf("the move failed, and %s is %s; see kubectl mooring why %s", r.Address, whereabouts(last), r.To)
}

// replacePod evicts the StatefulSet's pod whose claim the address has got, and waits for its successor.
func (p *plugin) replacePod(ctx context.Context, r *moveResult, record *v1alpha1.PublicAddress) error {
	claimant := record.Status.Claimant
	name := addresspool.ClaimantName(claimant)
	p.progress.line(fmt.Sprintf("Evicting pod %s/%s, as soon as its disruption budget allows. Its successor gets %s.", claimant.Namespace, name, r.Address))
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		pod, err := p.kube.CoreV1().Pods(claimant.Namespace).Get(ctx, name, metav1.GetOptions{})
		if told := addresspool.Told(pod); err == nil && told.IsValid() && told.String() != r.Address {
			err = p.kube.PolicyV1().Evictions(pod.Namespace).Evict(ctx, &policyv1.Eviction{
				ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: pod.Namespace}, DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
			})
		}
		if apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) {
			return false, nil
		}
		return true, kube.IgnoreNotFound(err)
	})
	if err == nil {
		record, err = p.follow(ctx, record, func(record *v1alpha1.PublicAddress) bool {
			return record.Status.Pod != nil && record.Status.Phase == v1alpha1.PhaseAttached
		})
	}
	if err != nil {
		return fmt.Errorf("stopped waiting (%w): pod %s gets %s when it is next replaced", err, name, r.Address)
	}
	if record.Status.NodeName != r.To {
		p.progress.line("The successor runs on another node. The old address stays on " + r.To + " until a pod needs that node, or the node goes.")
	}
	r.To = record.Status.NodeName
	return nil
}

// follow shows the record's progress, and returns it once it is done.
func (p *plugin) follow(ctx context.Context, asked *v1alpha1.PublicAddress, done func(*v1alpha1.PublicAddress) bool) (*v1alpha1.PublicAddress, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes := watchObject(ctx, p.mooring.MooringV1alpha1().PublicAddresses(), asked)
	shown, start := whereabouts(asked), time.Now()
	p.progress.line(asked.Name + " is " + shown)
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case record := <-changes:
			if record == nil || record.Status.Phase == "" || kube.Newer(asked, record) {
				continue
			}
			if now := whereabouts(record); now != shown {
				shown = now
				p.progress.line(fmt.Sprintf("%5.1fs  %s", time.Since(start).Seconds(), shown))
			}
			if done(record) {
				return record, nil
			}
		}
	}
}

// withdraw takes back a request that has no answer, which would otherwise move the address when nobody expects it.
func (p *plugin) withdraw(ctx context.Context, r *moveResult, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	var moot error
	_, err := p.editRecord(ctx, r.Address, func(record *v1alpha1.PublicAddress) error {
		if target := record.Status.Target; target != nil && target.NodeName == r.To {
			moot = errors.New("the move has begun, and goes on")
		} else if name, _ := addressrecord.RequestedNode(record); name != r.To {
			moot = fmt.Errorf("no request stands, and %s is %s", r.Address, whereabouts(record))
		}
		*record = *addressrecord.Without(record, addressrecord.MoveRequest)
		return moot
	})
	switch {
	case err == nil:
		err = errors.New("there was no answer, so the request is withdrawn; is Mooring running?")
	case moot == nil:
		err = fmt.Errorf("%w; the request may still be carried out until: kubectl annotate publicaddress %s %s-", err, r.Address, v1alpha1.MoveToAnnotation)
	}
	return fmt.Errorf("stopped waiting (%w): %w", cause, err)
}

func (p *plugin) editRecord(ctx context.Context, name string, edit func(*v1alpha1.PublicAddress) error) (record *v1alpha1.PublicAddress, err error) {
	client := p.mooring.MooringV1alpha1().PublicAddresses()
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if record, err = client.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if err := edit(record); err != nil {
			return err
		}
		if record, err = client.Update(ctx, record, metav1.UpdateOptions{}); err != nil && !kube.Refused(err) {
			return fmt.Errorf("%w: %w", errUnconfirmed, err)
		}
		return err
	})
	return record, err
}

func whereabouts(record *v1alpha1.PublicAddress) string {
	if c := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionAttached); c != nil {
		return c.Message
	}
	return "not synced yet"
}
