package simulator

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

type ec2Tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type ec2Address struct {
	PublicIP       string   `xml:"publicIp,omitempty"`
	CarrierIP      string   `xml:"carrierIp,omitempty"`
	AllocationID   string   `xml:"allocationId"`
	Domain         string   `xml:"domain"`
	BorderGroup    string   `xml:"networkBorderGroup"`
	InstanceID     string   `xml:"instanceId,omitempty"`
	AssociationID  string   `xml:"associationId,omitempty"`
	InterfaceID    string   `xml:"networkInterfaceId,omitempty"`
	ServiceManaged string   `xml:"serviceManaged,omitempty"`
	Tags           []ec2Tag `xml:"tagSet>item"`
}

func (c *Cloud) ec2Address(a Address) ec2Address {
	out := ec2Address{
		PublicIP: a.IP.String(), AllocationID: a.ID, Domain: "vpc", BorderGroup: cmp.Or(a.BorderGroup, c.dialect.region),
		InstanceID: a.Instance, AssociationID: a.Association,
	}
	if isWavelength(a.BorderGroup) {
		out.PublicIP, out.CarrierIP = "", out.PublicIP
	}
	switch {
	case a.Instance != "":
		out.InterfaceID = interfaceID(a.Instance, a.Interface)
	case a.Service == "nat":
		out.InterfaceID = "eni-f" + a.ID[len("eipalloc-0"):]
	case a.Service != "":
		out.AssociationID, out.ServiceManaged = "", a.Service
	}
	for _, key := range slices.Sorted(maps.Keys(a.Tags)) {
		out.Tags = append(out.Tags, ec2Tag{key, a.Tags[key]})
	}
	return out
}

func (a ec2Address) field(name string) (values []string) {
	for _, tag := range a.Tags {
		switch name {
		case "tag-key":
			values = append(values, tag.Key)
		case "tag:" + tag.Key:
			values = append(values, tag.Value)
		}
	}
	plain := map[string]string{
		"allocation-id": a.AllocationID, "instance-id": a.InstanceID, "network-interface-id": a.InterfaceID,
		"public-ip": a.PublicIP, "network-border-group": a.BorderGroup,
	}
	if value, ok := plain[name]; ok {
		return []string{value}
	}
	return values
}

func (c *Cloud) describeAddresses(form url.Values, effect Effect) reply {
	filters, refusal := parseFilters(form, func(name string) bool {
		return strings.HasPrefix(name, "tag:") || name == "tag-key" || ec2Address{}.field(name) != nil
	})
	if refusal != nil {
		return *refusal
	}
	var out struct {
		XMLName   xml.Name     `xml:"DescribeAddressesResponse"`
		Addresses []ec2Address `xml:"addressesSet>item"`
	}
	addresses, ips, ids := c.addressesAt(c.readMoment()), members(form, "PublicIp"), members(form, "AllocationId")
	for _, ip := range ips {
		if !slices.ContainsFunc(addresses, func(a Address) bool { return a.IP.String() == ip }) {
			return ec2Refusal("InvalidAddress.NotFound", "Address '%s' not found.", ip)
		}
	}
	for _, id := range ids {
		if !slices.ContainsFunc(addresses, func(a Address) bool { return a.ID == id }) {
			return ec2Refusal("InvalidAllocationID.NotFound", "The allocation ID '%s' does not exist", id)
		}
	}
	for _, address := range addresses {
		asked := len(ips)+len(ids) == 0 || slices.Contains(ips, address.IP.String()) || slices.Contains(ids, address.ID)
		if listed := c.ec2Address(address); asked && effect != Empty && filters.match(listed.field) {
			out.Addresses = append(out.Addresses, listed)
		}
	}
	return xmlReply(http.StatusOK, out)
}

func (c *Cloud) associateAddress(form url.Values, actor string) reply {
	address, ok := c.findAddress(func(a Address) bool { return a.ID == form.Get("AllocationId") })
	if !ok {
		return ec2Refusal("InvalidAllocationID.NotFound", "The allocation ID '%s' does not exist", form.Get("AllocationId"))
	}
	instance, index, refusal := c.associationTarget(form)
	if refusal != nil {
		return *refusal
	}
	// Left out, the flag counts as true.
	reassociate := form.Get("AllowReassociation") != "false"
	repeat := address.Instance == instance.ID && address.Interface == index
	switch {
	case address.Service != "":
		return ec2Refusal("AuthFailure", "You do not have permission to access the specified resource.")
	case instance.ManagedBy != "":
		return ec2Failure(Deny, "ec2:AssociateAddress on an instance that "+instance.ManagedBy+" manages")
	case !c.inBorderGroup(instance, address):
		return ec2Refusal("OperationNotPermitted", "Cannot associate addresses across network border groups")
	case repeat && (reassociate || !c.behaviour.RepeatRefused):
		if c.behaviour.RepeatRenewsID {
			address.Association = fmt.Sprintf("eipassoc-%017x", c.nextSerial())
			c.addresses[address.IP].set(address)
		}
	case !reassociate && address.Instance != "":
		return ec2Refusal("Resource.AlreadyAssociated", "resource %s is already associated with associate-id %s", address.ID, address.Association)
	case !reassociate && c.behaviour.ProtectsTarget && index == 0 && instance.Static:
		return ec2Refusal("Resource.AlreadyAssociated", "resource %s is already associated", interfaceID(instance.ID, index))
	default:
		address = c.bind(address.IP, instance.ID, index, "", actor)
	}
	return xmlReply(http.StatusOK, struct {
		XMLName     xml.Name `xml:"AssociateAddressResponse"`
		Association string   `xml:"associationId"`
	}{Association: address.Association})
}

