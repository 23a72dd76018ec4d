package simulator

import (
	"net/url"
	"time"
)

// ec2Resources returns what a call is authorized on. It has nothing for an ID that
// does not exist, so that the caller learns of that and not of a missing permission.
func (c *Cloud) ec2Resources(action string, form url.Values) (resources []awsResource) {
	addAddress := func(match func(Address) bool) (Address, bool) {
		address, found := c.findAddress(match)
		if found {
			resources = append(resources, c.regionalResource("ec2", "elastic-ip/"+address.ID, address.Tags))
		}
		return address, found
	}
	addInterface := func(id string) {
		if id != "" {
			resources = append(resources, c.regionalResource("ec2", "network-interface/"+id, nil))
		}
	}
	addInstance := func(id string) {
		if instance, found := c.instances[id].at(time.Now()); found {
			resources = append(resources, c.regionalResource("ec2", "instance/"+id, clusterTags(instance.Untagged)))
		}
	}
	switch action {
	case "AssociateAddress":
		addAddress(func(a Address) bool { return a.ID == form.Get("AllocationId") })
		addInterface(form.Get("NetworkInterfaceId"))
		addInstance(form.Get("InstanceId"))
	case "ModifyAddressAttribute", "ResetAddressAttribute":
		addAddress(func(a Address) bool { return a.ID == form.Get("AllocationId") })
	case "DisassociateAddress":
		if address, found := addAddress(func(a Address) bool { return a.Association == form.Get("AssociationId") }); found {
			addInterface(c.ec2Address(address).InterfaceID)
		} else if c.behaviour.DeniesStaleAssociation {
			resources = append(resources, c.regionalResource("ec2", "*/*", nil))
		}
	case "CreateTags":
		for _, id := range members(form, "ResourceId") {
			addAddress(func(a Address) bool { return a.ID == id })
		}
	case "TerminateInstances":
		addInstance(form.Get("InstanceId.1"))
	default:
		return anyResource
	}
	return resources
}
