package simulator

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var accessKeyPattern = regexp.MustCompile(`Credential=([^/]+)/`)

func awsActor(r *http.Request) string {
	if match := accessKeyPattern.FindStringSubmatch(r.Header.Get("Authorization")); match != nil {
		return match[1]
	}
	return ""
}

var ec2Parameters = map[string]string{
	"DescribeAddresses":   "Filter.N.Name Filter.N.Value.N PublicIp.N AllocationId.N",
	"DescribeInstances":   "Filter.N.Name Filter.N.Value.N InstanceId.N MaxResults NextToken IncludeManagedResources",
	"AssociateAddress":    "AllocationId InstanceId NetworkInterfaceId AllowReassociation",
	"DisassociateAddress": "AssociationId",
	"AllocateAddress":     "Domain PublicIpv4Pool IpamPoolId NetworkBorderGroup TagSpecification.1.ResourceType TagSpecification.N.Tag.N.Key TagSpecification.N.Tag.N.Value",
	"CreateTags":          "ResourceId.N Tag.N.Key Tag.N.Value",
	"DescribeImages":      "Filter.N.Name Filter.N.Value.N IncludeDeprecated",
	"TerminateInstances":  "InstanceId.1",
	"DescribeRouteTables": "Filter.N.Name Filter.N.Value.N NextToken",
	"DescribeSubnets":     "Filter.N.Name Filter.N.Value.N NextToken",

	"DescribeAddressesAttribute":             "AllocationId.1 Attribute",
	"ModifyAddressAttribute":                 "AllocationId DomainName",
	"ResetAddressAttribute":                  "AllocationId Attribute",
	"DescribeInstanceAttribute":              "InstanceId Attribute",
	"DescribeLaunchTemplateVersions":         "LaunchTemplateId LaunchTemplateName LaunchTemplateVersion.1",
	"DescribeVpcBlockPublicAccessExclusions": "MaxResults NextToken",
}

func (c *Cloud) serveEC2(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		ec2Error(http.StatusBadRequest, "MalformedQueryString", err.Error()).send(w)
		return
	}
	form, action, actor := r.PostForm, r.PostForm.Get("Action"), awsActor(r)
	if actor == "" {
		ec2Error(http.StatusUnauthorized, "AuthFailure", "The request is not signed.").send(w)
		return
	}
	if form.Get("Version") == autoScalingVersion {
		c.serve(w, c.autoScalingRequest(form, actor))
		return
	}
	known, simulated := ec2Parameters[action]
	if !simulated {
		ec2Refusal("InvalidAction", "The action %s is not simulated.", action).send(w)
		return
	}
	if name := unknownParameter(form, "Action Version DryRun "+known); name != "" {
		ec2Error(http.StatusBadRequest, "UnknownParameter", notSimulated(name)).send(w)
		return
	}
	call := request{
		Call:      Call{Action: "ec2:" + action, Actor: actor},
		limit:     limit{action, 100, 20},
		authorize: c.authorizeAWS("ec2:"+action, func() []awsResource { return c.ec2Resources(action, form) }),
		failure:   ec2Failure,
	}
	switch action {
	case "DescribeAddresses":
		call.apply = func(effect Effect) reply { return c.describeAddresses(form, effect) }
	case "DescribeInstances":
		if !form.Has("Filter.1.Name") && !form.Has("MaxResults") && !form.Has("InstanceId.1") {
			call.limit = limit{action + " unfiltered", 50, 10}
		}
		call.apply = func(effect Effect) reply { return c.describeInstances(form, effect) }
	case "AssociateAddress":
		call.Mutates, call.limit = true, limit{action, 50, 5}
		call.Instance, _ = parseInterfaceID(form.Get("NetworkInterfaceId"))
		call.apply = func(Effect) reply { return c.associateAddress(form, actor) }
	case "DisassociateAddress":
		call.Mutates, call.limit = true, limit{action, 50, 5}
		call.Instance = c.associatedInstance(form.Get("AssociationId"))
		call.apply = func(Effect) reply { return c.disassociateAddress(form, actor) }
	case "AllocateAddress":
		call.Mutates, call.limit = true, limit{action, 50, 5}
		call.authorize = func() string { return c.authorizeAllocation(form) }
		call.apply = func(Effect) reply { return c.allocateAddress(form) }
	case "ModifyAddressAttribute", "ResetAddressAttribute":
		call.Mutates, call.limit = true, limit{action, 50, 5}
		fallthrough
	case "DescribeAddressesAttribute":
		call.apply = func(Effect) reply { return c.addressAttribute(action, form) }
	case "CreateTags":
		call.Mutates, call.limit = true, limit{action, 100, 10}
		call.apply = func(Effect) reply { return c.createTags(form) }
	case "DescribeInstanceAttribute":
		call.apply = func(Effect) reply { return c.describeAttribute(form) }
	case "DescribeLaunchTemplateVersions":
		call.apply = func(Effect) reply { return c.describeTemplates(form) }
	case "DescribeImages":
		call.apply = func(Effect) reply { return c.describeImages(form) }
	case "DescribeRouteTables":
		call.apply = func(effect Effect) reply { return c.describeRouteTables(form, effect) }
	case "DescribeSubnets":
		call.apply = func(effect Effect) reply { return c.describeSubnets(form, effect) }
	case "DescribeVpcBlockPublicAccessExclusions":
		call.apply = func(effect Effect) reply { return c.describeExclusions(form, effect) }
	case "TerminateInstances":
		call.Mutates, call.limit, call.Instance = true, limit{action, 50, 5}, form.Get("InstanceId.1")
		call.apply = func(Effect) reply { return c.terminateInstance(call.Instance) }
	}
	if form.Get("DryRun") == "true" {
		call.Mutates, call.DryRun = false, true
		call.apply = func(Effect) reply {
			return ec2Error(http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
		}
	}
	c.serve(w, call)
}

