package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"mooring.dev/mooring/pkg/cloud"
)

const groupsPerCall = 100

var (
	// Auto Scaling states no rates, so these are Mooring's own choice.
	groupRead, groupChange = cloud.Limit{QPS: 10, Burst: 30}, cloud.Limit{QPS: 3, Burst: 10}

	describeGroups     = cloud.Action{Name: "autoscaling:DescribeAutoScalingGroups", Limit: groupRead}
	detachInstances    = cloud.Action{Name: "autoscaling:DetachInstances", Limit: groupChange, Mutates: true}
	attachInstances    = cloud.Action{Name: "autoscaling:AttachInstances", Limit: groupChange, Mutates: true}
	terminateInGroup   = cloud.Action{Name: "autoscaling:TerminateInstanceInAutoScalingGroup", Limit: groupChange, Mutates: true}
	setDesiredCapacity = cloud.Action{Name: "autoscaling:SetDesiredCapacity", Limit: groupChange, Mutates: true}
	updateGroup        = cloud.Action{Name: "autoscaling:UpdateAutoScalingGroup", Limit: groupChange, Mutates: true}
	describeTemplates  = cloud.Action{Name: "ec2:DescribeLaunchTemplateVersions", Limit: readLimit}
	terminateInstances = cloud.Action{Name: "ec2:TerminateInstances", Limit: changeLimit, Mutates: true}
)

type groupOperation[In, Out any] func(context.Context, *In, ...func(*autoscaling.Options)) (*Out, error)

type scalingGroups struct {
	instanceReader
	inspections
	describe   groupOperation[autoscaling.DescribeAutoScalingGroupsInput, autoscaling.DescribeAutoScalingGroupsOutput]
	detach     groupOperation[autoscaling.DetachInstancesInput, autoscaling.DetachInstancesOutput]
	attach     groupOperation[autoscaling.AttachInstancesInput, autoscaling.AttachInstancesOutput]
	shrink     groupOperation[autoscaling.TerminateInstanceInAutoScalingGroupInput, autoscaling.TerminateInstanceInAutoScalingGroupOutput]
	setDesired groupOperation[autoscaling.SetDesiredCapacityInput, autoscaling.SetDesiredCapacityOutput]
	update     groupOperation[autoscaling.UpdateAutoScalingGroupInput, autoscaling.UpdateAutoScalingGroupOutput]
	templates  operation[ec2.DescribeLaunchTemplateVersionsInput, ec2.DescribeLaunchTemplateVersionsOutput]
	terminate  operation[ec2.TerminateInstancesInput, ec2.TerminateInstancesOutput]
}

// NewGroups returns the Auto Scaling groups of a region; "" follows the SDK's usual rules.
func NewGroups(ctx context.Context, region string, caller *cloud.Caller) (cloud.Groups, error) {
	s, err := newRegionalSession(ctx, region, caller)
	if err != nil {
		return nil, err
	}
	groups, instances := autoscaling.NewFromConfig(s.config), ec2.NewFromConfig(s.config)
	return &scalingGroups{
		instanceReader: instanceReader{s, instances.DescribeInstances},
		inspections:    inspections{groups.DescribeInstanceRefreshes, groups.DescribeLifecycleHooks, instances.DescribeImages, instances.DescribeInstanceAttribute, eks.NewFromConfig(s.config).DescribeNodegroup},
		describe:       groups.DescribeAutoScalingGroups, detach: groups.DetachInstances, attach: groups.AttachInstances,
		shrink: groups.TerminateInstanceInAutoScalingGroup, setDesired: groups.SetDesiredCapacity, update: groups.UpdateAutoScalingGroup,
		templates: instances.DescribeLaunchTemplateVersions, terminate: instances.TerminateInstances,
	}, nil
}

// Describe makes no call for no names, which would return every group.
func (g *scalingGroups) Describe(ctx context.Context, names []string) (map[string]cloud.Group, error) {
	found := map[string]cloud.Group{}
	for batch := range slices.Chunk(names, groupsPerCall) {
		in := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: batch, MaxRecords: new(int32(groupsPerCall))}
		groups, err := allPages(ctx, g.session, describeGroups, g.describe, in, &in.NextToken,
			func(out *autoscaling.DescribeAutoScalingGroupsOutput) ([]types.AutoScalingGroup, *string) {
				return out.AutoScalingGroups, out.NextToken
			})
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			found[aws.ToString(group.AutoScalingGroupName)] = groupOf(group)
		}
	}
	return found, nil
}

