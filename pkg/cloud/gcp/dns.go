package gcp

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/api/dns/v1"

	"mooring.dev/mooring/pkg/cloud"
)

// Cloud DNS's client states no request rate, so this one is Mooring's own choice.
var (
	dnsLimit       = cloud.Limit{QPS: 10, Burst: 50}
	getManagedZone = cloud.Action{Name: "dns.managedZones.get", Limit: dnsLimit}
	listRecords    = cloud.Action{Name: "dns.resourceRecordSets.list", Limit: dnsLimit}
	createChange   = cloud.Action{Name: "dns.changes.create", Limit: dnsLimit, Mutates: true}
)

type managedZones struct {
	*session
	service *dns.Service
}

// NewDNS returns Cloud DNS.
func NewDNS(ctx context.Context, config Config, caller *cloud.Caller) (cloud.DNS, error) {
	s, err := newSession(ctx, config, caller)
	if err != nil {
		return nil, err
	}
	service, err := dns.NewService(ctx, s.clientOptions("/")...)
	if err != nil {
		return nil, fmt.Errorf("making the Cloud DNS client: %w", err)
	}
	return &managedZones{s, service}, nil
}

// Traits stay within 1,000 additions and 1,000 deletions, since each set has a value.
func (*managedZones) Traits() cloud.DNSTraits {
	return cloud.DNSTraits{ValuesPerSet: 100, ValuesPerChange: 1000, BytesPerChange: 100000, Alias: func(string) cloud.Alias { return cloud.Alias{} }}
}

func (m *managedZones) Zone(ctx context.Context, id string) (cloud.Zone, error) {
	id = strings.ToLower(id)
	zone, err := call(ctx, m.session, getManagedZone, nil, func(ctx context.Context) (*dns.ManagedZone, error) {
		return m.service.ManagedZones.Get(m.project, id).Context(ctx).Do()
	})
	if err != nil {
		return cloud.Zone{}, err
	}
	return cloud.Zone{ID: id, Name: plainName(zone.DnsName), Private: zone.Visibility == "private"}, nil
}

func (m *managedZones) Page(ctx context.Context, zone cloud.Zone, cursor string) ([]cloud.RecordSet, string, error) {
	return m.page(ctx, m.service.ResourceRecordSets.List(m.project, zone.ID), cursor)
}

func (m *managedZones) Lookup(ctx context.Context, zone cloud.Zone, name string) (found []cloud.RecordSet, err error) {
	request := m.service.ResourceRecordSets.List(m.project, zone.ID).Name(name + ".")
	for cursor, more := "", true; more; more = cursor != "" {
		var sets []cloud.RecordSet
		if sets, cursor, err = m.page(ctx, request, cursor); err != nil {
			return nil, err
		}
		found = append(found, sets...)
	}
	return found, nil
}

func (m *managedZones) page(ctx context.Context, request *dns.ResourceRecordSetsListCall, cursor string) (sets []cloud.RecordSet, next string, err error) {
	if cursor != "" {
		request.PageToken(cursor)
	}
	page, err := call(ctx, m.session, listRecords, nil, func(ctx context.Context) (*dns.ResourceRecordSetsListResponse, error) {
		return request.Context(ctx).Do()
	})
	if err != nil {
		return nil, "", err
	}
	for _, set := range page.Rrsets {
		sets = append(sets, cloud.RecordSet{Name: plainName(set.Name), Type: set.Type, TTL: set.Ttl, Values: set.Rrdatas, Routed: set.RoutingPolicy != nil})
	}
	return sets, page.NextPageToken, nil
}

func (m *managedZones) Replace(ctx context.Context, zone cloud.Zone, remove, add []cloud.RecordSet) error {
	_, err := call(ctx, m.session, createChange, nil, func(ctx context.Context) (*dns.Change, error) {
		return m.service.Changes.Create(m.project, zone.ID, &dns.Change{Deletions: toCloudDNS(remove), Additions: toCloudDNS(add)}).Context(ctx).Do()
	})
	return err
}

func toCloudDNS(sets []cloud.RecordSet) (result []*dns.ResourceRecordSet) {
	for _, set := range sets {
		result = append(result, &dns.ResourceRecordSet{Name: set.Name + ".", Type: set.Type, Ttl: set.TTL, Rrdatas: set.Values, ForceSendFields: []string{"Ttl"}})
	}
	return result
}

func plainName(stored string) string { return strings.ToLower(strings.TrimSuffix(stored, ".")) }
