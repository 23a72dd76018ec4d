package contract

import (
	"strings"
	"testing"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/simulator"
)

func TestWhetherAnAddressCarriesTraffic(t *testing.T) {
	type routes = []simulator.Route
	const anywhere = "0.0.0.0/0"
	nat := simulator.Route{To: anywhere, Via: "nat-1"}
	for name, test := range map[string]struct {
		subnet simulator.Subnet
		fault  simulator.Fault
		// none and doubt are parts of what the instance and doctor say.
		none, doubt   string
		needsPublicIP bool
	}{
		"the main table":               {needsPublicIP: true},
		"only a NAT gateway":           {subnet: simulator.Subnet{Routes: routes{nat}}, none: "rtb-z"},
		"no route at all":              {subnet: simulator.Subnet{Routes: routes{}}, none: "no route"},
		"a partner's range":            {subnet: simulator.Subnet{Routes: routes{nat, {To: "198.51.100.0/24", Via: "igw-1"}}}},
		"a partners' prefix list":      {subnet: simulator.Subnet{Routes: routes{nat, {To: "pl-1", Via: "igw-1"}}}},
		"a gateway that is gone":       {subnet: simulator.Subnet{Routes: routes{{To: anywhere, Via: "igw-1", Blackhole: true}}}, none: "no route"},
		"S3 and a private transit":     {subnet: simulator.Subnet{Routes: routes{nat, {To: "pl-s3", Via: "vpce-1"}, {To: "10.0.0.0/8", Via: "tgw-1"}}}, none: "no route"},
		"a firewall":                   {subnet: simulator.Subnet{Routes: routes{{To: anywhere, Via: "vpce-1"}}}, doubt: "vpce-1"},
		"a transit gateway":            {subnet: simulator.Subnet{Routes: routes{{To: anywhere, Via: "tgw-1"}}}, doubt: "tgw-1"},
		"an appliance":                 {subnet: simulator.Subnet{Routes: routes{{To: anywhere, Via: "eni-1"}}}, doubt: "eni-1"},
		"blocked":                      {subnet: simulator.Subnet{BlockMode: "block-ingress"}, none: "Block Public Access"},
		"excluded":                     {subnet: simulator.Subnet{BlockMode: "block-bidirectional", ExclusionMode: "allow-bidirectional"}, needsPublicIP: true},
		"excluded for egress":          {subnet: simulator.Subnet{BlockMode: "block-bidirectional", ExclusionMode: "allow-egress"}, doubt: "from outside", needsPublicIP: true},
		"blocked in a shared VPC":      {subnet: simulator.Subnet{BlockMode: "block-ingress", Owner: "999999999999"}, doubt: "999999999999", needsPublicIP: true},
		"routes may not be read":       {subnet: simulator.Subnet{Routes: routes{nat}}, fault: simulator.Fault{Action: "ec2:DescribeRouteTables", Effect: simulator.Deny}, doubt: "not permitted"},
		"an empty answer about routes": {subnet: simulator.Subnet{Routes: routes{nat}}, fault: simulator.Fault{Action: "ec2:DescribeRouteTables", Effect: simulator.Empty}, doubt: "no route table"},
		"exclusions may not be read": {
			subnet: simulator.Subnet{BlockMode: "block-ingress"}, fault: simulator.Fault{Action: "ec2:DescribeVpcBlockPublicAccessExclusions", Effect: simulator.Deny},
			doubt: "not permitted", needsPublicIP: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, sim := simulated(t, simulator.AWS, simulator.Behaviour{PageSize: 1})
			sim.SetSubnet("subnet-other", simulator.Subnet{BlockMode: "block-ingress", ExclusionMode: "allow-bidirectional"})
			if sim.SetSubnet("subnet-z", test.subnet); test.fault.Action != "" {
				sim.Inject(test.fault)
			}
			id := cloud.InstanceID(sim.Launch(simulator.Instance{Subnet: "subnet-z"}).ID)
			found, err := b.provider.Instances(t.Context(), []cloud.InstanceID{id})
			must(t, err)
			doubt := ""
			for _, check := range b.provider.(cloud.AccessChecker).CheckAccess(t.Context(), nil) {
				if check.On == "subnet-z" {
					doubt = check.Denied + check.Untested
				}
			}
			says := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
			if got := found[id]; !says(got.NoRoute, test.none) || !says(doubt, test.doubt) || got.NeedsPublicIP != test.needsPublicIP {
				t.Errorf("got %+v, and the doubt %q", got, doubt)
			}
		})
	}
}
