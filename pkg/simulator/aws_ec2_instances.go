package simulator

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

const accountID = "123456789012"

type ec2Association struct {
	PublicIP string `xml:"publicIp"`
	Owner    string `xml:"ipOwnerId"`
}

type ec2Interface struct {
	ID          string          `xml:"networkInterfaceId"`
	Subnet      string          `xml:"subnetId"`
	Owner       string          `xml:"ownerId"`
	DeviceIndex int             `xml:"attachment>deviceIndex"`
	CardIndex   int             `xml:"attachment>networkCardIndex"`
	Association *ec2Association `xml:"association"`
}

type ec2Instance struct {
	ID         string         `xml:"instanceId"`
	Image      string         `xml:"imageId"`
	State      State          `xml:"instanceState>name"`
	Zone       string         `xml:"placement>availabilityZone"`
	PublicIP   string         `xml:"ipAddress,omitempty"`
	PrivateIP  string         `xml:"privateIpAddress,omitempty"`
	Hostname   string         `xml:"privateDnsName"`
	Subnet     string         `xml:"subnetId,omitempty"`
	VPC        string         `xml:"vpcId,omitempty"`
	Tags       []ec2Tag       `xml:"tagSet>item"`
	Interfaces []ec2Interface `xml:"networkInterfaceSet>item"`
	Managed    bool           `xml:"operator>managed"`
	ManagedBy  string         `xml:"operator>principal,omitempty"`
}

type ec2Reservation struct {
	Instances []ec2Instance `xml:"instancesSet>item"`
}

func (c *Cloud) describeInstances(form url.Values, effect Effect) reply {
	filters, refusal := parseFilters(form, func(name string) bool { return name == "instance-id" })
	if refusal != nil {
		return *refusal
	}
	moment, ids := c.readMoment(), members(form, "InstanceId")
	if len(ids) > 0 && form.Has("MaxResults") {
		return ec2Refusal("InvalidParameterCombination", "The parameter instancesSet cannot be used with the parameter maxResults")
	}
	for _, id := range ids {
		if _, existed := c.instances[id].at(moment); !existed {
			return ec2Refusal("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
		}
	}
	if len(ids) == 0 {
		ids = slices.Sorted(maps.Keys(c.instances))
	}

	var out struct {
		XMLName      xml.Name         `xml:"DescribeInstancesResponse"`
		Reservations []ec2Reservation `xml:"reservationSet>item"`
		NextToken    string           `xml:"nextToken,omitempty"`
	}
	groupOf := map[string]string{}
	for _, group := range c.groupsAt(moment) {
		for _, member := range group.Members {
			groupOf[member.ID] = group.Name
		}
	}
	asked, _ := strconv.Atoi(form.Get("MaxResults"))
	for _, id := range ids {
		instance, existed := c.instances[id].at(moment)
		// An account may be set to hide managed instances from listings. This one is.
		hidden := instance.ManagedBy != "" && !form.Has("InstanceId.1") && form.Get("IncludeManagedResources") != "true"
		if !existed || hidden || effect == Empty || id < form.Get("NextToken") || !filters.match(func(string) []string { return []string{id} }) {
			continue
		}
		if len(out.Reservations) == cmp.Or(c.behaviour.PageSize, asked, 1000) {
			out.NextToken = id
			break
		}
		described := ec2InstanceOf(instance)
		if group := groupOf[id]; group != "" {
			described.Tags = append(described.Tags, ec2Tag{"aws:autoscaling:groupName", group})
		}
		out.Reservations = append(out.Reservations, ec2Reservation{[]ec2Instance{described}})
	}
	return xmlReply(http.StatusOK, out)
}

// Hostname is the first label of an EC2 instance's private DNS name.
func (i Instance) Hostname() string {
	return fmt.Sprintf("ip-10-0-%d-%d", byte(i.Number>>8), byte(i.Number))
}

func ec2InstanceOf(instance Instance) ec2Instance {
	out := ec2Instance{ID: instance.ID, Image: instance.image(), State: instance.State, Zone: instance.Zone, Managed: instance.ManagedBy != "", ManagedBy: instance.ManagedBy}
	for key, value := range clusterTags(instance.Untagged) {
		out.Tags = append(out.Tags, ec2Tag{key, value})
	}
	if instance.State == Terminated {
		return out
	}
	out.PrivateIP = instance.PrivateIP.String()
	out.Hostname, out.Subnet, out.VPC = instance.Hostname()+".compute.internal", instance.subnet(), vpcID
	// EC2 promises no order, so the primary interface comes last.
	for index := instance.Interfaces - 1; index >= 0; index-- {
		eni := ec2Interface{ID: interfaceID(instance.ID, index), Subnet: out.Subnet, Owner: accountID, DeviceIndex: index}
		if index == 0 && instance.PublicIP.IsValid() {
			out.PublicIP = instance.PublicIP.String()
			eni.Association = &ec2Association{PublicIP: out.PublicIP, Owner: "amazon"}
			if instance.Static {
				eni.Association.Owner = accountID
			}
		}
		out.Interfaces = append(out.Interfaces, eni)
	}
	return out
}