func ec2Failure(effect Effect, denied string) reply {
	switch effect {
	case Deny:
		return ec2Error(http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation: "+denied)
	case Throttle:
		return ec2Error(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
	case Refuse:
		return ec2Refusal("Gateway.NotAttached", "The network is not attached to any internet gateway.")
	default:
		return ec2Error(http.StatusInternalServerError, "InternalError", "An internal error has occurred.")
	}
}

func ec2Refusal(code, format string, subject ...any) reply {
	return ec2Error(http.StatusBadRequest, code, fmt.Sprintf(format, subject...))
}

func ec2Error(status int, code, message string) reply {
	return xmlReply(status, struct {
		XMLName xml.Name `xml:"Response"`
		Code    string   `xml:"Errors>Error>Code"`
		Message string   `xml:"Errors>Error>Message"`
	}{Code: code, Message: message})
}

func xmlReply[T any](status int, document T) reply {
	body, err := xml.Marshal(document)
	if err != nil {
		return reply{http.StatusInternalServerError, "text/plain", []byte(err.Error())}
	}
	return reply{status, "text/xml", append([]byte(xml.Header), body...)}
}

// interfaceID derives from the instance's, so that neither needs an index.
func interfaceID(instance string, index int) string {
	return fmt.Sprintf("eni-%x%s", index, instance[len("i-0"):])
}

func parseInterfaceID(id string) (instance string, index int) {
	digits, ok := strings.CutPrefix(id, "eni-")
	if !ok || digits == "" {
		return "", 0
	}
	number, _ := strconv.ParseUint(digits[:1], 16, 4)
	return "i-0" + digits[1:], int(number)
}

// members reads the list Prefix.1, Prefix.2 and so on.
func members(form url.Values, prefix string) (values []string) {
	for i := 1; form.Has(prefix + "." + strconv.Itoa(i)); i++ {
		values = append(values, form.Get(prefix+"."+strconv.Itoa(i)))
	}
	return values
}

// ec2Filters are ANDed; the values of one are ORed.
type ec2Filters []struct {
	name   string
	values *regexp.Regexp
}

var wildcardPattern = regexp.MustCompile(`(?s)\\.|.`)

func parseFilters(form url.Values, known func(name string) bool) (filters ec2Filters, refusal *reply) {
	total := 0
	for i := 1; form.Has(fmt.Sprintf("Filter.%d.Name", i)); i++ {
		name, values := form.Get(fmt.Sprintf("Filter.%d.Name", i)), members(form, fmt.Sprintf("Filter.%d.Value", i))
		if !known(name) {
			return nil, new(ec2Refusal("InvalidParameterValue", "The filter '%s' is invalid", name))
		}
		if total += len(values); total > 200 {
			return nil, new(ec2Refusal("FilterLimitExceeded", "The maximum number of filter values on a single call is 200"))
		}
		for j, value := range values {
			values[j] = wildcardPattern.ReplaceAllStringFunc(value, func(token string) string {
				if wildcard, ok := map[string]string{"*": ".*", "?": ".?"}[token]; ok {
					return wildcard
				}
				return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
			})
		}
		filters = append(filters, ec2Filters{{name, regexp.MustCompile("^(" + strings.Join(values, "|") + ")$")}}...)
	}
	return filters, nil
}

func (filters ec2Filters) match(field func(name string) []string) bool {
	for _, filter := range filters {
		if !slices.ContainsFunc(field(filter.name), filter.values.MatchString) {
			return false
		}
	}
	return true
}
