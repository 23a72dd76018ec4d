package simulator

import (
	"cmp"
	"encoding/xml"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const vpcID = "vpc-1"

// The subnets that exist from the start.
const (
	// PublicSubnet uses the main route table, which leads to an internet gateway.
	PublicSubnet = "subnet-public"
	// NATSubnet leads to a NAT gateway, but for a partner's range.
	NATSubnet = "subnet-nat"
	// PrivateSubnet leads only to a NAT gateway.
	PrivateSubnet = "subnet-private"
)

// Subnet is an EC2 subnet.
type Subnet struct {
	// Routes are those of its own route table. If nil, it uses the main one.
	Routes []Route
	// BlockMode is that of VPC Block Public Access, and ExclusionMode that of the subnet's exclusion, if it has one.
	BlockMode, ExclusionMode string
	// Owner is the account that shares it, if that is another.
	Owner string
}

// Route leads to a CIDR or a prefix list, by the ID of a gateway, an endpoint or an interface.
type Route struct {
	To, Via   string
	Blackhole bool
}

func defaultSubnets() map[string]Subnet {
	nat := Route{To: "0.0.0.0/0", Via: "nat-1"}
	return map[string]Subnet{PublicSubnet: {}, NATSubnet: {Routes: []Route{nat, {To: "198.51.100.0/24", Via: "igw-1"}}}, PrivateSubnet: {Routes: []Route{nat}}}
}

// SetSubnet adds or replaces a subnet.
func (c *Cloud) SetSubnet(id string, subnet Subnet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subnets[id] = subnet
}

func (i Instance) subnet() string {
	if i.Private {
		return cmp.Or(i.Subnet, NATSubnet)
	}
	return cmp.Or(i.Subnet, PublicSubnet)
}

// subnetPage returns one page of the IDs that match, and the token of the next.
func (c *Cloud) subnetPage(form url.Values, effect Effect, matches func(id string) bool) (ids []string, next string) {
	ids = slices.DeleteFunc(slices.Sorted(maps.Keys(c.subnets)), func(id string) bool { return effect == Empty || id < form.Get("NextToken") || !matches(id) })
	if size := c.behaviour.PageSize; size > 0 && len(ids) > size {
		return ids[:size], ids[size]
	}
	return ids, ""
}

func (c *Cloud) describeSubnets(form url.Values, effect Effect) reply {
	filters, refusal := parseFilters(form, func(name string) bool { return name == "subnet-id" })
	if refusal != nil {
		return *refusal
	}
	type item struct {
		ID        string `xml:"subnetId"`
		Owner     string `xml:"ownerId"`
		BlockMode string `xml:"blockPublicAccessStates>internetGatewayBlockMode"`
	}
	var out struct {
		XMLName xml.Name `xml:"DescribeSubnetsResponse"`
		Items   []item   `xml:"subnetSet>item"`
		Next    string   `xml:"nextToken,omitempty"`
	}
	ids, next := c.subnetPage(form, effect, func(id string) bool { return filters.match(func(string) []string { return []string{id} }) })
	for _, id := range ids {
		out.Items = append(out.Items, item{id, cmp.Or(c.subnets[id].Owner, accountID), cmp.Or(c.subnets[id].BlockMode, "off")})
	}
	out.Next = next
	return xmlReply(http.StatusOK, out)
}

type ec2Route struct {
	CIDR           string `xml:"destinationCidrBlock,omitempty"`
	PrefixList     string `xml:"destinationPrefixListId,omitempty"`
	Gateway        string `xml:"gatewayId,omitempty"`
	NATGateway     string `xml:"natGatewayId,omitempty"`
	TransitGateway string `xml:"transitGatewayId,omitempty"`
	Interface      string `xml:"networkInterfaceId,omitempty"`
	State          string `xml:"state"`
}

func ec2RoutesOf(routes []Route) []ec2Route {
	out := []ec2Route{{CIDR: "10.0.0.0/16", Gateway: "local", State: "active"}}
	for _, route := range routes {
		r := ec2Route{CIDR: route.To, State: "active"}
		if strings.HasPrefix(route.To, "pl-") {
			r.CIDR, r.PrefixList = "", route.To
		}
		if route.Blackhole {
			r.State = "blackhole"
		}
		kind, _, _ := strings.Cut(route.Via, "-")
		*cmp.Or(map[string]*string{"nat": &r.NATGateway, "tgw": &r.TransitGateway, "eni": &r.Interface}[kind], &r.Gateway) = route.Via
		out = append(out, r)
	}
	return out
}

func (c *Cloud) describeRouteTables(form url.Values, effect Effect) reply {
	filters, refusal := parseFilters(form, func(name string) bool { return name == "vpc-id" })
	if refusal != nil {
		return *refusal
	}
	type item struct {
		ID     string     `xml:"routeTableId"`
		VPC    string     `xml:"vpcId"`
		Routes []ec2Route `xml:"routeSet>item"`
		Main   bool       `xml:"associationSet>item>main"`
		Subnet string     `xml:"associationSet>item>subnetId,omitempty"`
	}
	var out struct {
		XMLName xml.Name `xml:"DescribeRouteTablesResponse"`
		Items   []item   `xml:"routeTableSet>item"`
		Next    string   `xml:"nextToken,omitempty"`
	}
	inVPC := filters.match(func(string) []string { return []string{vpcID} })
	ids, next := c.subnetPage(form, effect, func(id string) bool { return inVPC && c.subnets[id].Routes != nil })
	if inVPC && effect != Empty && !form.Has("NextToken") {
		// It names none of the subnets that use it.
		out.Items = append(out.Items, item{ID: "rtb-main", VPC: vpcID, Routes: ec2RoutesOf([]Route{{To: "0.0.0.0/0", Via: "igw-1"}}), Main: true})
	}
	for _, id := range ids {
		out.Items = append(out.Items, item{ID: strings.Replace(id, "subnet", "rtb", 1), VPC: vpcID, Routes: ec2RoutesOf(c.subnets[id].Routes), Subnet: id})
	}
	out.Next = next
	return xmlReply(http.StatusOK, out)
}

func (c *Cloud) describeExclusions(form url.Values, effect Effect) reply {
	type item struct {
		ID    string `xml:"exclusionId"`
		ARN   string `xml:"resourceArn"`
		Mode  string `xml:"internetGatewayExclusionMode"`
		State string `xml:"state"`
	}
	var out struct {
		XMLName xml.Name `xml:"DescribeVpcBlockPublicAccessExclusionsResponse"`
		Items   []item   `xml:"vpcBlockPublicAccessExclusionSet>item"`
		Next    string   `xml:"nextToken,omitempty"`
	}
	ids, next := c.subnetPage(form, effect, func(id string) bool { return c.subnets[id].ExclusionMode != "" && c.subnets[id].Owner == "" })
	for _, id := range ids {
		out.Items = append(out.Items, item{strings.Replace(id, "subnet", "vpcbpa-exclude", 1), c.regionalResource("ec2", "subnet/"+id, nil).arn, c.subnets[id].ExclusionMode, "create-complete"})
	}
	out.Next = next
	return xmlReply(http.StatusOK, out)
}
