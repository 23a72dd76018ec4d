package cycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

// preflight asks the cloud whether the nodes can be replaced. A refusal is a failed result.
func (s *requestSync) preflight(ctx context.Context, members []rotation.Member, groups map[string]cloud.Group) (result, error) {
	checked := sets.New[string]()
	for _, member := range members {
		if !checked.Has(member.Group) && !s.request.Spec.CycleSettings.SkipLifecycleHooks {
			hooks, err := s.Cloud.TerminationHooks(ctx, groups[member.Group])
			if err != nil || len(hooks) > 0 {
				return failed(fmt.Sprintf("the termination hooks of group %s (%s) would not run, because each old instance leaves the group first; "+
					"do their work in preTerminationChecks, and set cycleSettings.skipLifecycleHooks", member.Group, strings.Join(hooks, ", "))), err
			}
			checked.Insert(member.Group)
		}
		if protection, err := s.Cloud.Protection(ctx, member.ID); err != nil || protection != "" {
			return failed(fmt.Sprintf("instance %s of node %s has %s", member.ID, member.Node.Name, protection)), err
		}
	}
	return done(), s.warnOfNoRollback(ctx, members, groups)
}

func (s *requestSync) warnOfNoRollback(ctx context.Context, members []rotation.Member, groups map[string]cloud.Group) error {
	ids := make([]cloud.InstanceID, len(members))
	for i, member := range members {
		ids[i] = member.ID
	}
	missingImages, err := s.Cloud.MissingImages(ctx, ids)
	if err != nil {
		return err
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
	return nil
}

// checkRollout waits while the cloud itself replaces the group's instances, or cannot say.
func (s *requestSync) checkRollout(ctx context.Context, group cloud.Group) result {
	switch rollout, err := s.Cloud.Rollout(ctx, group); {
	case err != nil:
		return notYet("waiting, since another rollout may be running: " + err.Error())
	case rollout != "":
		return notYet("waiting: " + rollout)
	default:
		return done()
	}
}

// successMessage also names the selected nodes that the request could not replace.
func (s *requestSync) successMessage(ctx context.Context) (string, error) {
	spec, message := s.request.Spec, fmt.Sprintf("nodes replaced: %d", s.request.Status.NumNodesCycled)
	groups, err := s.groups()
	if err != nil {
		return "", err
	}
	outsiders, err := s.fleet().Outsiders(ctx, s.Cloud, &spec.Selector, rotation.GroupNames(spec.Groups), groups)
	if len(outsiders) > 0 {
		message += "; not replaced, because they are in no Auto Scaling group: " + joinFirst(outsiders)
	}
	return message, err
}
