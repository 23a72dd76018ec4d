package simulator

import (
	"cmp"
	"encoding/hex"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const autoScalingVersion = "2011-01-01"

// AWS documents no rate for Auto Scaling: this one is the simulator's own.
var autoScalingRequests = limit{"autoscaling", 100, 20}

var autoScalingParameters = map[string]string{
	"DescribeAutoScalingGroups":           "AutoScalingGroupNames.member.N MaxRecords NextToken",
	"DescribeInstanceRefreshes":           "AutoScalingGroupName MaxRecords",
	"DescribeLifecycleHooks":              "AutoScalingGroupName",
	"DetachInstances":                     "AutoScalingGroupName InstanceIds.member.1 ShouldDecrementDesiredCapacity",
	"AttachInstances":                     "AutoScalingGroupName InstanceIds.member.1",
	"TerminateInstanceInAutoScalingGroup": "InstanceId ShouldDecrementDesiredCapacity",
	"SetDesiredCapacity":                  "AutoScalingGroupName DesiredCapacity",
	"UpdateAutoScalingGroup":              "AutoScalingGroupName MaxSize",
}

func (c *Cloud) autoScalingRequest(form url.Values, actor string) request {
	action := form.Get("Action")
	call := request{
		Call:  Call{Action: "autoscaling:" + action, Actor: actor, Mutates: !strings.HasPrefix(action, "Describe"), Instance: form.Get("InstanceId") + form.Get("InstanceIds.member.1")},
		limit: autoScalingRequests,
		failure: func(effect Effect, denied string) reply {
			return queryFailure(effect, denied, "ScalingActivityInProgress")
		},
	}
	call.authorize = c.authorizeAWS(call.Action, func() []awsResource { return c.groupResources(call.Call, form.Get("AutoScalingGroupName")) })
	call.apply = func(effect Effect) reply {
		if name := unknownParameter(form, "Action Version "+autoScalingParameters[action]); name != "" {
			return queryError(http.StatusBadRequest, "ValidationError", notSimulated(name))
		}
		if action == "DescribeAutoScalingGroups" {
			return c.describeGroups(form, effect)
		}
		if !call.Mutates {
			return c.inspectGroup(action, form.Get("AutoScalingGroupName"))
		}
		if refusal := c.changeGroup(action, form, call.Instance); refusal != "" {
			return queryError(http.StatusBadRequest, "ValidationError", refusal)
		}
		return reply{http.StatusOK, "text/xml", []byte("<" + action + "Response><" + action + "Result/></" + action + "Response>")}
	}
	return call
}

// groupResources returns the group that has the name, or else the call's instance.
func (c *Cloud) groupResources(call Call, name string) []awsResource {
	group, found := c.groups[name].at(time.Now())
	if name == "" {
		group, found = c.groupOf(call.Instance)
	}
	switch {
	case !call.Mutates:
		return anyResource
	case !found:
		return nil
	default:
		return []awsResource{c.regionalResource("autoscaling", "autoScalingGroup:0:autoScalingGroupName/"+group.Name, clusterTags(group.Untagged))}
	}
}

// changeGroup takes one instance to a call.
func (c *Cloud) changeGroup(action string, form url.Values, id string) (refusal string) {
	group, member := c.groupOf(id)
	if name := form.Get("AutoScalingGroupName"); name != "" {
		if c.groups[name] == nil {
			return "AutoScalingGroup name not found"
		}
		if action == "AttachInstances" && member {
			return "The instance " + id + " is already part of an Auto Scaling group."
		}
		group = c.groups[name].now()
	}
	switch action {
	case "DetachInstances", "TerminateInstanceInAutoScalingGroup":
		if !group.has(id) {
			return "The instance " + id + " is not part of the Auto Scaling group."
		}
		if group = group.without(id); form.Get("ShouldDecrementDesiredCapacity") == "true" {
			group.Desired--
		}
	case "AttachInstances":
		if refusal := c.attachRefusal(group, id); refusal != "" {
			return refusal
		}
		group.Desired++
		group.Members = append(slices.Clip(group.Members), Member{ID: id, Zone: c.instances[id].now().Zone})
	case "SetDesiredCapacity":
		group.Desired, _ = strconv.Atoi(form.Get("DesiredCapacity"))
	case "UpdateAutoScalingGroup":
		group.Max, _ = strconv.Atoi(form.Get("MaxSize"))
		group.Desired = min(group.Desired, group.Max)
	default:
		return "The action " + action + " is not simulated."
	}
	if group.Desired < group.Min || group.Desired > group.Max {
		return "The desired capacity would be outside the group's minimum and maximum size."
	}
	if c.balance(group); action == "TerminateInstanceInAutoScalingGroup" {
		c.setState(id, Terminated)
	}
	return ""
}

func (c *Cloud) attachRefusal(group Group, id string) string {
	switch instance, _ := c.instances[id].at(time.Now()); {
	case instance.State != Running:
		return "The instance " + id + " is not in the running state."
	case group.LaunchSuspended:
		return "Instances cannot be attached while the Launch process is suspended."
	case c.deregistered[instance.image()]:
		return "The AMI " + instance.image() + " of instance " + id + " does not exist."
	case !slices.Contains(c.zonesOf(group), instance.Zone):
		return "The instance " + id + " is in " + instance.Zone + ", which is not one of the group's Availability Zones."
	default:
		return ""
	}
}

type templateReference struct {
	ID      string `xml:"LaunchTemplateId"`
	Name    string `xml:"LaunchTemplateName"`
	Version string `xml:",omitempty"`
}

func templateID(name string) string { return "lt-" + hex.EncodeToString([]byte(name)) }

func (l Launch) reference() *templateReference {
	if l.Template == "" {
		return nil
	}
	return &templateReference{templateID(l.Template), l.Template, l.Version}
}

type groupInstance struct {
	ID                                             string `xml:"InstanceId"`
	AvailabilityZone, LifecycleState, HealthStatus string
	InstanceType, LaunchConfigurationName          string `xml:",omitempty"`
	LaunchTemplate                                 *templateReference
}

type groupOverride struct {
	InstanceType, WeightedCapacity string `xml:",omitempty"`
	LaunchTemplateSpecification    *templateReference
}

type mixedPolicy struct {
	Base      *templateReference `xml:"LaunchTemplate>LaunchTemplateSpecification"`
	Overrides []groupOverride    `xml:"LaunchTemplate>Overrides>member"`
}

type groupDescription struct {
	AutoScalingGroupName              string
	MinSize, DesiredCapacity, MaxSize int
	LaunchConfigurationName           string `xml:",omitempty"`
	LaunchTemplate                    *templateReference
	MixedInstancesPolicy              *mixedPolicy
	Instances                         []groupInstance    `xml:"Instances>member"`
	Zones                             []string           `xml:"AvailabilityZones>member"`
	Suspended                         []suspendedProcess `xml:"SuspendedProcesses>member"`
	Operator                          *groupOperator
	Tags                              []groupTag `xml:"Tags>member"`
}

type suspendedProcess struct{ ProcessName string }

type groupOperator struct{ Principal string }

type groupTag struct{ Key, Value string }

func (c *Cloud) describeGroups(form url.Values, effect Effect) reply {
	size, _ := strconv.Atoi(cmp.Or(form.Get("MaxRecords"), "50"))
	names := members(form, "AutoScalingGroupNames.member")
	if size > 100 || len(names) > size {
		return queryError(http.StatusBadRequest, "ValidationError", "There are too many names or records.")
	}
	var out struct {
		XMLName   xml.Name           `xml:"DescribeAutoScalingGroupsResponse"`
		Groups    []groupDescription `xml:"DescribeAutoScalingGroupsResult>AutoScalingGroups>member"`
		NextToken string             `xml:"DescribeAutoScalingGroupsResult>NextToken,omitempty"`
	}
	for _, group := range c.groupsAt(c.readMoment()) {
		if effect == Empty || group.Name < form.Get("NextToken") || (len(names) > 0 && !slices.Contains(names, group.Name)) {
			continue
		}
		if len(out.Groups) == cmp.Or(c.behaviour.PageSize, size) {
			out.NextToken = group.Name
			break
		}
		out.Groups = append(out.Groups, c.describeGroup(group))
	}
	return xmlReply(http.StatusOK, out)
}

func (c *Cloud) describeGroup(g Group) groupDescription {
	out := groupDescription{
		AutoScalingGroupName: g.Name, MinSize: g.Min, DesiredCapacity: g.Desired, MaxSize: g.Max,
		LaunchConfigurationName: g.Launch.Configuration, LaunchTemplate: g.Launch.reference(), Zones: c.zonesOf(g),
	}
	if g.Operator != "" {
		out.Operator = &groupOperator{g.Operator}
	}
	if g.LaunchSuspended {
		out.Suspended = []suspendedProcess{{"Launch"}}
	}
	if g.NodegroupStatus != "" {
		out.Tags = []groupTag{{"eks:cluster-name", eksCluster}, {"eks:nodegroup-name", g.Name}}
	}
	if len(g.Overrides) > 0 {
		out.LaunchTemplate, out.MixedInstancesPolicy = nil, &mixedPolicy{Base: g.Launch.reference()}
	}
	for _, override := range g.Overrides {
		out.MixedInstancesPolicy.Overrides = append(out.MixedInstancesPolicy.Overrides, groupOverride{override.InstanceType, g.Weight, override.reference()})
	}
	for _, m := range g.Members {
		out.Instances = append(out.Instances, groupInstance{m.ID, m.Zone, "InService", "Healthy", m.Launch.InstanceType, m.Launch.Configuration, m.Launch.reference()})
	}
	return out
}

func (c *Cloud) describeTemplates(form url.Values) reply {
	var out struct {
		XMLName xml.Name `xml:"DescribeLaunchTemplateVersionsResponse"`
		Number  int      `xml:"launchTemplateVersionSet>item>versionNumber"`
		Image   string   `xml:"launchTemplateVersionSet>item>launchTemplateData>imageId"`
	}
	for name, template := range c.templates {
		if form.Get("LaunchTemplateId") != templateID(name) && form.Get("LaunchTemplateName") != name {
			continue
		}
		version := form.Get("LaunchTemplateVersion.1")
		number, _ := strconv.Atoi(version)
		out.Number, out.Image = cmp.Or(map[string]int{"$Latest": template.Latest, "$Default": template.Default}[version], number), cmp.Or(template.Image, DefaultImage)
		if out.Number < 1 || out.Number > template.Latest {
			return ec2Refusal("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s", version)
		}
		return xmlReply(http.StatusOK, out)
	}
	return ec2Refusal("InvalidLaunchTemplateId.NotFound", "The specified launch template does not exist.")
}

func (c *Cloud) terminateInstance(id string) reply {
	if c.instances[id] == nil {
		return ec2Refusal("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
	}
	if c.instances[id].now().Protected {
		return ec2Refusal("OperationNotPermitted", "The instance '%s' may not be terminated. Modify its 'disableApiTermination' instance attribute and try again.", id)
	}
	if c.instances[id].now().StopProtected {
		return ec2Refusal("OperationNotPermitted", "The instance '%s' may not be terminated. Modify its 'disableApiStop' instance attribute and try again.", id)
	}
	c.setState(id, Terminated)
	return reply{http.StatusOK, "text/xml", []byte("<TerminateInstancesResponse/>")}
}
