package dns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/dns/plan"
)

// zone is the state of one zone's worker. Other goroutines may only call enqueue.
type zone struct {
	*dnsController
	recordCache
	// needsPlan is true if the next sync must compare the desired records with the cached ones.
	needsPlan atomic.Bool

	nextListing time.Time
	// justListed is true from the end of a listing until the next plan.
	justListed bool
	// rechecked has the last plan's NeedFreshRead. Those names have been read again or are marked stale, so the same decision causes no further read.
	rechecked sets.Set[plan.Decision]
	refusals  plan.Refusals
	warned    warnings
	// titles and requeueAt are those of the last plan.
	titles    map[string]*plan.Title
	requeueAt time.Time
}

func newZone(c *dnsController, z cloud.Zone) *zone {
	return &zone{dnsController: c, recordCache: recordCache{provider: c.Provider, zone: z, stale: sets.New[string]()}, refusals: plan.Refusals{}, titles: map[string]*plan.Title{}}
}

func (z *zone) enqueue() {
	z.needsPlan.Store(true)
	z.zoneQueue.Add(z.zone.ID)
}

// sync reads at most one page and sends at most one batch, so that a long listing or backlog does not delay a new change.
func (z *zone) sync(ctx context.Context) (err error) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("zone", z.zone.ID))
	if !time.Now().Before(z.nextListing) {
		z.beginListing()
	}
	var listErr error
	if z.listing != nil {
		var complete bool
		if complete, listErr = z.readPage(ctx); complete {
			z.justListed, z.nextListing = true, time.Now().Add(z.ResyncPeriod)
			lastListing.WithLabelValues(z.zone.ID).SetToCurrentTime()
		}
	}
	if next := z.nextPlan(); z.records != nil && (z.needsPlan.Swap(false) || z.justListed || (!next.IsZero() && !next.After(time.Now()))) {
		if err = z.reconcile(ctx); err != nil {
			z.needsPlan.Store(true)
		}
	}
	if err := errors.Join(listErr, err); err != nil {
		return fmt.Errorf("zone %s: %w", z.zone.Name, err)
	}
	if z.listing != nil {
		z.zoneQueue.Add(z.zone.ID)
	}
	z.zoneQueue.AddAfter(z.zone.ID, time.Until(z.nextListing))
	if next := z.nextPlan(); !next.IsZero() {
		z.zoneQueue.AddAfter(z.zone.ID, max(time.Until(next), batchDelay))
	}
	return nil
}

// nextPlan returns when a plan is due although nothing has changed, or the zero time.
func (z *zone) nextPlan() time.Time {
	if retry := z.refusals.NextRetry(); !retry.IsZero() && (z.requeueAt.IsZero() || retry.Before(z.requeueAt)) {
		return retry
	}
	return z.requeueAt
}

func (z *zone) reconcile(ctx context.Context) error {
	if err := z.refresh(ctx); err != nil {
		return err
	}
	desired, justListed := z.desired.Load(), z.justListed
	p := plan.Make(plan.State{
		Zone: z.zone, Records: z.records, Cluster: z.ClusterName, FormerCluster: z.fallbackName, Incarnation: z.incarnation, Adopt: z.Adopt,
		Claims: desired.Claims[z.zone.ID], Frozen: desired.frozen, Targets: desired.Targets, Holdings: desired.holdings, LastTitles: z.titles, Now: time.Now(),
	})
	z.titles, z.requeueAt = p.Titles, p.RequeueAt
	z.noteTitles(z.zone.ID, p.Titles)
	for _, decision := range p.NeedFreshRead {
		if !justListed && !z.rechecked.Has(decision) {
			z.stale.Insert(decision.Hostname)
			z.enqueue()
		}
	}
	z.rechecked, z.justListed = sets.New(p.NeedFreshRead...), false

	problems := slices.DeleteFunc(slices.Concat(p.Problems, z.refusals.Review(p.Changes)), func(p plan.Problem) bool { return z.stale.Has(p.Hostname) })
	z.warned.update(z.Events, desired, problems)
	z.noteProblems(z.zone.ID, problems)
	ownedNames.WithLabelValues(z.zone.ID).Set(float64(p.Owned))
	changes := slices.DeleteFunc(slices.Clone(p.Changes), func(c plan.Change) bool { return z.stale.Has(c.Hostname) })
	if z.DryRun {
		for _, change := range changes {
			klog.FromContext(ctx).Info("Dry run: would change a name", "name", change.Hostname, "object", change.Owner, "records", describeChange(change))
		}
		return nil
	}
	if len(z.stale) == 0 {
		z.reportEstafette(desired, z.zone.ID, p.Changes, slices.Concat(problems, desired.Problems), justListed)
	}
	batch := plan.NextBatch(z.refusals.Choose(changes, time.Now()), z.Provider.Traits())
	if len(batch) == 0 {
		return nil
	}
	if err := z.send(ctx, desired, batch); err != nil {
		return err
	}
	z.enqueue()
	return nil
}

func (z *zone) send(ctx context.Context, desired *desiredState, batch []plan.Change) error {
	var remove, add []cloud.RecordSet
	for _, change := range batch {
		remove, add = append(remove, change.Remove...), append(add, change.Add...)
	}
	err := z.Provider.Replace(ctx, z.zone, remove, add)
	// A denial counts as a refusal, since a policy may allow some names only.
	if errors.Is(err, cloud.ErrRefused) || errors.Is(err, cloud.ErrDenied) {
		// Someone else may have changed the name first. Read it again, so that the next plan uses the current records.
		z.stale.Insert(z.refusals.Refused(batch, err, time.Now(), z.ResyncPeriod)...)
		return nil
	}
	for _, change := range batch {
		if err == nil {
			z.applied(change)
			z.reportChange(ctx, desired, z.zone.ID, change)
		} else if cloud.OutcomeUnknown(err) {
			z.stale.Insert(change.Hostname)
		}
	}
	return err
}
