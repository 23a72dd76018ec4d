package cycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/rotation"
	"mooring.dev/mooring/pkg/cloud"
)

// warn tells the user, as a request starts, what may not go as they expect. Nothing here stops the request.
func (s *requestSync) warn(ctx context.Context, members []rotation.Member, groups map[string]cloud.Group) {
	var (
		ids           []cloud.InstanceID
		names         = sets.New[string]()
		missingImages map[cloud.InstanceID]string
	)
	for _, member := range members {
		ids = append(ids, member.ID)
		names.Insert(member.Group)
	}
	if inspector, ok := s.Cloud.(cloud.GroupInspector); ok {
		for _, name := range sets.List(names) {
			s.warnAboutHooks(ctx, inspector, name)
		}
		var err error
		missingImages, err = inspector.MissingImages(ctx, ids)
		s.logSkippedCheck(ctx, "whether an instance's AMI still exists", err)
	}

	var reasons []string
	for _, member := range members {
		if image := missingImages[member.ID]; image != "" {
			reasons = append(reasons, fmt.Sprintf("the AMI %s of node %s no longer exists", image, member.Node.Name))
		} else if zones := groups[member.Group].Zones; len(zones) > 0 && !slices.Contains(zones, member.Zone) {
			reasons = append(reasons, fmt.Sprintf("node %s is in %s, which has left its group", member.Node.Name, member.Zone))
		}
	}
	if len(reasons) > 0 {
		s.Events.Event(s.stored, corev1.EventTypeWarning, "CannotRollBack",
			"If a replacement fails, Auto Scaling will not take the old instance back, and it will run outside its group: "+joinFirst(reasons))
	}
}

func (s *requestSync) warnAboutHooks(ctx context.Context, inspector cloud.GroupInspector, group string) {
	hooks, err := inspector.TerminationHooks(ctx, group)
	if s.logSkippedCheck(ctx, "whether a group has lifecycle hooks", err); len(hooks) > 0 {
		s.Events.Eventf(s.stored, corev1.EventTypeWarning, "LifecycleHooksSkipped",
			"The termination hooks of group %s (%s) will not run, because each old instance leaves the group first. Use preTerminationChecks instead.", group, strings.Join(hooks, ", "))
	}
}

// logSkippedCheck reports a missing permission only once.
func (c *cycleController) logSkippedCheck(ctx context.Context, question string, err error) {
	if errors.Is(err, cloud.ErrDenied) {
		if _, said := c.denied.LoadOrStore(question, true); said {
			return
		}
	}
	if err != nil {
		klog.FromContext(ctx).Info("A check before a replacement is skipped", "check", question, "err", err)
	}
}