func groupOf(in types.AutoScalingGroup) cloud.Group {
	group := cloud.Group{
		Name: aws.ToString(in.AutoScalingGroupName), Desired: aws.ToInt32(in.DesiredCapacity), Max: aws.ToInt32(in.MaxSize),
		Weighted: cmp.Or(aws.ToString(in.DesiredCapacityType), "units") != "units",
		Launch:   launchOf(in.LaunchConfigurationName, in.LaunchTemplate), Members: map[cloud.InstanceID]cloud.Member{},
		Zones: in.AvailabilityZones, Tags: map[string]string{},
		LaunchSuspended: slices.ContainsFunc(in.SuspendedProcesses, func(p types.SuspendedProcess) bool { return aws.ToString(p.ProcessName) == "Launch" }),
	}
	if in.Operator != nil {
		group.Operator = aws.ToString(in.Operator.Principal)
	}
	for _, tag := range in.Tags {
		group.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	if policy := in.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		base := policy.LaunchTemplate.LaunchTemplateSpecification
		group.Launch = launchOf(nil, base)
		for _, override := range policy.LaunchTemplate.Overrides {
			launch := launchOf(nil, cmp.Or(override.LaunchTemplateSpecification, base))
			launch.InstanceType, launch.Image = aws.ToString(override.InstanceType), aws.ToString(override.ImageId)
			group.Overrides = append(group.Overrides, launch)
			group.Weighted = group.Weighted || cmp.Or(aws.ToString(override.WeightedCapacity), "1") != "1"
		}
	}
	for _, instance := range in.Instances {
		inService := instance.LifecycleState == types.LifecycleStateInService
		if inService || strings.HasPrefix(string(instance.LifecycleState), string(types.LifecycleStatePending)) {
			launch := launchOf(instance.LaunchConfigurationName, instance.LaunchTemplate)
			launch.InstanceType, launch.Image = aws.ToString(instance.InstanceType), aws.ToString(instance.ImageId)
			group.Members[cloud.InstanceID(aws.ToString(instance.InstanceId))] = cloud.Member{
				Zone: aws.ToString(instance.AvailabilityZone), Launch: launch,
				InService: inService && strings.EqualFold(aws.ToString(instance.HealthStatus), "Healthy"),
			}
		}
	}
	return group
}

func launchOf(configuration *string, template *types.LaunchTemplateSpecification) cloud.Launch {
	if template == nil {
		return cloud.Launch{Configuration: aws.ToString(configuration)}
	}
	return cloud.Launch{
		TemplateID: aws.ToString(template.LaunchTemplateId), TemplateName: aws.ToString(template.LaunchTemplateName),
		Version: cmp.Or(aws.ToString(template.Version), "$Default"),
	}
}

func (g *scalingGroups) Template(ctx context.Context, launch cloud.Launch) (cloud.TemplateVersion, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &launch.TemplateID, Versions: []string{launch.Version}}
	if launch.TemplateID == "" {
		in.LaunchTemplateId, in.LaunchTemplateName = nil, &launch.TemplateName
	}
	out, err := call(ctx, g.session, describeTemplates, nil, g.templates, in)
	if err != nil {
		return cloud.TemplateVersion{}, err
	}
	if len(out.LaunchTemplateVersions) != 1 {
		return cloud.TemplateVersion{}, fmt.Errorf("version %s of launch template %s is not listed", launch.Version, cmp.Or(launch.TemplateName, launch.TemplateID))
	}
	found := out.LaunchTemplateVersions[0]
	version := cloud.TemplateVersion{Number: strconv.FormatInt(aws.ToInt64(found.VersionNumber), 10)}
	if found.LaunchTemplateData != nil {
		version.Image = aws.ToString(found.LaunchTemplateData.ImageId)
	}
	return version, nil
}

func (g *scalingGroups) Detach(ctx context.Context, group string, id cloud.InstanceID) error {
	_, err := call(ctx, g.session, detachInstances, nil, g.detach,
		&autoscaling.DetachInstancesInput{AutoScalingGroupName: &group, InstanceIds: []string{string(id)}, ShouldDecrementDesiredCapacity: new(false)})
	return err
}

func (g *scalingGroups) Attach(ctx context.Context, group string, id cloud.InstanceID) error {
	_, err := call(ctx, g.session, attachInstances, nil, g.attach, &autoscaling.AttachInstancesInput{AutoScalingGroupName: &group, InstanceIds: []string{string(id)}})
	return err
}

func (g *scalingGroups) Terminate(ctx context.Context, id cloud.InstanceID) error {
	_, err := call(ctx, g.session, terminateInstances, nil, g.terminate, &ec2.TerminateInstancesInput{InstanceIds: []string{string(id)}})
	if hasCode(err, "InvalidInstanceID.NotFound") {
		return nil
	}
	return err
}

func (g *scalingGroups) Shrink(ctx context.Context, id cloud.InstanceID) error {
	_, err := call(ctx, g.session, terminateInGroup, nil, g.shrink,
		&autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: new(string(id)), ShouldDecrementDesiredCapacity: new(true)})
	return err
}

func (g *scalingGroups) SetDesired(ctx context.Context, group string, capacity int32) error {
	_, err := call(ctx, g.session, setDesiredCapacity, nil, g.setDesired, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &group, DesiredCapacity: &capacity})
	return err
}

func (g *scalingGroups) SetMax(ctx context.Context, group string, size int32) error {
	_, err := call(ctx, g.session, updateGroup, nil, g.update, &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &group, MaxSize: &size})
	return err
}
