package aws

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/cloud"
)

const (
	// routesLast is how long a subnet's routes are used before they are read again.
	routesLast = 15 * time.Second
	// routesKept is how long a subnet is remembered after an instance in it was last described.
	routesKept = time.Hour
	// routesTimeout is short, because a description waits for the routes, and a failover for the description.
	routesTimeout = 3 * time.Second
)

var (
	describeRouteTables = cloud.Action{Name: "ec2:DescribeRouteTables", Limit: readLimit, Timeout: routesTimeout}
	describeSubnets     = cloud.Action{Name: "ec2:DescribeSubnets", Limit: readLimit, Timeout: routesTimeout}
	describeExclusions  = cloud.Action{Name: "ec2:DescribeVpcBlockPublicAccessExclusions", Limit: readLimit, Timeout: routesTimeout}
)

// subnet is where an instance's primary interface is. account owns the interface, and in a shared VPC not the subnet.
type subnet struct{ id, vpc, account string }

func subnetOf(in *types.Instance) subnet {
	s := subnet{id: aws.ToString(in.SubnetId), vpc: aws.ToString(in.VpcId)}
	for _, eni := range in.NetworkInterfaces {
		if aws.ToString(eni.SubnetId) == s.id {
			s.account = aws.ToString(eni.OwnerId)
		}
	}
	return s
}

// routes remembers the reach of each subnet that has a described instance.
type routes struct {
	session
	describeRouteTables operation[ec2.DescribeRouteTablesInput, ec2.DescribeRouteTablesOutput]
	describeSubnets     operation[ec2.DescribeSubnetsInput, ec2.DescribeSubnetsOutput]
	describeExclusions  operation[ec2.DescribeVpcBlockPublicAccessExclusionsInput, ec2.DescribeVpcBlockPublicAccessExclusionsOutput]

	mu     sync.Mutex
	known  map[subnet]reach
	usedAt map[subnet]time.Time
	readAt time.Time
}

func newRoutes(s session, client *ec2.Client) *routes {
	return &routes{
		session: s, describeRouteTables: client.DescribeRouteTables, describeSubnets: client.DescribeSubnets, describeExclusions: client.DescribeVpcBlockPublicAccessExclusions,
		known: map[subnet]reach{}, usedAt: map[subnet]time.Time{},
	}
}

// refresh reads the known subnets again, if that is due.
func (r *routes) refresh(ctx context.Context) {
	var due []subnet
	r.mu.Lock()
	if time.Since(r.readAt) >= routesLast {
		maps.DeleteFunc(r.usedAt, func(_ subnet, at time.Time) bool { return time.Since(at) > routesKept })
		maps.DeleteFunc(r.known, func(s subnet, _ reach) bool { return r.usedAt[s].IsZero() })
		due, r.readAt = slices.Collect(maps.Keys(r.known)), time.Now()
	}
	r.mu.Unlock()
	r.read(ctx, due)
}

// of returns the reach of each instance's subnet. It first reads those that are new.
func (r *routes) of(ctx context.Context, subnets map[cloud.InstanceID]subnet) map[cloud.InstanceID]reach {
	unknown := sets.New[subnet]()
	r.mu.Lock()
	for _, s := range subnets {
		r.usedAt[s] = time.Now()
		if _, known := r.known[s]; !known {
			unknown.Insert(s)
		}
	}
	r.mu.Unlock()
	r.read(ctx, unknown.UnsortedList())

	r.mu.Lock()
	defer r.mu.Unlock()
	reaches := make(map[cloud.InstanceID]reach, len(subnets))
	for id, s := range subnets {
		reaches[id] = r.known[s]
	}
	return reaches
}

func (r *routes) read(ctx context.Context, subnets []subnet) {
	for batch := range slices.Chunk(subnets, maxFilterValues) {
		n := r.readNetwork(ctx, batch)
		r.mu.Lock()
		for _, s := range batch {
			// One failed read must not let an address into a subnet that is known to have no route.
			if _, known := r.known[s]; !known || !n.failedForNow() {
				r.known[s] = n.reachOf(s)
			}
		}
		r.mu.Unlock()
	}
}

func (r *routes) readNetwork(ctx context.Context, subnets []subnet) *network {
	ids, vpcs := sets.New[string](), sets.New[string]()
	for _, s := range subnets {
		ids.Insert(s.id)
		vpcs.Insert(s.vpc)
	}
	n := &network{}
	var reads sync.WaitGroup
	defer reads.Wait()
	reads.Go(func() {
		// By VPC, because a filter on the subnet omits one that uses the main table.
		in := &ec2.DescribeRouteTablesInput{Filters: []types.Filter{{Name: new("vpc-id"), Values: sets.List(vpcs)}}}
		n.tables, n.tablesErr = allPages(ctx, r.session, describeRouteTables, r.describeRouteTables, in, &in.NextToken,
			func(out *ec2.DescribeRouteTablesOutput) ([]types.RouteTable, *string) {
				return out.RouteTables, out.NextToken
			})
	})
	in := &ec2.DescribeSubnetsInput{Filters: []types.Filter{{Name: new("subnet-id"), Values: sets.List(ids)}}}
	n.subnets, n.subnetsErr = allPages(ctx, r.session, describeSubnets, r.describeSubnets, in, &in.NextToken,
		func(out *ec2.DescribeSubnetsOutput) ([]types.Subnet, *string) { return out.Subnets, out.NextToken })
	if slices.ContainsFunc(n.subnets, blocksPublicAccess) {
		in := &ec2.DescribeVpcBlockPublicAccessExclusionsInput{MaxResults: new(int32(1000))}
		n.exclusions, n.exclusionsErr = allPages(ctx, r.session, describeExclusions, r.describeExclusions, in, &in.NextToken,
			func(out *ec2.DescribeVpcBlockPublicAccessExclusionsOutput) ([]types.VpcBlockPublicAccessExclusion, *string) {
				return out.VpcBlockPublicAccessExclusions, out.NextToken
			})
	}
	return n
}

// doubts names the subnets whose instances are served although it is not known that they reach the internet.
func (r *routes) doubts() (checks []cloud.AccessCheck) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s, reach := range r.known {
		if reach.doubt != nil {
			checks = append(checks, cloud.NewAccessCheck("the route to the internet", s.id, reach.doubt))
		}
	}
	slices.SortFunc(checks, func(a, b cloud.AccessCheck) int { return strings.Compare(a.On, b.On) })
	return checks
}
