package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"mooring.dev/mooring/pkg/cloud"
)

// dryRun sends a request that has DryRun set, for which success is an error code. It has a rate limit and a count of its own.
func dryRun[In, Out any](ctx context.Context, s session, action cloud.Action, on string, send operation[In, Out], in *In) cloud.AccessCheck {
	trial := cloud.Action{Name: action.Name + " (DryRun)", Limit: action.Limit}
	_, err := call(ctx, s, trial, nil, func(ctx context.Context, in *In, options ...func(*ec2.Options)) (*Out, error) {
		out, err := send(ctx, in, options...)
		if hasCode(err, "DryRunOperation") {
			err = nil
		}
		return out, err
	}, in)
	return cloud.NewAccessCheck(action.Name, on, err)
}

func (e *elasticIPs) CheckAccess(ctx context.Context, samples []cloud.Change) (checks []cloud.AccessCheck) {
	for _, sample := range samples {
		address := sample.Address
		if sample.Instance.Interface != "" {
			checks = append(checks, dryRun(ctx, e.session, associateAddress, address.IP.String(), e.associateAddress, &ec2.AssociateAddressInput{
				DryRun: new(true), AllocationId: &address.ID, NetworkInterfaceId: &sample.Instance.Interface, AllowReassociation: new(false),
			}))
		}
		if address.Binding.ID != "" {
			checks = append(checks, dryRun(ctx, e.session, disassociateAddress, address.IP.String(), e.disassociateAddress,
				&ec2.DisassociateAddressInput{DryRun: new(true), AssociationId: &address.Binding.ID}))
		}
	}
	for _, lacking := range []cloud.AccessCheck{
		{Action: associateAddress.Name, Untested: "no pool has both an address and a node yet"},
		{Action: disassociateAddress.Name, Untested: "no address is attached yet"},
	} {
		if !slices.ContainsFunc(checks, func(c cloud.AccessCheck) bool { return c.Action == lacking.Action }) {
			checks = append(checks, lacking)
		}
	}
	return append(checks, e.routes.doubts()...)
}

func (g *scalingGroups) CheckAccess(ctx context.Context, samples []cloud.Change) (checks []cloud.AccessCheck) {
	for _, sample := range samples {
		id := string(sample.Instance.ID)
		checks = append(checks, dryRun(ctx, g.session, terminateInstances, id, g.terminate, &ec2.TerminateInstancesInput{DryRun: new(true), InstanceIds: []string{id}}))
	}
	actions := []string{detachInstances.Name, attachInstances.Name, terminateInGroup.Name, setDesiredCapacity.Name, updateGroup.Name}
	return append(checks, cloud.AccessCheck{Action: strings.Join(actions, ", "), Untested: "Auto Scaling has no dry run"})
}

func (*hostedZones) CheckAccess(context.Context, []cloud.Change) []cloud.AccessCheck {
	return []cloud.AccessCheck{{Action: changeRecords.Name, Untested: "Route 53 has no dry run"}}
}
