package simulator

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
)

// authorizeAllocation checks the further actions that tags and an IPAM pool bring with them.
func (c *Cloud) authorizeAllocation(form url.Values) (denied string) {
	check := func(action string, resource awsResource) {
		denied = cmp.Or(denied, c.authorizeAWS(action, func() []awsResource { return []awsResource{resource} })())
	}
	address := c.regionalResource("ec2", "elastic-ip/*", nil)
	tags, _ := parseTags(form, "TagSpecification.1.Tag")
	for key, value := range tags {
		address.keys["aws:RequestTag/"+key] = []string{value}
	}
	check("ec2:AllocateAddress", address)
	if id := form.Get("PublicIpv4Pool"); id != "" {
		check("ec2:AllocateAddress", c.regionalResource("ec2", "ipv4pool-ec2/"+id, nil))
	}
	if id := form.Get("IpamPoolId"); id != "" {
		pool := awsResource{arn: fmt.Sprintf("arn:%s:ec2::%s:ipam-pool/%s", c.partition(), accountID, id)}
		check("ec2:AllocateAddress", pool)
		check("ec2:AllocateIpamPoolCidr", pool)
	}
	if len(tags) > 0 {
		address.keys["ec2:CreateAction"] = []string{"AllocateAddress"}
		check("ec2:CreateTags", address)
	}
	return denied
}

// allocateAddress has no client token, so every call reserves one.
func (c *Cloud) allocateAddress(form url.Values) reply {
	tags, refusal := parseTags(form, "TagSpecification.1.Tag")
	address, source := Address{Tags: tags, BorderGroup: form.Get("NetworkBorderGroup")}, cmp.Or(form.Get("IpamPoolId"), form.Get("PublicIpv4Pool"), "amazon")
	own, known := c.behaviour.AddressPools[source]
	switch {
	case refusal != nil:
		return *refusal
	case len(tags) > 0 && form.Get("TagSpecification.1.ResourceType") != "elastic-ip":
		return ec2Refusal("InvalidParameterValue", "The resource type is not valid for this operation")
	case source == "amazon" && c.overQuota():
		return ec2Refusal("AddressLimitExceeded", "The maximum number of addresses has been reached.")
	case source != "amazon" && !known:
		return ec2Refusal("InvalidParameterValue", "The pool '%s' does not exist", source)
	case known:
		for address.IP = own.Addr(); c.addresses[address.IP] != nil; {
			address.IP = address.IP.Next()
		}
		if !own.Contains(address.IP) {
			return ec2Error(http.StatusInternalServerError, "InsufficientAddressCapacity", "The pool has no address left.")
		}
	}
	return xmlReply(http.StatusOK, struct {
		XMLName xml.Name `xml:"AllocateAddressResponse"`
		ec2Address
	}{ec2Address: c.ec2Address(c.reserve(address))})
}
