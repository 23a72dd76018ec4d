package simulator

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
)

// Google documents neither of these: they are the simulator's own.
const cloudDNSPageSize = 500

var cloudDNSRequests = limit{"dns", 600, 20}

type cloudDNSSet struct {
	Name          string    `json:"name"`
	Type          string    `json:"type"`
	TTL           int64     `json:"ttl"`
	Rrdatas       []string  `json:"rrdatas"`
	RoutingPolicy *struct{} `json:"routingPolicy,omitempty"`
}

func (c *Cloud) routeCloudDNS() {
	const path = "/dns/v1/projects/{project}/managedZones/{zone}"
	c.mux.HandleFunc("GET "+path, c.cloudDNSHandler("dns.managedZones.get", getManagedZone))
	c.mux.HandleFunc("GET "+path+"/rrsets", c.cloudDNSHandler("dns.resourceRecordSets.list", c.listRRSets))
	c.mux.HandleFunc("POST "+path+"/changes", c.cloudDNSHandler("dns.changes.create", c.createChange))
}

func (c *Cloud) cloudDNSHandler(action string, apply func(*http.Request, *zone, Call, Effect) reply) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c.serveGoogle(w, r, Call{Action: action, Mutates: r.Method == http.MethodPost}, cloudDNSRequests, func(call Call, effect Effect) reply {
			z := c.zones[r.PathValue("zone")]
			if z == nil || !inProject(r, z.project) {
				return notFound(r.PathValue("zone")).reply()
			}
			return apply(r, z, call, effect)
		})
	}
}

func getManagedZone(_ *http.Request, z *zone, _ Call, _ Effect) reply {
	return jsonReply(http.StatusOK, map[string]string{"name": z.id, "dnsName": z.name, "visibility": map[bool]string{false: "public", true: "private"}[z.private]})
}

func (c *Cloud) listRRSets(r *http.Request, z *zone, _ Call, effect Effect) reply {
	query, records := r.URL.Query(), z.list()
	from, err := hex.DecodeString(query.Get("pageToken"))
	if err != nil || (query.Has("name") && !strings.HasSuffix(query.Get("name"), ".")) {
		return invalid("Invalid value for a parameter").reply()
	}
	if query.Has("name") {
		records = slices.DeleteFunc(slices.Clone(records), func(record Record) bool { return record.Name != query.Get("name") })
	}
	var out struct {
		Rrsets        []cloudDNSSet `json:"rrsets"`
		NextPageToken string        `json:"nextPageToken,omitempty"`
	}
	page, next := c.recordPage(records, string(from), cloudDNSPageSize, effect)
	if next != nil {
		out.NextPageToken = hex.EncodeToString([]byte(next.position()))
	}
	for _, record := range page {
		set := cloudDNSSet{Name: record.Name, Type: record.Type, TTL: record.TTL, Rrdatas: record.Values}
		if record.SetID != "" {
			set.Rrdatas, set.RoutingPolicy = nil, &struct{}{}
		}
		out.Rrsets = append(out.Rrsets, set)
	}
	return jsonReply(http.StatusOK, out)
}

func (c *Cloud) createChange(r *http.Request, z *zone, call Call, _ Effect) reply {
	var in struct{ Additions, Deletions []cloudDNSSet }
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil || len(in.Additions)+len(in.Deletions) == 0 {
		return invalid("The change is malformed or empty").reply()
	}
	var steps []recordStep
	for i, set := range slices.Concat(in.Deletions, in.Additions) {
		if !strings.HasSuffix(set.Name, ".") || (set.Type == "CNAME" && !strings.HasSuffix(strings.Join(set.Rrdatas, ""), ".")) {
			return invalid("A name of '" + set.Name + "' lacks its final dot").reply()
		}
		steps = append(steps, recordStep{Record{Name: set.Name, Type: set.Type, TTL: set.TTL, Values: set.Rrdatas}, i >= len(in.Deletions)})
	}
	err := errQuota
	if _, bytes := valueSize(steps); len(in.Additions) <= 1000 && len(in.Deletions) <= 1000 && bytes <= 100000 {
		err = c.changeZone(z, call.Actor, steps, 100)
	}
	switch {
	case err == nil:
		return jsonReply(http.StatusOK, map[string]string{"status": "pending"})
	case errors.Is(err, errAbsent):
		return googleProblem{http.StatusNotFound, "notFound", err.Error()}.reply()
	case errors.Is(err, errMismatch):
		return googleProblem{http.StatusPreconditionFailed, "conditionNotMet", err.Error()}.reply()
	case errors.Is(err, errExists):
		return googleProblem{http.StatusConflict, "alreadyExists", err.Error()}.reply()
	case errors.Is(err, errQuota):
		return googleProblem{http.StatusForbidden, "quotaExceeded", err.Error()}.reply()
	default:
		return invalid(err.Error()).reply()
	}
}
