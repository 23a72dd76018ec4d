package drift

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/controller/drift/plan"
)

// readGroups describes the groups, and fills in the version number and the image of each launch template.
// byGroup has the error for each group that could not be read. retryable is one of them that a quick retry may fix.
func (c *driftController) readGroups(ctx context.Context, nodeGroups []*v1.NodeGroup) (groups map[string]cloud.Group, byGroup map[string]error, retryable error) {
	var names []string
	for _, nodeGroup := range nodeGroups {
		names = append(names, rotation.GroupNames(nodeGroup.Spec.Groups)...)
	}
	slices.Sort(names)
	names, byGroup = slices.Compact(names), map[string]error{}
	fail := func(name string, err error) { byGroup[name], retryable = err, cmp.Or(ifRetryable(err), retryable) }
	groups, err := c.Cloud.Describe(ctx, names)
	if err != nil {
		for _, name := range names {
			fail(name, err)
		}
		return nil, byGroup, retryable
	}

	type lookup struct {
		cloud.TemplateVersion
		err error
	}
	templates := map[[3]string]lookup{}
	resolve := func(name string, launch *cloud.Launch) {
		if launch.Version == "" {
			return
		}
		key := [3]string{launch.TemplateID, launch.TemplateName, launch.Version}
		template, asked := templates[key]
		if !asked {
			template.TemplateVersion, template.err = c.Cloud.Template(ctx, *launch)
			templates[key] = template
		}
		if template.err != nil {
			fail(name, template.err)
			return
		}
		launch.Version, launch.Image = template.Number, cmp.Or(launch.Image, template.Image)
	}
	for name, group := range groups {
		resolve(name, &group.Launch)
		for i := range group.Overrides {
			resolve(name, &group.Overrides[i])
		}
		groups[name] = group
	}
	return groups, byGroup, retryable
}

// readOutsiders fills in state.Outsiders.
func (c *driftController) readOutsiders(ctx context.Context, state *plan.State) (retryable error) {
	state.Outsiders = map[string][]string{}
	for _, nodeGroup := range state.NodeGroups {
		names := rotation.GroupNames(nodeGroup.Spec.Groups)
		if len(names) == 0 || state.Errors[names[0]] != nil {
			continue
		}
		var err error
		if state.Outsiders[nodeGroup.Name], err = state.Fleet.Outsiders(ctx, c.Cloud, &nodeGroup.Spec.NodeSelector, names, state.Groups); err != nil {
			state.Errors[names[0]], retryable = err, cmp.Or(ifRetryable(err), retryable)
		}
	}
	return retryable
}

// ifRetryable returns nil for an error that a quick retry cannot fix.
func ifRetryable(err error) error {
	if errors.Is(err, cloud.ErrRefused) || errors.Is(err, cloud.ErrDenied) {
		return nil
	}
	return err
}
