package cycle

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"mooring.dev/mooring/pkg/cloud"
)

var errNoGroup = errors.New("the Auto Scaling group is not listed")

// describeOnce returns a function that describes the groups on its first call, and gives later callers the same answer.
// It is sync.OnceValues with a channel in place of the mutex, because waiting for a mutex stops the clock in testing/synctest.
func (c *cycleController) describeOnce(ctx context.Context, names []string) func() (map[string]cloud.Group, error) {
	var (
		started  atomic.Bool
		finished = make(chan struct{})
		groups   map[string]cloud.Group
		err      error
	)
	return func() (map[string]cloud.Group, error) {
		if started.CompareAndSwap(false, true) {
			groups, err = c.Cloud.Describe(ctx, names)
			close(finished)
		}
		<-finished
		return groups, err
	}
}

// group returns errNoGroup if the cloud's reply lacks the group, so that no step mistakes it for a group with no members.
func (s *requestSync) group(name string) (cloud.Group, error) {
	groups, err := s.groups()
	group, listed := groups[name]
	if err == nil && !listed {
		err = fmt.Errorf("%w: %s", errNoGroup, name)
	}
	return group, err
}

func (c *cycleController) instance(ctx context.Context, id cloud.InstanceID) (cloud.Instance, error) {
	found, err := c.Cloud.Instances(ctx, []cloud.InstanceID{id})
	return found[id], err
}
