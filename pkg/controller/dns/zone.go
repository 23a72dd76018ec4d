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
	"mooring.dev/mooring/pkg/controller/dns/internal/plan"
)

// zone is one zone's worker. Only wake may be called from outside its sync.
type zone struct {
	*dnsController
	mirror
	// due is true if there is something to plan for.
	due atomic.Bool

	nextListing time.Time
	// fresh is true from the end of a listing until its plan is made.
	fresh bool
	// checked are the last plan's verdicts, whose names have been read for them or are stale.
	checked  sets.Set[plan.Verdict]
	refusals plan.Refusals
	warned   warnings
}

func newZone(c *dnsController, z cloud.Zone) *zone {
	return &zone{dnsController: c, mirror: mirror{provider: c.Provider, zone: z, stale: sets.New[string]()}, refusals: plan.Refusals{}}
}

func (z *zone) wake() {
	z.due.Store(true)
	z.zoneQueue.Add(z.zone.ID)
}

// sync reads one page and sends one batch, so that a new change waits for neither a long listing nor a long backlog.
func (z *zone) sync(ctx context.Context) (err error) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("zone", z.zone.ID))
	if !time.Now().Before(z.nextListing) {
		z.beginListing()
	}
	var listErr error
	if z.listing != nil {
		var complete bool
		if complete, listErr = z.readPage(ctx); complete {
			z.fresh, z.nextListing = true, time.Now().Add(z.ResyncPeriod)
			lastListing.WithLabelValues(z.zone.ID).SetToCurrentTime()
		}
	}
	if retry := z.refusals.NextRetry(); z.records != nil && (z.due.Swap(false) || z.fresh || (!retry.IsZero() && time.Now().After(retry))) {
		if err = z.reconcile(ctx); err != nil {
			z.due.Store(true)
		}
	}
	if err := errors.Join(listErr, err); err != nil {
		return fmt.Errorf("zone %s: %w", z.zone.Name, err)
	}
	if z.listing != nil {
		z.zoneQueue.Add(z.zone.ID)
	}
	z.zoneQueue.AddAfter(z.zone.ID, time.Until(z.nextListing))
	if retry := z.refusals.NextRetry(); !retry.IsZero() {
		z.zoneQueue.AddAfter(z.zone.ID, max(time.Until(retry), gatherDelay))
	}
	return nil
}

func (z *zone) reconcile(ctx context.Context) error {
	if err := z.refresh(ctx); err != nil {
		return err
	}
	w, fresh := z.wishes.Load(), z.fresh
	p := plan.Make(plan.State{Zone: z.zone, Records: z.records, Claims: w.Claims[z.zone.ID], Cluster: z.ClusterName, Adopt: z.Adopt, Frozen: w.frozen})
	for _, verdict := range p.Unguarded {
		if !fresh && !z.checked.Has(verdict) {
			z.stale.Insert(verdict.Hostname)
			z.wake()
		}
	}
	z.checked, z.fresh = sets.New(p.Unguarded...), false

	problems := slices.DeleteFunc(slices.Concat(p.Problems, z.refusals.Review(p.Changes)), func(p plan.Problem) bool { return z.stale.Has(p.Hostname) })
	z.warned.update(z.Events, w, problems)
	problemCount.WithLabelValues(z.zone.ID).Set(float64(len(problems)))
	ownedNames.WithLabelValues(z.zone.ID).Set(float64(p.Owned))
	changes := slices.DeleteFunc(slices.Clone(p.Changes), func(c plan.Change) bool { return z.stale.Has(c.Hostname) })
	if z.DryRun {
		for _, change := range changes {
			klog.FromContext(ctx).Info("Dry run: would change a name", "name", change.Hostname, "object", change.Owner, "records", outcome(change))
		}
		return nil
	}
	if len(z.stale) == 0 {
		z.reportEstafette(w, z.zone.ID, p.Changes, slices.Concat(problems, w.Problems), fresh)
	}
	batch := plan.NextBatch(z.refusals.Choose(changes, time.Now()), z.Provider.Traits())
	if len(batch) == 0 {
		return nil
	}
	if err := z.send(ctx, w, batch); err != nil {
		return err
	}
	z.wake()
	return nil
}

func (z *zone) send(ctx context.Context, w *wishes, batch []plan.Change) error {
	var remove, add []cloud.RecordSet
	for _, change := range batch {
		remove, add = append(remove, change.Remove...), append(add, change.Add...)
	}
	err := z.Provider.Replace(ctx, z.zone, remove, add)
	// A denial counts as a refusal, since a policy may allow some names only.
	if errors.Is(err, cloud.ErrRefused) || errors.Is(err, cloud.ErrDenied) {
		// It may have lost a race, and then comes out different once its name is read again.
		z.stale.Insert(z.refusals.Refused(batch, err, time.Now(), z.ResyncPeriod)...)
		return nil
	}
	for _, change := range batch {
		if err == nil {
			z.applied(change)
			z.announce(ctx, w, z.zone.ID, change)
		} else if cloud.OutcomeUnknown(err) {
			z.stale.Insert(change.Hostname)
		}
	}
	return err
}
