package simulator

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
)

var (
	gceName       = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	gceLabelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][-_\p{Ll}\p{Lo}\p{N}]{0,62}$`)
	gceLabelValue = regexp.MustCompile(`^[-_\p{Ll}\p{Lo}\p{N}]{0,63}$`)
)

func fingerprint(labels map[string]string) string {
	return base64.StdEncoding.EncodeToString(fmt.Append(nil, labels))
}

func checkLabels(labels map[string]string) *googleProblem {
	for key, value := range labels {
		if !gceLabelKey.MatchString(key) || !gceLabelValue.MatchString(value) {
			return new(invalid("Invalid value for field 'resource.labels': the label '" + key + "' violates format constraints."))
		}
	}
	return nil
}

// namedAddress does not lag.
func (c *Cloud) namedAddress(r *http.Request, name string) (Address, *googleProblem) {
	address, found := c.findAddress(func(a Address) bool { return a.ID == name && inProject(r, a.Project) })
	if !found || r.PathValue("region") != c.dialect.region {
		return address, new(notFound("addresses/" + name))
	}
	return address, nil
}

func (c *Cloud) insertAddress(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody[struct {
		Name, AddressType, NetworkTier string
		Labels                         map[string]string
	}](w, r)
	if !ok {
		return
	}
	c.operate(w, r, Call{Action: "compute.addresses.create"}, func(Call) (func() *googleProblem, *googleProblem) {
		switch _, missing := c.namedAddress(r, body.Name); {
		case !gceName.MatchString(body.Name) || r.PathValue("region") != c.dialect.region || !inProject(r, ""):
			return nil, new(invalid("Invalid value for field 'resource.name' or 'region'."))
		case missing == nil:
			return nil, &googleProblem{http.StatusConflict, "alreadyExists", "The resource '" + body.Name + "' already exists"}
		case c.overQuota() && !c.behaviour.FailsLate:
			return nil, &googleProblem{http.StatusForbidden, "quotaExceeded", "Quota 'STATIC_ADDRESSES' exceeded."}
		}
		return func() *googleProblem {
			if c.overQuota() {
				return &googleProblem{http.StatusForbidden, "quota_exceeded", "Quota 'STATIC_ADDRESSES' exceeded."}
			}
			if c.behaviour.DropsNewLabels {
				body.Labels = nil
			}
			c.reserve(Address{ID: body.Name, Tags: body.Labels, Tier: body.NetworkTier, Internal: body.AddressType == "INTERNAL"})
			return nil
		}, checkLabels(body.Labels)
	})
}

func (c *Cloud) getAddress(w http.ResponseWriter, r *http.Request) {
	c.serveGoogle(w, r, Call{Action: "compute.addresses.get"}, gceReads, func(Call, Effect) reply {
		address, problem := c.namedAddress(r, r.PathValue("address"))
		if problem != nil {
			return problem.reply()
		}
		return jsonReply(http.StatusOK, c.gceAddress(address))
	})
}

func (c *Cloud) setAddressLabels(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody[struct {
		LabelFingerprint string
		Labels           map[string]string
	}](w, r)
	if !ok {
		return
	}
	c.operate(w, r, Call{Action: "compute.addresses.setLabels"}, func(Call) (func() *googleProblem, *googleProblem) {
		asked, problem := c.namedAddress(r, r.PathValue("address"))
		if problem == nil && body.LabelFingerprint != fingerprint(asked.Tags) {
			problem = &googleProblem{http.StatusPreconditionFailed, "conditionNotMet", "Labels fingerprint either invalid or resource labels have changed"}
		}
		return func() *googleProblem {
			address := c.addresses[asked.IP].now()
			address.Tags = body.Labels
			c.addresses[asked.IP].set(address)
			return nil
		}, cmp.Or(problem, checkLabels(body.Labels))
	})
}
