package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"mooring.dev/mooring/pkg/cloud"
)

var (
	describeRefreshes = cloud.Action{Name: "autoscaling:DescribeInstanceRefreshes", Limit: groupRead}
	describeHooks     = cloud.Action{Name: "autoscaling:DescribeLifecycleHooks", Limit: groupRead}
	describeImages    = cloud.Action{Name: "ec2:DescribeImages", Limit: readLimit}
	describeAttribute = cloud.Action{Name: "ec2:DescribeInstanceAttribute", Limit: readLimit}
	describeNodegroup = cloud.Action{Name: "eks:DescribeNodegroup", Limit: groupChange}
)

var runningRefresh = []types.InstanceRefreshStatus{
	types.InstanceRefreshStatusPending, types.InstanceRefreshStatusInProgress, types.InstanceRefreshStatusBaking,
	types.InstanceRefreshStatusCancelling, types.InstanceRefreshStatusRollbackInProgress,
}

// managedDrainHook is the termination hook with which EKS drains the nodes of a managed node group.
const managedDrainHook = "Terminate-LC-Hook"

// inspections are the calls that find what stands in the way of a replacement.
type inspections struct {
	refreshes groupOperation[autoscaling.DescribeInstanceRefreshesInput, autoscaling.DescribeInstanceRefreshesOutput]
	hooks     groupOperation[autoscaling.DescribeLifecycleHooksInput, autoscaling.DescribeLifecycleHooksOutput]
	images    operation[ec2.DescribeImagesInput, ec2.DescribeImagesOutput]
	attribute operation[ec2.DescribeInstanceAttributeInput, ec2.DescribeInstanceAttributeOutput]
	nodegroup func(context.Context, *eks.DescribeNodegroupInput, ...func(*eks.Options)) (*eks.DescribeNodegroupOutput, error)
}

func (g *scalingGroups) Rollout(ctx context.Context, group cloud.Group) (string, error) {
	if refresh, err := g.instanceRefresh(ctx, group); refresh != "" || err != nil {
		return refresh, err
	}
	return g.nodegroupUpdate(ctx, group)
}

// instanceRefresh reads only the newest refresh, which comes first. A group runs one at a time.
func (g *scalingGroups) instanceRefresh(ctx context.Context, group cloud.Group) (string, error) {
	out, err := call(ctx, g.session, describeRefreshes, nil, g.refreshes,
		&autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &group.Name, MaxRecords: new(int32(1))})
	if err != nil || len(out.InstanceRefreshes) == 0 || !slices.Contains(runningRefresh, out.InstanceRefreshes[0].Status) {
		return "", err
	}
	return fmt.Sprintf("an instance refresh of group %s is running (%s)", group.Name, out.InstanceRefreshes[0].Status), nil
}

// nodegroupUpdate finds a managed node group by the tags that EKS puts on its Auto Scaling group.
func (g *scalingGroups) nodegroupUpdate(ctx context.Context, group cloud.Group) (string, error) {
	cluster, name := group.Tags["eks:cluster-name"], group.Tags["eks:nodegroup-name"]
	if cluster == "" || name == "" {
		return "", nil
	}
	out, err := call(ctx, g.session, describeNodegroup, nil, g.nodegroup, &eks.DescribeNodegroupInput{ClusterName: &cluster, NodegroupName: &name})
	if hasCode(err, "ResourceNotFoundException") {
		// Some people put these tags on a group that they manage themselves.
		return "", nil
	}
	if err != nil || out.Nodegroup == nil || out.Nodegroup.Status != ekstypes.NodegroupStatusUpdating {
		return "", err
	}
	return "EKS is updating the managed node group " + name, nil
}

func (g *scalingGroups) TerminationHooks(ctx context.Context, group cloud.Group) (names []string, err error) {
	out, err := call(ctx, g.session, describeHooks, nil, g.hooks, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group.Name})
	if err != nil {
		return nil, err
	}
	for _, hook := range out.LifecycleHooks {
		name := aws.ToString(hook.LifecycleHookName)
		if aws.ToString(hook.LifecycleTransition) == "autoscaling:EC2_INSTANCE_TERMINATING" && (name != managedDrainHook || group.Tags["eks:nodegroup-name"] == "") {
			names = append(names, name)
		}
	}
	return names, nil
}

func (g *scalingGroups) Protection(ctx context.Context, id cloud.InstanceID) (string, error) {
	// One call describes one attribute.
	for _, attribute := range []ec2types.InstanceAttributeName{ec2types.InstanceAttributeNameDisableApiTermination, ec2types.InstanceAttributeNameDisableApiStop} {
		out, err := call(ctx, g.session, describeAttribute, nil, g.attribute, &ec2.DescribeInstanceAttributeInput{InstanceId: new(string(id)), Attribute: attribute})
		switch {
		case err != nil:
			return "", err
		case out.DisableApiTermination != nil && aws.ToBool(out.DisableApiTermination.Value):
			return "termination protection", nil
		case out.DisableApiStop != nil && aws.ToBool(out.DisableApiStop.Value):
			return "stop protection, which also prevents its termination", nil
		}
	}
	return "", nil
}

func (g *scalingGroups) MissingImages(ctx context.Context, ids []cloud.InstanceID) (map[cloud.InstanceID]string, error) {
	missing := map[cloud.InstanceID]string{}
	for batch := range slices.Chunk(ids, maxFilterValues) {
		err := g.eachInstance(ctx, batch, func(in *ec2types.Instance) {
			if image := aws.ToString(in.ImageId); image != "" {
				missing[cloud.InstanceID(aws.ToString(in.InstanceId))] = image
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for batch := range slices.Chunk(slices.Compact(slices.Sorted(maps.Values(missing))), maxFilterValues) {
		// A deprecated image can still be launched, but is hidden by default.
		in := &ec2.DescribeImagesInput{Filters: []ec2types.Filter{{Name: new("image-id"), Values: batch}}, IncludeDeprecated: new(true)}
		images, err := allPages(ctx, g.session, describeImages, g.images, in, &in.NextToken,
			func(out *ec2.DescribeImagesOutput) ([]ec2types.Image, *string) { return out.Images, out.NextToken })
		if err != nil {
			return nil, err
		}
		for _, image := range images {
			// A deregistered image is still listed for a while.
			maps.DeleteFunc(missing, func(_ cloud.InstanceID, id string) bool {
				return id == aws.ToString(image.ImageId) && image.State == ec2types.ImageStateAvailable
			})
		}
	}
	return missing, nil
}
