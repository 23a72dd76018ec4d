package simulator

import (
	"encoding/xml"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// ptrDelay is how long EC2 takes over a PTR.
const ptrDelay = 3 * time.Second

// ec2PTR is an Elastic IP's name, and the last change that was asked for.
type ec2PTR struct {
	name, asked, failure string
	due                  time.Time
}

// PTR returns the name that the internet gets for an address, with its final dot, or "".
func (c *Cloud) PTR(ip netip.Addr) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if address, found := c.findAddress(func(a Address) bool { return a.IP == ip }); found && c.Kind() == GCP && address.Instance != "" {
		if name := c.instances[address.Instance].now().PTR; name != "" {
			return strings.TrimSuffix(name, ".") + "."
		}
	}
	return c.currentPTR(ip).name
}

func (c *Cloud) currentPTR(ip netip.Addr) ec2PTR {
	ptr := c.ptrs[ip]
	if !ptr.due.IsZero() && !time.Now().Before(ptr.due) && ptr.failure == "" {
		return ec2PTR{name: ptr.asked}
	}
	return ptr
}

// pointsTo reports whether a public zone has that A record.
func (c *Cloud) pointsTo(name string, ip netip.Addr) bool {
	for _, zone := range c.zones {
		if slices.ContainsFunc(zone.list(), func(r Record) bool { return r.Name == name && r.Type == "A" && slices.Contains(r.Values, ip.String()) }) {
			return true
		}
	}
	return false
}

// addressAttribute answers the three actions on an Elastic IP's domain name.
func (c *Cloud) addressAttribute(action string, form url.Values) reply {
	id := form.Get("AllocationId") + form.Get("AllocationId.1")
	address, found := c.findAddress(func(a Address) bool { return a.ID == id })
	if !found {
		return ec2Refusal("InvalidAllocationID.NotFound", "The allocation ID '%s' does not exist", id)
	}
	if action != "ModifyAddressAttribute" && form.Get("Attribute") != "domain-name" {
		return ec2Refusal("InvalidParameterValue", "The attribute must be domain-name")
	}
	ptr := c.currentPTR(address.IP)
	if action != "DescribeAddressesAttribute" {
		ptr = ec2PTR{name: ptr.name, due: time.Now().Add(ptrDelay)}
		if name := form.Get("DomainName"); name != "" {
			if ptr.asked = strings.TrimSuffix(name, ".") + "."; !c.pointsTo(ptr.asked, address.IP) {
				ptr.failure = "The forward record of the domain does not resolve to the address"
			}
		}
		c.ptrs[address.IP] = ptr
	}
	type update struct {
		Value  string `xml:"value"`
		Status string `xml:"status"`
		Reason string `xml:"reason,omitempty"`
	}
	type attribute struct {
		IP     string  `xml:"publicIp"`
		ID     string  `xml:"allocationId"`
		Name   string  `xml:"ptrRecord,omitempty"`
		Update *update `xml:"ptrRecordUpdate"`
	}
	out := struct {
		XMLName xml.Name
		Set     []attribute `xml:"addressSet>item"`
		One     *attribute  `xml:"address"`
	}{XMLName: xml.Name{Local: action + "Response"}, One: &attribute{IP: address.IP.String(), ID: id, Name: ptr.name}}
	if time.Now().Before(ptr.due) {
		out.One.Update = &update{Value: ptr.asked, Status: "PENDING"}
	} else if ptr.failure != "" {
		out.One.Update = &update{ptr.asked, "FAILED", ptr.failure}
	}
	if action == "DescribeAddressesAttribute" {
		out.Set, out.One = []attribute{*out.One}, nil
	}
	return xmlReply(http.StatusOK, out)
}

func (c *Cloud) updateAccessConfig(w http.ResponseWriter, r *http.Request) {
	config, ok := readBody[gceAccessConfig](w, r)
	if !ok {
		return
	}
	c.changeInstance(w, r, "compute.instances.updateAccessConfig", change{
		check: func(instance Instance, _ bool) *googleProblem {
			if instance.AccessConfig != config.Name {
				return new(invalid("The instance has no access config '" + config.Name + "'."))
			}
			return c.checkPTR(config)
		},
		make: func(instance Instance, _ string) { c.setPTR(instance.ID, config.PTR) },
	})
}

func (c *Cloud) checkPTR(config gceAccessConfig) *googleProblem {
	switch {
	case config.PTR == "":
		return nil
	case !config.SetPTR:
		return new(invalid("publicPtrDomainName needs setPublicPtr."))
	case !slices.ContainsFunc(c.behaviour.VerifiedDomains, func(domain string) bool { return strings.HasSuffix(strings.TrimSuffix(config.PTR, "."), domain) }):
		return new(invalid("Please verify ownership of the PTR domain."))
	default:
		return nil
	}
}
