package aws

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"mooring.dev/mooring/pkg/cloud"
)

var (
	describeAddressesAttribute = cloud.Action{Name: "ec2:DescribeAddressesAttribute", Limit: readLimit}
	modifyAddressAttribute     = cloud.Action{Name: "ec2:ModifyAddressAttribute", Limit: changeLimit, Mutates: true}
	resetAddressAttribute      = cloud.Action{Name: "ec2:ResetAddressAttribute", Limit: changeLimit, Mutates: true}
)

func (e *elasticIPs) PTR(ctx context.Context, address cloud.Address) (ptr cloud.PTR, err error) {
	out, err := call(ctx, e.session, describeAddressesAttribute, nil, e.describeAttribute,
		&ec2.DescribeAddressesAttributeInput{AllocationIds: []string{address.ID}, Attribute: types.AddressAttributeNameDomainName})
	if err != nil || len(out.Addresses) == 0 {
		return ptr, err
	}
	ptr.Name = strings.ToLower(strings.TrimSuffix(aws.ToString(out.Addresses[0].PtrRecord), "."))
	if update := out.Addresses[0].PtrRecordUpdate; update != nil {
		// No other status is documented.
		if ptr.Pending = aws.ToString(update.Status) == "PENDING"; aws.ToString(update.Reason) != "" {
			ptr.Failure = errors.New(*update.Reason)
		}
	}
	return ptr, nil
}

func (e *elasticIPs) SetPTR(ctx context.Context, address cloud.Address, name string) (err error) {
	if name == "" {
		_, err = call(ctx, e.session, resetAddressAttribute, nil, e.resetAttribute, &ec2.ResetAddressAttributeInput{AllocationId: &address.ID, Attribute: types.AddressAttributeNameDomainName})
	} else {
		_, err = call(ctx, e.session, modifyAddressAttribute, nil, e.modifyAttribute, &ec2.ModifyAddressAttributeInput{AllocationId: &address.ID, DomainName: &name})
	}
	return err
}
