package simulator

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// DefaultImage is the AMI of an instance that names none.
const DefaultImage = "ami-00000000000000001"

// eksCluster has every managed node group.
const eksCluster = "sandbox"

func (i Instance) image() string { return cmp.Or(i.Image, DefaultImage) }

// DeregisterImage deregisters an AMI. Its instances keep running.
func (c *Cloud) DeregisterImage(image string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deregistered[image] = true
}

// Protect turns an instance's termination protection on or off.
func (c *Cloud) Protect(id string, on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	instance := c.instances[id].now()
	instance.Protected = on
	c.instances[id].set(instance)
}

// ProtectFromStop turns an instance's stop protection on.
func (c *Cloud) ProtectFromStop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	instance := c.instances[id].now()
	instance.StopProtected = true
	c.instances[id].set(instance)
}

func (c *Cloud) describeAttribute(form url.Values) reply {
	instance, exists := c.instances[form.Get("InstanceId")].at(c.readMoment())
	switch {
	case !exists:
		return ec2Refusal("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", form.Get("InstanceId"))
	case form.Get("Attribute") == "disableApiStop":
		return xmlReply(http.StatusOK, struct {
			XMLName xml.Name `xml:"DescribeInstanceAttributeResponse"`
			Value   bool     `xml:"disableApiStop>value"`
		}{Value: instance.StopProtected})
	case form.Get("Attribute") != "disableApiTermination":
		return ec2Refusal("InvalidParameterValue", "%s", notSimulated(form.Get("Attribute")))
	}
	return xmlReply(http.StatusOK, struct {
		XMLName xml.Name `xml:"DescribeInstanceAttributeResponse"`
		Value   bool     `xml:"disableApiTermination>value"`
	}{Value: instance.Protected})
}

// describeImages knows the images that instances were launched from.
func (c *Cloud) describeImages(form url.Values) reply {
	filters, refusal := parseFilters(form, func(name string) bool { return name == "image-id" })
	if refusal != nil {
		return *refusal
	}
	type item struct {
		ID    string `xml:"imageId"`
		State string `xml:"imageState"`
	}
	var out struct {
		XMLName xml.Name `xml:"DescribeImagesResponse"`
		Items   []item   `xml:"imagesSet>item"`
	}
	images := sets.New[string]()
	for _, instance := range c.instances {
		images.Insert(instance.now().image())
	}
	for _, id := range sets.List(images) {
		if !c.deregistered[id] && filters.match(func(string) []string { return []string{id} }) {
			out.Items = append(out.Items, item{id, "available"})
		}
	}
	return xmlReply(http.StatusOK, out)
}

// inspectGroup answers DescribeInstanceRefreshes and DescribeLifecycleHooks.
func (c *Cloud) inspectGroup(action, name string) reply {
	group, found := c.groups[name].at(c.readMoment())
	if !found {
		return queryError(http.StatusBadRequest, "ValidationError", "AutoScalingGroup name not found")
	}
	if action == "DescribeInstanceRefreshes" {
		var out struct {
			XMLName xml.Name `xml:"DescribeInstanceRefreshesResponse"`
			Status  string   `xml:"DescribeInstanceRefreshesResult>InstanceRefreshes>member>Status,omitempty"`
		}
		out.Status = group.Refresh
		return xmlReply(http.StatusOK, out)
	}
	type hook struct{ LifecycleHookName, LifecycleTransition string }
	var out struct {
		XMLName xml.Name `xml:"DescribeLifecycleHooksResponse"`
		Hooks   []hook   `xml:"DescribeLifecycleHooksResult>LifecycleHooks>member"`
	}
	for _, name := range slices.Sorted(maps.Keys(group.Hooks)) {
		out.Hooks = append(out.Hooks, hook{name, group.Hooks[name]})
	}
	return xmlReply(http.StatusOK, out)
}

// serveNodegroup answers EKS's DescribeNodegroup.
func (c *Cloud) serveNodegroup(w http.ResponseWriter, r *http.Request) {
	const action = "eks:DescribeNodegroup"
	cluster, name := r.PathValue("cluster"), r.PathValue("name")
	problem := func(status int, code, message string) reply {
		return reply{status, "application/json", fmt.Appendf(nil, `{"__type": %q, "message": %q}`, code, message)}
	}
	c.serve(w, request{
		Call: Call{Action: action, Actor: awsActor(r)}, limit: limit{action, 10, 10},
		authorize: c.authorizeAWS(action, func() []awsResource {
			return []awsResource{c.regionalResource("eks", "nodegroup/"+cluster+"/"+name+"/0", nil)}
		}),
		failure: func(effect Effect, denied string) reply {
			switch effect {
			case Deny:
				return problem(http.StatusForbidden, "AccessDeniedException", "The user is not authorized to perform: "+denied)
			case Throttle:
				return problem(http.StatusTooManyRequests, "TooManyRequestsException", "Too many requests.")
			default:
				return problem(http.StatusInternalServerError, "ServerException", "An internal error has occurred.")
			}
		},
		apply: func(Effect) reply {
			group, _ := c.groups[name].at(c.readMoment())
			if cluster != eksCluster || group.NodegroupStatus == "" {
				return problem(http.StatusNotFound, "ResourceNotFoundException", "No node group found for name: "+name)
			}
			return reply{http.StatusOK, "application/json", fmt.Appendf(nil, `{"nodegroup": {"nodegroupName": %q, "status": %q}}`, name, group.NodegroupStatus)}
		},
	})
}
