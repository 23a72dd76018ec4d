package aws

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"
	"golang.org/x/time/rate"

	"mooring.dev/mooring/pkg/cloud"
)

// The account has one bucket for all of Route 53, of 50 and 10 a second. These shares add up to it.
var (
	getHostedZone = cloud.Action{Name: "route53:GetHostedZone", Limit: cloud.Limit{QPS: 1, Burst: 5}}
	listRecords   = cloud.Action{Name: "route53:ListResourceRecordSets", Limit: cloud.Limit{QPS: 5, Burst: 35}}
	changeRecords = cloud.Action{Name: "route53:ChangeResourceRecordSets", Limit: cloud.Limit{QPS: 4, Burst: 10}, Mutates: true}
)

const (
	// A second bucket counts the changes inside the batches. Its burst is 1,500,
	// less a margin here for requests that arrive closer together than they left.
	changesPerSecond, changeBurst = 100, 1480
	// lookupPage is more sets than a name usually has.
	lookupPage = 20
)

type hostedZones struct {
	session
	changes       *rate.Limiter
	getHostedZone func(context.Context, *route53.GetHostedZoneInput, ...func(*route53.Options)) (*route53.GetHostedZoneOutput, error)
	list          func(context.Context, *route53.ListResourceRecordSetsInput, ...func(*route53.Options)) (*route53.ListResourceRecordSetsOutput, error)
	change        func(context.Context, *route53.ChangeResourceRecordSetsInput, ...func(*route53.Options)) (*route53.ChangeResourceRecordSetsOutput, error)
}

// NewDNS returns Route 53. The region only picks the partition, and may be empty.
func NewDNS(ctx context.Context, region string, caller *cloud.Caller) (cloud.DNS, error) {
	// STS needs a region too, and its client is made while the configuration is loaded.
	s, err := newSession(ctx, region, globalRegion(os.Getenv("AWS_ROLE_ARN")), caller)
	if err != nil {
		return nil, err
	}
	client := route53.NewFromConfig(s.config)
	return &hostedZones{
		session: s, changes: rate.NewLimiter(changesPerSecond, changeBurst),
		getHostedZone: client.GetHostedZone, list: client.ListResourceRecordSets, change: client.ChangeResourceRecordSets,
	}, nil
}

func (*hostedZones) Traits() cloud.DNSTraits {
	return cloud.DNSTraits{ValuesPerSet: 400, ValuesPerChange: 1000, BytesPerChange: 32000, Alias: aliasFor}
}

func (h *hostedZones) Zone(ctx context.Context, id string) (cloud.Zone, error) {
	id = strings.TrimPrefix(strings.ToUpper(id), "/HOSTEDZONE/")
	out, err := call(ctx, h.session, getHostedZone, nil, h.getHostedZone, &route53.GetHostedZoneInput{Id: &id})
	if err != nil {
		return cloud.Zone{}, err
	}
	if out.HostedZone == nil {
		return cloud.Zone{}, fmt.Errorf("%s: the reply has no zone", getHostedZone.Name)
	}
	config := out.HostedZone.Config
	return cloud.Zone{ID: id, Name: plainName(out.HostedZone.Name), Private: config != nil && config.PrivateZone}, nil
}

func (h *hostedZones) Page(ctx context.Context, zone cloud.Zone, cursor string) ([]cloud.RecordSet, string, error) {
	return h.page(ctx, zone, cursor, nil)
}

func (h *hostedZones) page(ctx context.Context, zone cloud.Zone, cursor string, size *int32) (sets []cloud.RecordSet, next string, err error) {
	from, err := url.ParseQuery(cursor)
	if err != nil {
		return nil, "", err
	}
	in := &route53.ListResourceRecordSetsInput{HostedZoneId: &zone.ID, MaxItems: size, StartRecordType: types.RRType(from.Get("type"))}
	if name := from.Get("name"); name != "" {
		in.StartRecordName = &name
	}
	if id := from.Get("id"); id != "" {
		in.StartRecordIdentifier = &id
	}
	out, err := call(ctx, h.session, listRecords, nil, h.list, in)
	if err != nil {
		return nil, "", err
	}
	for _, set := range out.ResourceRecordSets {
		sets = append(sets, fromRoute53(set))
	}
	if out.IsTruncated {
		next = url.Values{"name": {aws.ToString(out.NextRecordName)}, "type": {string(out.NextRecordType)}, "id": {aws.ToString(out.NextRecordIdentifier)}}.Encode()
	}
	return sets, next, nil
}

