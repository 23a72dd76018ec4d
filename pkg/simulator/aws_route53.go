package simulator

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	route53PageSize    = 300
	route53SetsPerZone = 10000
)

var (
	route53Requests = limit{"route53", 50, 10}
	route53Changes  = limit{"route53 changes", 1500, 100}
)

type route53Set struct {
	Name, Type    string
	SetIdentifier string          `xml:",omitempty"`
	TTL           *int64          `xml:",omitempty"`
	Records       *route53Records `xml:"ResourceRecords,omitempty"`
	AliasTarget   *route53Alias   `xml:",omitempty"`
}

type route53Records struct {
	ResourceRecord []struct{ Value string }
}

type route53Alias struct {
	ZoneID               string `xml:"HostedZoneId"`
	DNSName              string
	EvaluateTargetHealth bool
}

func (c *Cloud) routeRoute53() {
	const path = "/2013-04-01/hostedzone/{zone}"
	c.mux.HandleFunc("GET "+path, c.route53Handler("GetHostedZone", c.getHostedZone))
	c.mux.HandleFunc("GET "+path+"/rrset", c.route53Handler("ListResourceRecordSets", c.listRecordSets))
	c.mux.HandleFunc("POST "+path+"/rrset", c.route53Handler("ChangeResourceRecordSets", c.changeRecordSets))
}

func (c *Cloud) route53Handler(action string, apply func(*http.Request, *zone, Effect) reply) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Now, because a request that is held up still lands after its sender has gone.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		c.serve(w, request{
			Call:      Call{Action: "route53:" + action, Actor: awsActor(r), Mutates: r.Method == http.MethodPost},
			limit:     route53Requests,
			authorize: c.authorizeAWS("route53:"+action, func() []awsResource { return c.zoneResources(r.PathValue("zone"), body) }),
			failure:   func(effect Effect, denied string) reply { return queryFailure(effect, denied, "InvalidInput") },
			apply: func(effect Effect) reply {
				if name := unknownParameter(r.URL.Query(), "name type identifier maxitems"); name != "" {
					return queryError(http.StatusBadRequest, "InvalidInput", notSimulated(name))
				}
				z := c.zones[r.PathValue("zone")]
				if z == nil {
					return queryError(http.StatusNotFound, "NoSuchHostedZone", "No hosted zone found with ID: "+r.PathValue("zone"))
				}
				return apply(r, z, effect)
			},
		})
	}
}

type route53Batch struct {
	Changes []struct {
		Action string
		Set    route53Set `xml:"ResourceRecordSet"`
	} `xml:"ChangeBatch>Changes>Change"`
}

func (c *Cloud) zoneResources(id string, body []byte) []awsResource {
	const types, actions = "route53:ChangeResourceRecordSetsRecordTypes", "route53:ChangeResourceRecordSetsActions"
	var batch route53Batch
	// A read has no body, and a malformed one is refused later.
	_ = xml.Unmarshal(body, &batch)
	keys := map[string][]string{}
	for _, change := range batch.Changes {
		keys[types], keys[actions] = append(keys[types], change.Set.Type), append(keys[actions], change.Action)
	}
	return []awsResource{{"arn:" + c.partition() + ":route53:::hostedzone/" + id, keys}}
}

// queryError is an error as Route 53 and Auto Scaling wrap it.
func queryError(status int, code, message string) reply {
	return xmlReply(status, struct {
		XMLName xml.Name `xml:"ErrorResponse"`
		Code    string   `xml:"Error>Code"`
		Message string   `xml:"Error>Message"`
	}{Code: code, Message: message})
}

func queryFailure(effect Effect, action, refusal string) reply {
	switch effect {
	case Deny:
		return queryError(http.StatusForbidden, "AccessDenied", "The user is not authorized to perform: "+action)
	case Throttle:
		return queryError(http.StatusBadRequest, "Throttling", "Rate exceeded")
	case Refuse:
		return queryError(http.StatusBadRequest, refusal, "The request is not valid.")
	default:
		return queryError(http.StatusInternalServerError, "InternalFailure", "An internal error has occurred.")
	}
}

func (*Cloud) getHostedZone(_ *http.Request, z *zone, _ Effect) reply {
	return xmlReply(http.StatusOK, struct {
		XMLName xml.Name `xml:"GetHostedZoneResponse"`
		ID      string   `xml:"HostedZone>Id"`
		Name    string   `xml:"HostedZone>Name"`
		Private bool     `xml:"HostedZone>Config>PrivateZone"`
	}{ID: "/hostedzone/" + z.id, Name: z.name, Private: z.private})
}

func escapeName(name string) string { return strings.ReplaceAll(name, "*", `\052`) }

