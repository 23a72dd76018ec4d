package cycle

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

// blocker identifies something that holds up a rollback: a missing group, or a node that cannot finish a step.
type blocker struct {
	request types.UID
	// name is the group's or the node's. step is empty for a group.
	name string
	step v1.Step
}

// blockedTooLong records whether this sync saw the blocker. It returns true once every sync has seen it for BootTimeout.
//
// The step's age cannot be used for this, because it also grows while there is no leader.
// A new leader would then give up after one empty listing, and leak an instance.
func (c *cycleController) blockedTooLong(key blocker, blocked bool) bool {
	if !blocked {
		c.blockedSince.Delete(key)
		return false
	}
	known, _ := c.blockedSince.Get(key)
	since, ok := known.(time.Time)
	if !ok {
		since = time.Now()
	}
	// The entry expires after a long gap between syncs, since the blocker may have been gone in between.
	c.blockedSince.Set(key, since, max(c.BootTimeout/2, 2*maxPoll))
	return time.Since(since) > c.BootTimeout
}

// stepBlockedTooLong returns true once the node has been blocked at its current step for BootTimeout.
func (n *nodeSync) stepBlockedTooLong(blocked bool) bool {
	return n.blockedTooLong(blocker{n.request.UID, n.Name, n.Step}, blocked)
}

// groupMissingTooLong takes the error from reading the node's group, and returns true once the group has been missing for BootTimeout.
// All nodes of a group share that timer. An error other than errNoGroup neither starts nor resets it.
func (n *nodeSync) groupMissingTooLong(readErr error) bool {
	missing := errors.Is(readErr, errNoGroup)
	return (readErr == nil || missing) && n.blockedTooLong(blocker{request: n.request.UID, name: n.NodeGroupName}, missing)
}
