package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	addressplan "mooring.dev/mooring/pkg/controller/address/plan"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
)

// rivalsWithdrawWithin is how long a give waits for later ones, which want the same node, to give way.
const rivalsWithdrawWithin = 3 * time.Second

var errNobodyWaits = errors.New("no node or pod waits that would get the address; see kubectl mooring status there")

// bookPlace has this cluster expect the address, if a node or a pod waits for it besides those that other gives have booked.
// Each give books first and looks afterwards, so of two at the same time at least one sees the other.
func (p *plugin) bookPlace(ctx context.Context, given *v1alpha1.PublicAddress) (*v1alpha1.PublicAddress, error) {
	name := given.Name
	record, err := p.expect(ctx, given)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(rivalsWithdrawWithin); ; time.Sleep(200 * time.Millisecond) {
		s, err := p.snapshot(ctx)
		if err != nil {
			return nil, errors.Join(err, p.stopExpecting(ctx, name))
		}
		expected := s.expectedBesides(name)
		if s.wouldTake(append(expected, record)) {
			return record, nil
		}
		goesFirst := !slices.ContainsFunc(expected, func(rival *v1alpha1.PublicAddress) bool { return rival.Name < name })
		if !goesFirst || time.Now().After(deadline) {
			return nil, errors.Join(errNobodyWaits, p.stopExpecting(ctx, name))
		}
	}
}

// expect takes the other cluster's record of the address.
func (p *plugin) expect(ctx context.Context, given *v1alpha1.PublicAddress) (*v1alpha1.PublicAddress, error) {
	return p.editRecord(ctx, given.Name, func(record *v1alpha1.PublicAddress) error {
		// On GCP the PTR name is set along with the attachment.
		if name := addressrecord.PTROf(given); name != "" {
			metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.PTRNameAnnotation, name)
		}
		if record.Status.Target == nil {
			metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.ExpectAnnotation, time.Now().UTC().Format(time.RFC3339))
		}
		return nil
	})
}

func (p *plugin) stopExpecting(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_, err := p.editRecord(ctx, name, func(record *v1alpha1.PublicAddress) error {
		delete(record.Annotations, v1alpha1.ExpectAnnotation)
		return nil
	})
	return err
}

// expectedBesides returns the other addresses that are on their way to this cluster.
func (s *snapshot) expectedBesides(name string) (records []*v1alpha1.PublicAddress) {
	for _, record := range s.records {
		if _, expected := addressrecord.ExpectedSince(record); expected && record.Name != name && record.Status.Target == nil {
			records = append(records, record)
		}
	}
	return records
}

// wouldTake reports whether each of the addresses would get a node as soon as they are all free.
func (s *snapshot) wouldTake(records []*v1alpha1.PublicAddress) bool {
	state := s.state()
	for _, record := range records {
		ip := addressrecord.IP(record)
		address, free := state.Listing.Addresses[ip], record.DeepCopy()
		address.Binding = cloud.Binding{}
		free.Status.Phase, free.Status.Reason = v1alpha1.PhaseFree, ""
		state.Listing.Addresses[ip], state.Records[ip] = address, free
	}
	orders, _ := addressplan.Forecast(state)
	return !slices.ContainsFunc(records, func(record *v1alpha1.PublicAddress) bool {
		return !slices.ContainsFunc(orders, func(o *addressplan.Order) bool {
			return o.Address == addressrecord.IP(record) && o.Verb == addressplan.Attach
		})
	})
}

// checkTaker returns an error unless this cluster would take the address, and keep the names that it has.
func (p *plugin) checkTaker(ctx context.Context, name string, names addressNames) error {
	s, err := p.snapshot(ctx)
	if err != nil {
		return fmt.Errorf("the objects cannot be read: %w", err)
	}
	switch record := s.record(name); {
	case p.leaderIsMissing(ctx):
		return errors.New("no replica of Mooring leads")
	case record == nil:
		return errors.New("no pool has the address")
	case record.Status.Phase != v1alpha1.PhaseForeign:
		return fmt.Errorf("the address is %s; that is this very cluster, or it has not listed the cloud lately", whereabouts(record))
	case !s.wouldTake([]*v1alpha1.PublicAddress{record}):
		return errNobodyWaits
	default:
		return p.checkNames(ctx, record, names)
	}
}

// addressNames are the names that a cluster publishes for an address.
type addressNames struct {
	hostnames []string
	reverse   bool
	// problems are what the dns controller says of any names that it cannot publish.
	problems []string
	// cluster is the --cluster-name, if that is known.
	cluster string
}

func (p *plugin) namesOf(ctx context.Context, record *v1alpha1.PublicAddress) (names addressNames, err error) {
	pool, err := p.mooring.MooringV1alpha1().AddressPools().Get(ctx, record.Spec.Pool, metav1.GetOptions{})
	if err != nil || pool.Spec.DNS == nil {
		return names, err
	}
	problems, dnsIsOff, err := p.unpublishedHostnames(ctx, p.namespace())
	if err != nil || dnsIsOff {
		return names, err
	}
	i, _ := p.findInstallation(ctx, p.namespace(), defaultDeployment)
	names = addressNames{problems: problems, reverse: addresspool.WantsReverse(pool), cluster: i.setting("cluster-name", "")}
	for _, hostname := range pool.Spec.DNS.Hostnames {
		names.hostnames = append(names.hostnames, strings.ToLower(strings.TrimSuffix(hostname, ".")))
	}
	if naming := pool.Spec.DNS.PerAddress; naming != nil {
		if name, err := addresspool.NameOf(naming, record); err == nil {
			names.hostnames = append(names.hostnames, name)
		}
	}
	return names, nil
}

// checkNames returns an error if the address would lose a name when the cluster that gives it is removed.
func (p *plugin) checkNames(ctx context.Context, record *v1alpha1.PublicAddress, before addressNames) error {
	if len(before.hostnames) == 0 {
		return nil
	}
	after, err := p.namesOf(ctx, record)
	if err != nil {
		return err
	}
	const remedy = "run the dns controller there and give pool %s the same dns, or first take that out of this cluster's pool"
	for _, hostname := range before.hostnames {
		if !slices.Contains(after.hostnames, hostname) {
			return fmt.Errorf("nothing would keep the name %s; "+remedy, hostname, record.Spec.Pool)
		}
		for _, problem := range after.problems {
			// That the name is still this cluster's is no obstacle.
			if strings.Contains(problem, hostname) && !strings.Contains(problem, " in the cluster ") {
				return fmt.Errorf("the name %s could not be kept, so first correct this: %s", hostname, problem)
			}
		}
	}
	switch {
	case before.reverse && !after.reverse:
		return fmt.Errorf("nothing would keep the address's PTR; "+remedy, record.Spec.Pool)
	case before.cluster != "" && before.cluster == after.cluster:
		return fmt.Errorf("--cluster-name is %s too, so each cluster would remove the other's records; give one of them another", after.cluster)
	default:
		return nil
	}
}