// inBorderGroup goes by the names: eu-west-1a is in the region's group, and the Local Zone eu-west-1-dub-1a in eu-west-1-dub-1.
func (c *Cloud) inBorderGroup(instance Instance, address Address) bool {
	letter, within := strings.CutPrefix(instance.Zone, cmp.Or(address.BorderGroup, c.dialect.region))
	return within && len(letter) <= 1
}

func isWavelength(zone string) bool { return strings.Contains(zone, "-wlz-") }

func (c *Cloud) associationTarget(form url.Values) (instance Instance, index int, refusal *reply) {
	id, byID := form.Get("InstanceId"), form.Has("InstanceId")
	if byID == form.Has("NetworkInterfaceId") {
		return instance, 0, new(ec2Refusal("InvalidParameterCombination", "Specify either an instance ID or a network interface ID"))
	}
	if !byID {
		id, index = parseInterfaceID(form.Get("NetworkInterfaceId"))
	}
	instance, exists := c.instances[id].at(time.Now())
	exists = exists && instance.State != Terminated && index < instance.Interfaces
	switch {
	case byID && (!exists || instance.State == Pending || instance.Interfaces > 1):
		refusal = new(ec2Refusal("InvalidInstanceID", "Instance '%s' is not in a valid state, or has several interfaces", id))
	case !exists:
		refusal = new(ec2Refusal("InvalidNetworkInterfaceID.NotFound", "The networkInterface ID '%s' does not exist", form.Get("NetworkInterfaceId")))
	case instance.State == Pending:
		refusal = new(ec2Refusal("IncorrectInstanceState", "The pending instance '%s' is not in a valid state for this operation", id))
	}
	return instance, index, refusal
}

func (c *Cloud) associatedInstance(association string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	address, _ := c.findAddress(func(a Address) bool { return a.Association == association })
	return address.Instance
}

func (c *Cloud) disassociateAddress(form url.Values, actor string) reply {
	id := form.Get("AssociationId")
	address, ok := c.findAddress(func(a Address) bool { return id != "" && a.Association == id })
	switch {
	case !ok:
		return ec2Refusal("InvalidAssociationID.NotFound", "The association ID '%s' does not exist", id)
	case address.Service != "":
		return ec2Refusal("AuthFailure", "You do not have permission to access the specified resource.")
	}
	c.unbind(address.IP, actor)
	return xmlReply(http.StatusOK, struct {
		XMLName xml.Name `xml:"DisassociateAddressResponse"`
		Return  bool     `xml:"return"`
	}{Return: true})
}

// createTags adds tags to addresses, or overwrites them.
func (c *Cloud) createTags(form url.Values) reply {
	var addresses []Address
	for _, id := range members(form, "ResourceId") {
		address, ok := c.findAddress(func(a Address) bool { return a.ID == id })
		if !ok {
			return ec2Refusal("InvalidAllocationID.NotFound", "The allocation ID '%s' does not exist, and only the tags of addresses are simulated", id)
		}
		addresses = append(addresses, address)
	}
	added, refusal := parseTags(form, "Tag")
	if refusal != nil {
		return *refusal
	}
	for _, address := range addresses {
		tags := map[string]string{}
		maps.Copy(tags, address.Tags)
		maps.Copy(tags, added)
		address.Tags = tags
		c.addresses[address.IP].set(address)
	}
	return reply{http.StatusOK, "text/xml", []byte("<CreateTagsResponse/>")}
}

func parseTags(form url.Values, prefix string) (tags map[string]string, refusal *reply) {
	tags = map[string]string{}
	for i := 1; form.Has(fmt.Sprintf("%s.%d.Key", prefix, i)); i++ {
		key := form.Get(fmt.Sprintf("%s.%d.Key", prefix, i))
		if tags[key] = form.Get(fmt.Sprintf("%s.%d.Value", prefix, i)); strings.HasPrefix(key, "aws:") {
			refusal = new(ec2Refusal("InvalidParameterValue", "Tag keys starting with 'aws:' are reserved for internal use"))
		}
	}
	if len(tags) > 50 {
		refusal = new(ec2Refusal("TagLimitExceeded", "A resource can have at most 50 tags"))
	}
	return tags, refusal
}
