package cycle

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

var errUnsettled = errors.New("waiting for its group to show the changes")

// settled reports whether the turn's reads of the cloud show all that was done before the step.
// Until then, even a read that shows it may be followed by one that does not.
func (t *task) settled() bool { return t.began.Sub(t.Since.Time) > t.Settle }

// trouble is something that a request's healing may have to give up on.
type trouble struct {
	request types.UID
	// subject is a group, or a node at a step.
	subject string
	step    v1.Step
}

// persists reports whether every look for BootTimeout has found the trouble. A step's age cannot
// tell: it also grows while there is no leader, and one empty listing would then leak an instance.
func (c *cycleController) persists(what trouble, found bool) bool {
	if !found {
		c.troubles.Delete(what)
		return false
	}
	known, _ := c.troubles.Get(what)
	since, ok := known.(time.Time)
	if !ok {
		since = time.Now()
	}
	// Looks that are far apart say nothing of the time between them.
	c.troubles.Set(what, since, max(c.BootTimeout/2, 2*maxPoll))
	return time.Since(since) > c.BootTimeout
}

// stuck is persists for what keeps the node at its step.
func (t *task) stuck(found bool) bool {
	return t.persists(trouble{t.request.UID, t.Name, t.Step}, found)
}

// groupGone is persists for a group that is not listed, and holds for all its nodes at once.
// A read that failed in another way is no look.
func (t *task) groupGone(read error) bool {
	unlisted := errors.Is(read, errNoGroup)
	return (read == nil || unlisted) && t.persists(trouble{request: t.request.UID, subject: t.NodeGroupName}, unlisted)
}