// Lookup reads on until another name comes, because a start name is a position and no filter.
func (h *hostedZones) Lookup(ctx context.Context, zone cloud.Zone, name string) (found []cloud.RecordSet, err error) {
	for cursor := (url.Values{"name": {*storedName(name)}}).Encode(); cursor != ""; {
		var sets []cloud.RecordSet
		if sets, cursor, err = h.page(ctx, zone, cursor, new(int32(lookupPage))); err != nil {
			return nil, err
		}
		for _, set := range sets {
			if set.Name != name {
				return found, nil
			}
			found = append(found, set)
		}
	}
	return found, nil
}

// Replace never uses UPSERT, which would overwrite what another writer has just stored.
func (h *hostedZones) Replace(ctx context.Context, zone cloud.Zone, remove, add []cloud.RecordSet) error {
	batch := &types.ChangeBatch{}
	for _, set := range remove {
		batch.Changes = append(batch.Changes, types.Change{Action: types.ChangeActionDelete, ResourceRecordSet: toRoute53(set)})
	}
	for _, set := range add {
		batch.Changes = append(batch.Changes, types.Change{Action: types.ChangeActionCreate, ResourceRecordSet: toRoute53(set)})
	}
	pace := func(ctx context.Context) error { return h.changes.WaitN(ctx, len(batch.Changes)) }
	_, err := call(ctx, h.session, changeRecords, pace, h.change, &route53.ChangeResourceRecordSetsInput{HostedZoneId: &zone.ID, ChangeBatch: batch})
	return err
}

func fromRoute53(set types.ResourceRecordSet) cloud.RecordSet {
	result := cloud.RecordSet{
		Name: plainName(set.Name), Type: string(set.Type), TTL: aws.ToInt64(set.TTL),
		Routed: set.SetIdentifier != nil || set.HealthCheckId != nil || set.TrafficPolicyInstanceId != nil,
	}
	for _, record := range set.ResourceRecords {
		result.Values = append(result.Values, aws.ToString(record.Value))
	}
	if alias := set.AliasTarget; alias != nil {
		result.Alias = cloud.Alias{Hostname: plainName(alias.DNSName), ZoneID: aws.ToString(alias.HostedZoneId), EvaluateHealth: alias.EvaluateTargetHealth}
	}
	return result
}

func toRoute53(set cloud.RecordSet) *types.ResourceRecordSet {
	result := &types.ResourceRecordSet{Name: storedName(set.Name), Type: types.RRType(set.Type)}
	if alias := set.Alias; alias.Hostname != "" {
		result.AliasTarget = &types.AliasTarget{DNSName: storedName(alias.Hostname), HostedZoneId: &alias.ZoneID, EvaluateTargetHealth: alias.EvaluateHealth}
		return result
	}
	result.TTL = &set.TTL
	for _, value := range set.Values {
		result.ResourceRecords = append(result.ResourceRecords, types.ResourceRecord{Value: &value})
	}
	return result
}

var octalEscape = regexp.MustCompile(`\\[0-3][0-7]{2}`)

func plainName(stored *string) string {
	return octalEscape.ReplaceAllStringFunc(strings.ToLower(strings.TrimSuffix(aws.ToString(stored), ".")), func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 8, 8)
		return string([]byte{byte(code)})
	})
}

// storedName needs one escape only: Mooring writes hostnames and wildcards.
func storedName(name string) *string { return new(strings.ReplaceAll(name, "*", `\052`) + ".") }
