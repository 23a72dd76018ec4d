package drift

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/internal/rotation"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/drift/internal/plan"
)

// readRollouts fills in state.Rollouts. That takes calls for each group, so it asks only about those that may get a request.
func (c *driftController) readRollouts(ctx context.Context, state *plan.State) (retryable error) {
	inspector, ok := c.Cloud.(cloud.GroupInspector)
	if !ok {
		return nil
	}
	state.Rollouts = map[string]string{}
	for _, f := range plan.Make(*state) {
		if !slices.Contains([]string{plan.Due, plan.Confirming, plan.ScalingUp, plan.LowerPriority}, f.Reason) {
			continue
		}
		for _, name := range rotation.GroupNames(f.Spec.Groups) {
			if _, asked := state.Rollouts[name]; asked {
				continue
			}
			var err error
			switch state.Rollouts[name], err = inspector.Rollout(ctx, state.Groups[name]); {
			case errors.Is(err, cloud.ErrDenied) && !c.blindToRollouts:
				c.blindToRollouts = true
				c.Events.Eventf(f.NodeGroup, corev1.EventTypeWarning, "RolloutsNotChecked",
					"Mooring cannot tell whether an instance refresh or an EKS update is running, and may request a second rollout: %v", err)
			case err != nil && !errors.Is(err, cloud.ErrDenied):
				state.Errors[name], retryable = err, err
			}
		}
	}
	return retryable
}
