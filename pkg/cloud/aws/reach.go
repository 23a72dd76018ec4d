package aws

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"mooring.dev/mooring/pkg/cloud"
)

// reach says whether an Elastic IP in one subnet carries traffic. EC2 associates one in any subnet.
type reach struct {
	// none says why it does not. doubt says why that is not known, and the subnet's instances are then served.
	none  string
	doubt error
	// needsPublicIP is true if the default route leads straight to an internet gateway.
	needsPublicIP bool
}

// network is what was read about some subnets. Each error stands for the list before it.
type network struct {
	tables        []types.RouteTable
	tablesErr     error
	subnets       []types.Subnet
	subnetsErr    error
	exclusions    []types.VpcBlockPublicAccessExclusion
	exclusionsErr error
}

func (n *network) failedForNow() bool {
	err := errors.Join(n.tablesErr, n.subnetsErr, n.exclusionsErr)
	return err != nil && !errors.Is(err, cloud.ErrDenied)
}

func (n *network) reachOf(s subnet) reach {
	routed, open := n.routing(s), n.publicAccess(s)
	if none := cmp.Or(routed.none, open.none); none != "" {
		return reach{none: none}
	}
	return reach{doubt: cmp.Or(routed.doubt, open.doubt), needsPublicIP: routed.needsPublicIP}
}

func (n *network) routing(s subnet) (r reach) {
	table := n.tableOf(s)
	if table == nil {
		return reach{doubt: cmp.Or(n.tablesErr, errors.New("EC2 lists no route table for it"))}
	}
	direct, indirect := false, ""
	for _, route := range table.Routes {
		if route.State == types.RouteStateBlackhole || !mayBePublic(route) {
			continue
		}
		switch gateway := aws.ToString(route.GatewayId); {
		case strings.HasPrefix(gateway, "igw-"):
			direct, r.needsPublicIP = true, r.needsPublicIP || aws.ToString(route.DestinationCidrBlock) == "0.0.0.0/0"
		case strings.HasPrefix(gateway, "vpce-") && route.DestinationPrefixListId == nil:
			// A firewall's endpoint. Those of S3 and DynamoDB have a prefix list.
			indirect = gateway
		default:
			indirect = cmp.Or(aws.ToString(cmp.Or(route.TransitGatewayId, route.NetworkInterfaceId, route.CoreNetworkArn)), indirect)
		}
	}
	switch {
	case direct:
	case indirect != "":
		r.doubt = fmt.Errorf("its traffic goes to %s, which may or may not lead to an internet gateway", indirect)
	default:
		r.none = fmt.Sprintf("the route table %s of its subnet %s has no route to an internet gateway", aws.ToString(table.RouteTableId), s.id)
	}
	return r
}

// tableOf returns the subnet's own table, or else its VPC's main one. It returns nil if neither is known.
func (n *network) tableOf(s subnet) (main *types.RouteTable) {
	for i, table := range n.tables {
		for _, a := range table.Associations {
			switch {
			case a.AssociationState != nil && !strings.HasPrefix(string(a.AssociationState.State), "associat"):
			case aws.ToString(a.SubnetId) == s.id:
				return &n.tables[i]
			case aws.ToBool(a.Main) && aws.ToString(table.VpcId) == s.vpc:
				main = &n.tables[i]
			}
		}
	}
	return main
}

var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("100.64.0.0/10"),
}

// mayBePublic reports whether a route's destination may have a public IPv4 address. A partner's range can have a route of its own.
func mayBePublic(route types.Route) bool {
	to, err := netip.ParsePrefix(aws.ToString(route.DestinationCidrBlock))
	if err != nil {
		return route.DestinationPrefixListId != nil
	}
	return !slices.ContainsFunc(privateRanges, func(private netip.Prefix) bool { return private.Bits() <= to.Bits() && private.Contains(to.Addr()) })
}

func blocksPublicAccess(s types.Subnet) bool {
	return s.BlockPublicAccessStates != nil && strings.HasPrefix(string(s.BlockPublicAccessStates.InternetGatewayBlockMode), "block-")
}

func (n *network) publicAccess(s subnet) reach {
	i := slices.IndexFunc(n.subnets, func(listed types.Subnet) bool { return aws.ToString(listed.SubnetId) == s.id })
	switch {
	case i < 0:
		return reach{doubt: cmp.Or(n.subnetsErr, errors.New("EC2 does not list it"))}
	case !blocksPublicAccess(n.subnets[i]):
		return reach{}
	case n.exclusionsErr != nil:
		return reach{doubt: n.exclusionsErr}
	}
	r := reach{none: fmt.Sprintf("VPC Block Public Access is on, and has no exclusion for its subnet %s", s.id)}
	if owner := aws.ToString(n.subnets[i].OwnerId); owner != s.account {
		r = reach{doubt: fmt.Errorf("VPC Block Public Access is on, and any exclusion belongs to the account %s, which shares the subnet", owner)}
	}
	for _, e := range n.exclusions {
		_, resource, _ := strings.Cut(aws.ToString(e.ResourceArn), "/")
		switch {
		case resource != s.id && resource != s.vpc, slices.Contains(endedExclusions, e.State):
		case e.InternetGatewayExclusionMode == types.InternetGatewayExclusionModeAllowBidirectional:
			return reach{}
		case n.subnets[i].BlockPublicAccessStates.InternetGatewayBlockMode == types.BlockPublicAccessModeBlockIngress:
			// An egress-only exclusion applies only in the bidirectional mode.
		default:
			r = reach{doubt: fmt.Errorf("VPC Block Public Access is on, and the exclusion %s allows no connection from outside", aws.ToString(e.ExclusionId))}
		}
	}
	return r
}

var endedExclusions = []types.VpcBlockPublicAccessExclusionState{
	types.VpcBlockPublicAccessExclusionStateCreateFailed, types.VpcBlockPublicAccessExclusionStateDeleteComplete, types.VpcBlockPublicAccessExclusionStateDisableComplete,
}
