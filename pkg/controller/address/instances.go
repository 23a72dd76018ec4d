package address

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/flowcontrol"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/plan"
)

// An instance that could not be described is left out of batches for a time that doubles between these.
const minDescribeRetry, maxDescribeRetry = 500 * time.Millisecond, 15 * time.Second

// instances remembers the last description of each instance, and batches the calls for new ones.
type instances struct {
	cloud  cloud.Addresses
	traits cloud.Traits

	// refreshing is held across a shared call, so that those who wait for it find their instance described.
	refreshing *semaphore.Weighted
	backoff    *flowcontrol.Backoff

	mu       sync.Mutex
	observed map[cloud.InstanceID]plan.Observation
	// changedAt is when an instance last changed in a way that earlier calls do not show.
	changedAt map[cloud.InstanceID]time.Time
	// wanted are those that the last plan asked for, and outdated those whose Nodes suggest a change.
	wanted   []cloud.InstanceID
	outdated sets.Set[cloud.InstanceID]
	// inLine wait for the rate limit, in this order. The first of them share each refresh.
	inLine []cloud.InstanceID
}

func newInstances(provider cloud.Addresses, traits cloud.Traits) *instances {
	return &instances{
		cloud: provider, traits: traits, refreshing: semaphore.NewWeighted(1), backoff: flowcontrol.NewBackOff(minDescribeRetry, maxDescribeRetry),
		observed: map[cloud.InstanceID]plan.Observation{}, changedAt: map[cloud.InstanceID]time.Time{},
		outdated: sets.New[cloud.InstanceID](),
	}
}

func (in *instances) snapshot() map[cloud.InstanceID]plan.Observation {
	in.mu.Lock()
	defer in.mu.Unlock()
	return maps.Clone(in.observed)
}

// describe asks the cloud now.
func (in *instances) describe(ctx context.Context, ids ...cloud.InstanceID) (map[cloud.InstanceID]cloud.Instance, error) {
	asked := time.Now()
	found, err := in.cloud.Instances(ctx, ids)

	in.mu.Lock()
	defer in.mu.Unlock()
	for _, id := range ids {
		known, seen := in.observed[id]
		_, answered := found[id]
		switch {
		case !answered && (!seen || known.Err != nil):
			in.observed[id] = plan.Observation{Err: err}
		case !answered:
			known.RenewErr = err
			in.observed[id] = known
		case answered && !asked.Before(known.At) && !asked.Before(in.changedAt[id]):
			in.observed[id] = plan.Observation{Instance: found[id], At: asked, First: cmp.Or(known.First, asked)}
			delete(in.changedAt, id)
		}
	}
	return found, err
}

// recent returns the last description if it is younger than maxAge, and otherwise asks the cloud.
func (in *instances) recent(ctx context.Context, id cloud.InstanceID, maxAge time.Duration) plan.Observation {
	if last, ok := in.cached(id, maxAge); ok {
		return last
	}
	in.mu.Lock()
	_, seen := in.observed[id]
	shared := seen && slices.Contains(in.inLine, id) && in.traits.LooksInBatches
	in.mu.Unlock()

	ids := sets.New(id)
	if shared {
		if err := in.refreshing.Acquire(ctx, 1); err != nil {
			return plan.Observation{Err: err}
		}
		defer in.refreshing.Release(1)
		if last, ok := in.cached(id, maxAge); ok {
			return last
		}
		in.mu.Lock()
		ids.Insert(in.inLine[:min(len(in.inLine), in.traits.Timing.RefreshBatch)]...)
		in.mu.Unlock()
	}
	asked := time.Now()
	found, err := in.describe(ctx, ids.UnsortedList()...)
	return plan.Observation{Instance: found[id], At: asked, Err: err}
}

func (in *instances) cached(id cloud.InstanceID, maxAge time.Duration) (plan.Observation, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	last, ok := in.observed[id]
	return last, ok && last.Err == nil && time.Since(last.At) < maxAge
}

// joinLine has the instance included in others' refreshes, until leave is called.
func (in *instances) joinLine(id cloud.InstanceID) (leave func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.inLine = append(in.inLine, id)
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.inLine = slices.DeleteFunc(in.inLine, func(other cloud.InstanceID) bool { return other == id })
	}
}

func (in *instances) discard(id cloud.InstanceID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.observed, id)
	in.changedAt[id] = time.Now()
}

// outdate has the next batch include an instance that is known, or any if always is set. It reports whether it does.
func (in *instances) outdate(id cloud.InstanceID, always bool) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	_, seen := in.observed[id]
	_, changed := in.changedAt[id]
	if !seen && !changed && !always {
		return false
	}
	in.outdated.Insert(id)
	return true
}

func (in *instances) want(ids []cloud.InstanceID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.wanted = ids
}

// describeBatch describes the first of the outdated and the wanted instances, and forgets the other wanted
// instances: the next plan asks again. postponed is true if some are wanted and all are in their backoff. They then stay wanted.
func (in *instances) describeBatch(ctx context.Context) (described, postponed bool, err error) {
	in.backoff.GC()
	in.mu.Lock()
	wanted := in.wanted
	ids := slices.Concat(in.outdated.Difference(sets.New(wanted...)).UnsortedList(), wanted)
	ids = slices.DeleteFunc(ids, func(id cloud.InstanceID) bool { return in.backoff.IsInBackOffSinceUpdate(string(id), time.Now()) })
	ids = ids[:min(len(ids), in.traits.Timing.DescribeBatch)]
	outdated := in.outdated.Intersection(sets.New(ids...))
	in.outdated.Delete(ids...)
	if len(ids) > 0 {
		in.wanted = nil
	}
	in.mu.Unlock()
	if len(ids) == 0 {
		return false, len(wanted) > 0, nil
	}

	found, err := in.describe(ctx, ids...)
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, id := range ids {
		if _, answered := found[id]; answered {
			in.backoff.Reset(string(id))
			continue
		}
		in.backoff.Next(string(id), time.Now())
		if outdated.Has(id) {
			in.outdated.Insert(id)
		}
	}
	return true, false, err
}

func (in *instances) size() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.observed) + len(in.changedAt)
}

func (in *instances) keepOnly(present sets.Set[cloud.InstanceID]) {
	in.mu.Lock()
	defer in.mu.Unlock()
	maps.DeleteFunc(in.observed, func(id cloud.InstanceID, _ plan.Observation) bool { return !present.Has(id) })
	in.outdated = in.outdated.Intersection(present)
	maps.DeleteFunc(in.changedAt, func(id cloud.InstanceID, _ time.Time) bool { return !present.Has(id) })
}
