package contract

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/simulator"
)

func TestSimulatedEC2IgnoresNothing(t *testing.T) {
	b, sim := simulated(t, simulator.AWS, simulator.Behaviour{})
	sdkConfig, err := config.LoadDefaultConfig(t.Context())
	must(t, err)
	client, ctx := ec2.NewFromConfig(sdkConfig), t.Context()
	untagged := b.listed(t, b.reserve(nil))
	b.reserve(inPool)

	out, err := client.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{PublicIps: []string{untagged.IP.String()}})
	if must(t, err); len(out.Addresses) != 1 {
		t.Errorf("asking for one IP gave %d", len(out.Addresses))
	}
	_, errFilter := client.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: []types.Filter{{Name: new("private-ip-address"), Values: []string{"10.0.0.1"}}}})
	_, errParameter := client.AssociateAddress(ctx, &ec2.AssociateAddressInput{AllocationId: &untagged.ID, PrivateIpAddress: new("10.0.0.1")})
	if !strings.Contains(fmt.Sprint(errFilter), "private-ip-address") || !strings.Contains(fmt.Sprint(errParameter), "PrivateIpAddress") {
		t.Errorf("got %v and %v", errFilter, errParameter)
	}

	// The shipped policy covers only tagged addresses, and cannot tag one.
	node := b.launch(1)
	if _, err := b.provider.Attach(ctx, b.change(t, untagged.IP, node)); !errors.Is(err, cloud.ErrDenied) {
		t.Errorf("attaching an untagged address gave %v", err)
	}
	tag := &ec2.CreateTagsInput{Resources: []string{untagged.ID}, Tags: []types.Tag{{Key: new("pool"), Value: new("sip")}}}
	if _, err := client.CreateTags(ctx, tag); !strings.Contains(fmt.Sprint(err), "UnauthorizedOperation") {
		t.Errorf("tagging gave %v", err)
	}
	var shipped simulator.Behaviour
	sim.Behave(func(b *simulator.Behaviour) { shipped, b.Allowed, b.Policy = *b, nil, nil })
	_, err = client.CreateTags(ctx, tag)
	must(t, err)
	sim.Behave(func(b *simulator.Behaviour) { *b = shipped })
	b.attach(t, untagged.IP, node)
}
