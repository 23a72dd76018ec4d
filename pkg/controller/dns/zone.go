package dns

import (
	"context"
	"errors"
	"fmt"
	"reflect"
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
	// checked are the last plan's unguarded names, which have been read since they were claimed.
	checked  sets.Set[string]
	refusals map[string]*refusal
	warned   warnings
}

// refusal is a change that the provider turned down when it was sent alone.
type refusal struct {
	change plan.Change
	err    error
	at     time.Time
	wait   time.Duration
}

func newZone(c *dnsController, z cloud.Zone) *zone {
	return &zone{dnsController: c, mirror: mirror{provider: c.Provider, zone: z, stale: sets.New[string]()}, refusals: map[string]*refusal{}}
}

func (z *zone) wake() {
	z.due.Store(true)
	z.zoneQueue.Add(z.zone.ID)
}

// sync reads one page at a time, so that a change need not wait for the listing of a large zone.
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
	if z.due.Swap(false) || z.fresh || z.retryDue() {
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
	for _, r := range z.refusals {
		z.zoneQueue.AddAfter(z.zone.ID, max(time.Until(r.at.Add(r.wait)), gatherDelay))
	}
	return nil
}

func (z *zone) retryDue() bool {
	for _, r := range z.refusals {
		if time.Since(r.at) >= r.wait {
			return true
		}
	}
	return false
}

func (z *zone) reconcile(ctx context.Context) error {
	if done, err := z.refresh(ctx); !done {
		return err
	}
	w, fresh := z.wishes.Load(), z.fresh
	p := plan.Make(plan.State{Zone: z.zone, Records: z.records, Claims: w.Claims[z.zone.ID], Cluster: z.ClusterName, Adopt: z.Adopt, Frozen: w.frozen})
	unguarded := sets.New(p.Unguarded...)
	unchecked := unguarded.Difference(z.checked)
	if z.checked, z.fresh = unguarded, false; len(unchecked) > 0 && !fresh {
		z.stale = z.stale.Union(unchecked)
		z.wake()
		return nil
	}

	changes, refused := z.withoutRefused(p.Changes)
	problems := slices.Concat(p.Problems, refused)
	z.warned.update(z.Events, w, problems)
	problemCount.WithLabelValues(z.zone.ID).Set(float64(len(problems)))
	ownedNames.WithLabelValues(z.zone.ID).Set(float64(p.Owned))
	if z.DryRun {
		for _, change := range changes {
			klog.FromContext(ctx).Info("Dry run: would change a name", "name", change.Hostname, "object", change.Owner, "records", outcome(change))
		}
		return nil
	}
	z.reportEstafette(w, z.zone.ID, p.Changes, problems, fresh)
	if len(changes) == 0 {
		return nil
	}
	// One batch to a plan, so that the next is made from the wishes of that moment.
	if err := z.send(ctx, w, plan.NextBatch(changes, z.Provider.Traits()), fresh); err != nil {
		return err
	}
	z.wake()
	return nil
}

// withoutRefused holds back each change that was refused, and is still the same
// now that its name has been read again. One that lost a race comes out different.
func (z *zone) withoutRefused(all []plan.Change) (changes []plan.Change, problems []plan.Problem) {
	standing := map[string]*refusal{}
	for _, change := range all {
		r := z.refusals[change.Hostname]
		if r == nil || !reflect.DeepEqual(r.change, change) {
			changes = append(changes, change)
			continue
		}
		standing[change.Hostname] = r
		problems = append(problems, plan.Problem{Owner: change.Owner, Reason: plan.ReasonRefused, Message: fmt.Sprintf("%s: %v", change.Hostname, r.err)})
		if time.Since(r.at) >= r.wait {
			changes = append(changes, change)
		}
	}
	z.refusals = standing
	return changes, problems
}

// send halves a batch that is refused, until the names to blame stand alone.
func (z *zone) send(ctx context.Context, w *wishes, batch []plan.Change, fresh bool) error {
	var remove, add []cloud.RecordSet
	for _, change := range batch {
		remove, add = append(remove, change.Remove...), append(add, change.Add...)
	}
	err := z.Provider.Replace(ctx, z.zone, remove, add)
	switch {
	case err == nil:
		for _, change := range batch {
			z.applied(change)
			z.announce(ctx, w, z.zone.ID, change)
		}
	case !errors.Is(err, cloud.ErrRefused) && !errors.Is(err, cloud.ErrDenied):
		for _, change := range batch {
			if cloud.OutcomeUnknown(err) {
				z.stale.Insert(change.Hostname)
			}
		}
		return err
	case len(batch) == 1:
		// A denial counts too, since a policy may allow some names only.
		name, wait := batch[0].Hostname, time.Second
		if last := z.refusals[name]; last != nil {
			wait = 2 * last.wait
		}
		z.refusals[name] = &refusal{batch[0], err, time.Now(), min(wait, z.ResyncPeriod)}
		z.stale.Insert(name)
	default:
		for half := range slices.Chunk(batch, (len(batch)+1)/2) {
			if !fresh && len(z.stale) > maxLookups {
				// So many refusals mean that the copy is far behind.
				break
			}
			if err := z.send(ctx, w, half, fresh); err != nil {
				return err
			}
		}
	}
	return nil
}
