package drift

import (
	"context"
	"errors"
	"slices"

	"mooring.dev/mooring/internal/rotation"
	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
)

// readGroups describes the groups, and resolves $Latest and $Default to version numbers.
// byGroup has the error for each group that could not be read. retryable is one of them that a quick retry may fix.
func (c *driftController) readGroups(ctx context.Context, nodeGroups []*v1.NodeGroup) (groups map[string]cloud.Group, byGroup map[string]error, retryable error) {
	var names []string
	for _, nodeGroup := range nodeGroups {
		names = append(names, rotation.GroupNames(nodeGroup.Spec.Groups)...)
	}
	slices.Sort(names)
	names, byGroup = slices.Compact(names), map[string]error{}
	fail := func(name string, err error) {
		if byGroup[name] = err; !errors.Is(err, cloud.ErrRefused) && !errors.Is(err, cloud.ErrDenied) {
			retryable = err
		}
	}
	groups, err := c.Cloud.Describe(ctx, names)
	if err != nil {
		for _, name := range names {
			fail(name, err)
		}
		return nil, byGroup, retryable
	}

	type lookup struct {
		cloud.TemplateVersions
		err error
	}
	templates := map[[2]string]lookup{}
	resolve := func(name string, launch *cloud.Launch) {
		if launch.Version != "$Latest" && launch.Version != "$Default" {
			return
		}
		key := [2]string{launch.TemplateID, launch.TemplateName}
		template, asked := templates[key]
		if !asked {
			template.TemplateVersions, template.err = c.Cloud.Versions(ctx, *launch)
			templates[key] = template
		}
		switch {
		case template.err != nil:
			fail(name, template.err)
		case launch.Version == "$Latest":
			launch.Version = template.Latest
		default:
			launch.Version = template.Default
		}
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
