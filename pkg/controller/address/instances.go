package address

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/pkg/cloud"
)

const (
	// maxLookAge is how old the look at an instance may be when its address is
	// changed. EC2 would replace an address attached in the meantime without a word.
	maxLookAge = 2 * time.Second
	// refreshBatch is twice what EC2's rate limit lets through before a look is too old again.
	refreshBatch = 20
	// surveyBatch lets the first nodes of a large cluster be served before the last are looked at.
	surveyBatch = 200
	// An instance that could not be looked at is left out of surveys for a time that doubles between these.
	surveyRetry, maxSurveyRetry = 500 * time.Millisecond, 15 * time.Second
)

// instances remembers the last look at each instance, and batches new looks.
type instances struct {
	cloud cloud.Addresses
	clock clock.PassiveClock

	// refreshing is held across a shared look, so that those behind it find it fresh.
	refreshing sync.Mutex
	backoff    *flowcontrol.Backoff

	mu        sync.Mutex
	sightings map[cloud.InstanceID]addressplan.Sighting
	// changedAt is when an instance last changed in a way that earlier looks do not show.
	changedAt map[cloud.InstanceID]time.Time
	// outdated are to be part of the next survey.
	outdated sets.Set[cloud.InstanceID]
	// inLine wait for the rate limit, in this order. The first of them share each refresh.
	inLine []cloud.InstanceID
}

func newInstances(provider cloud.Addresses, clock clock.PassiveClock) *instances {
	return &instances{
		cloud: provider, clock: clock, backoff: flowcontrol.NewBackOff(surveyRetry, maxSurveyRetry),
		sightings: map[cloud.InstanceID]addressplan.Sighting{}, changedAt: map[cloud.InstanceID]time.Time{},
		outdated: sets.New[cloud.InstanceID](),
	}
}

func (in *instances) snapshot() map[cloud.InstanceID]addressplan.Sighting {
	in.mu.Lock()
	defer in.mu.Unlock()
	return maps.Clone(in.sightings)
}

// look asks the cloud now.
func (in *instances) look(ctx context.Context, ids ...cloud.InstanceID) (map[cloud.InstanceID]cloud.Instance, error) {
	asked := in.clock.Now()
	found, err := in.cloud.Instances(ctx, ids)

	in.mu.Lock()
	defer in.mu.Unlock()
	for _, id := range ids {
		known, seen := in.sightings[id]
		_, answered := found[id]
		switch {
		case !answered && (!seen || known.Err != nil):
			in.sightings[id] = addressplan.Sighting{Err: err}
		case answered && !asked.Before(known.At) && !asked.Before(in.changedAt[id]):
			in.sightings[id] = addressplan.Sighting{Instance: found[id], At: asked, First: cmp.Or(known.First, asked)}
			delete(in.changedAt, id)
		}
	}
	return found, err
}

// recent returns the last look if it is younger than maxAge, and otherwise looks again.
func (in *instances) recent(ctx context.Context, id cloud.InstanceID, maxAge time.Duration) (cloud.Instance, error) {
	if instance, ok := in.cached(id, maxAge); ok {
		return instance, nil
	}
	in.mu.Lock()
	_, seen := in.sightings[id]
	shared := seen && slices.Contains(in.inLine, id) && in.cloud.Traits().LooksInBatches
	in.mu.Unlock()

	ids := sets.New(id)
	if shared {
		in.refreshing.Lock()
		defer in.refreshing.Unlock()
		if instance, ok := in.cached(id, maxAge); ok {
			return instance, nil
		}
		in.mu.Lock()
		ids.Insert(in.inLine[:min(len(in.inLine), refreshBatch)]...)
		in.mu.Unlock()
	}
	found, err := in.look(ctx, ids.UnsortedList()...)
	return found[id], err
}

func (in *instances) cached(id cloud.InstanceID, maxAge time.Duration) (cloud.Instance, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	sighting, ok := in.sightings[id]
	return sighting.Instance, ok && sighting.Err == nil && in.clock.Since(sighting.At) < maxAge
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

// changed discards the last look at an instance that may have changed.
func (in *instances) changed(id cloud.InstanceID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.sightings, id)
	in.changedAt[id] = in.clock.Now()
}

// outdate has the next survey include an instance that is known, and reports whether it is.
func (in *instances) outdate(id cloud.InstanceID) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	_, seen := in.sightings[id]
	_, changed := in.changedAt[id]
	if seen || changed {
		in.outdated.Insert(id)
	}
	return seen || changed
}

// survey looks at the first of the outdated and the wanted instances, and reports whether there was one.
func (in *instances) survey(ctx context.Context, wanted []cloud.InstanceID) (looked bool, err error) {
	in.backoff.GC()
	in.mu.Lock()
	ids := slices.Concat(in.outdated.Difference(sets.New(wanted...)).UnsortedList(), wanted)
	ids = slices.DeleteFunc(ids, func(id cloud.InstanceID) bool { return in.backoff.IsInBackOffSinceUpdate(string(id), in.clock.Now()) })
	ids = ids[:min(len(ids), surveyBatch)]
	outdated := in.outdated.Intersection(sets.New(ids...))
	in.outdated.Delete(ids...)
	in.mu.Unlock()
	if len(ids) == 0 {
		return false, nil
	}

	found, err := in.look(ctx, ids...)
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, id := range ids {
		if _, answered := found[id]; answered {
			in.backoff.Reset(string(id))
			continue
		}
		in.backoff.Next(string(id), in.clock.Now())
		if outdated.Has(id) {
			in.outdated.Insert(id)
		}
	}
	return true, err
}

func (in *instances) count() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.sightings) + len(in.changedAt)
}

func (in *instances) keepOnly(present sets.Set[cloud.InstanceID]) {
	in.mu.Lock()
	defer in.mu.Unlock()
	maps.DeleteFunc(in.sightings, func(id cloud.InstanceID, _ addressplan.Sighting) bool { return !present.Has(id) })
	in.outdated = in.outdated.Intersection(present)
	maps.DeleteFunc(in.changedAt, func(id cloud.InstanceID, _ time.Time) bool { return !present.Has(id) })
}