func unescapeName(name string) string {
	return strings.ToLower(strings.TrimSuffix(strings.ReplaceAll(name, `\052`, "*"), ".")) + "."
}

func (c *Cloud) listRecordSets(r *http.Request, z *zone, effect Effect) reply {
	query, from := r.URL.Query(), ""
	if query.Has("name") {
		from = Record{Name: unescapeName(query.Get("name")), Type: query.Get("type"), SetID: query.Get("identifier")}.position()
	} else if query.Has("type") {
		return queryError(http.StatusBadRequest, "InvalidInput", "A start type needs a start name.")
	}
	size, _ := strconv.Atoi(query.Get("maxitems"))
	out := struct {
		XMLName                                              xml.Name     `xml:"ListResourceRecordSetsResponse"`
		Sets                                                 []route53Set `xml:"ResourceRecordSets>ResourceRecordSet"`
		IsTruncated                                          bool
		NextRecordName, NextRecordType, NextRecordIdentifier string `xml:",omitempty"`
		MaxItems                                             int
	}{MaxItems: min(cmp.Or(size, route53PageSize), route53PageSize)}
	page, next := c.recordPage(z.list(), from, out.MaxItems, effect)
	if out.IsTruncated = next != nil; out.IsTruncated {
		out.NextRecordName, out.NextRecordType, out.NextRecordIdentifier = escapeName(next.Name), next.Type, next.SetID
	}
	for _, record := range page {
		set := route53Set{Name: escapeName(record.Name), Type: record.Type, SetIdentifier: record.SetID}
		if record.Alias != "" {
			set.AliasTarget = &route53Alias{ZoneID: record.AliasZone, DNSName: record.Alias}
		} else {
			set.TTL, set.Records = &record.TTL, &route53Records{}
		}
		for _, value := range record.Values {
			set.Records.ResourceRecord = append(set.Records.ResourceRecord, struct{ Value string }{value})
		}
		out.Sets = append(out.Sets, set)
	}
	return xmlReply(http.StatusOK, out)
}

func (s route53Set) record() Record {
	record := Record{Name: unescapeName(s.Name), Type: s.Type, SetID: s.SetIdentifier}
	if s.TTL != nil {
		record.TTL = *s.TTL
	}
	if s.AliasTarget != nil {
		record.Alias, record.AliasZone = unescapeName(s.AliasTarget.DNSName), s.AliasTarget.ZoneID
	}
	if s.Records != nil {
		for _, item := range s.Records.ResourceRecord {
			record.Values = append(record.Values, item.Value)
		}
	}
	return record
}

func (c *Cloud) changeRecordSets(r *http.Request, z *zone, _ Effect) reply {
	var in route53Batch
	if err := xml.NewDecoder(r.Body).Decode(&in); err != nil || len(in.Changes) == 0 {
		return queryError(http.StatusBadRequest, "InvalidInput", "Invalid XML, or no changes.")
	}
	steps, sets := []recordStep{}, len(z.list())
	for _, change := range in.Changes {
		if !slices.Contains([]string{"CREATE", "DELETE"}, change.Action) {
			return queryError(http.StatusBadRequest, "InvalidInput", "The action "+change.Action+" is not simulated.")
		}
		steps = append(steps, recordStep{change.Set.record(), change.Action == "CREATE"})
		sets += map[string]int{"CREATE": 1, "DELETE": -1}[change.Action]
	}
	now := time.Now()
	if now.Before(z.busyUntil) {
		return queryError(http.StatusBadRequest, "PriorRequestNotComplete", "The request was rejected because Route 53 was still processing a prior request.")
	}
	if !c.bucket(route53Changes).AllowN(now, len(steps)) {
		return queryFailure(Throttle, "", "")
	}
	z.busyUntil = now.Add(c.behaviour.Latency / 2)

	err := errQuota
	if count, size := valueSize(steps); count <= 1000 && size <= 32000 && sets <= max(route53SetsPerZone, c.behaviour.SetsPerZone) {
		err = c.changeZone(z, awsActor(r), steps, 400)
	}
	switch {
	case err != nil && c.behaviour.BareBatchErrors:
		return xmlReply(http.StatusBadRequest, struct {
			XMLName xml.Name `xml:"InvalidChangeBatch"`
			Message string   `xml:"Messages>Message"`
		}{Message: err.Error()})
	case err != nil:
		return queryError(http.StatusBadRequest, "InvalidChangeBatch", err.Error())
	}
	return xmlReply(http.StatusOK, struct {
		XMLName xml.Name `xml:"ChangeResourceRecordSetsResponse"`
		ID      string   `xml:"ChangeInfo>Id"`
		Status  string   `xml:"ChangeInfo>Status"`
	}{ID: "/change/C" + strconv.FormatUint(c.nextSerial(), 10), Status: "PENDING"})
}
