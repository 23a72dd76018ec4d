package drift

import (
	"cmp"
	"context"
	"slices"

	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/controller/drift/plan"
)

// readRollouts fills in state.Rollouts. That takes calls for each group, so it asks only about those that may get a request.
func (c *driftController) readRollouts(ctx context.Context, state *plan.State) (retryable error) {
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
			if state.Rollouts[name], err = c.Cloud.Rollout(ctx, state.Groups[name]); err != nil {
				state.Errors[name], retryable = err, cmp.Or(ifRetryable(err), retryable)
			}
		}
	}
	return retryable
}
