package dns

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/controller/dns/plan"
)

var (
	ownedNames   = metrics.NewGaugeVec(&metrics.GaugeOpts{Name: "mooring_dns_names", Help: "Names that this cluster owns."}, []string{"zone"})
	problemCount = metrics.NewGaugeVec(&metrics.GaugeOpts{Name: "mooring_dns_problems", Help: "Hostnames that were requested but could not be published. The zone label is empty if the problem was found before a zone was chosen."}, []string{"zone"})
	changedNames = metrics.NewCounterVec(&metrics.CounterOpts{Name: "mooring_dns_changes_total", Help: "Times that a name's records were changed."}, []string{"zone"})
	lastListing  = metrics.NewGaugeVec(&metrics.GaugeOpts{Name: "mooring_dns_last_listing_timestamp_seconds", Help: "When the zone was last listed in full."}, []string{"zone"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(ownedNames, problemCount, changedNames, lastListing) })
)

const maxListed = 10

// warnings has the current problems for which an Event was sent, so that none is reported twice.
type warnings map[warning]bool

type warning struct {
	plan.Problem
	uid types.UID
}

// update reports new problems. It combines them into one Event per object and reason, because client-go drops an object's Events after the 25th.
func (sent *warnings) update(events record.EventRecorder, desired *desiredState, problems []plan.Problem) {
	messages := map[plan.Problem][]string{}
	for _, problem := range problems {
		kind := plan.Problem{Owner: problem.Owner, Reason: problem.Reason}
		messages[kind] = append(messages[kind], problem.Message)
	}
	next := warnings{}
	for problem, all := range messages {
		all = slices.Compact(all)
		if problem.Message = strings.Join(all[:min(len(all), maxListed)], "; "); len(all) > maxListed {
			problem.Message += fmt.Sprintf("; and %d more", len(all)-maxListed)
		}
		// The object may be gone already, if the provider refuses to delete its records.
		reference := &corev1.ObjectReference{APIVersion: apiVersions[problem.Owner.Kind], Kind: problem.Owner.Kind, Namespace: problem.Owner.Namespace, Name: problem.Owner.Name}
		if object, ok := desired.objects[problem.Owner]; ok {
			reference = object.reference
		}
		key := warning{problem, reference.UID}
		if !(*sent)[key] {
			events.Event(reference, corev1.EventTypeWarning, problem.Reason, problem.Message)
		}
		next[key] = true
	}
	*sent = next
}

func (c *dnsController) reportChange(ctx context.Context, desired *desiredState, zoneID string, change plan.Change) {
	changedNames.WithLabelValues(zoneID).Inc()
	klog.FromContext(ctx).V(2).Info("Changed a name", "name", change.Hostname, "object", change.Owner, "records", describeChange(change))
	if object, ok := desired.objects[change.Owner]; ok {
		c.Events.Eventf(object.reference, corev1.EventTypeNormal, "DNSChanged", "%s: %.500s", change.Hostname, describeChange(change))
	}
}

func describeChange(change plan.Change) string {
	var parts []string
	for _, set := range change.Add {
		if set.Type != "TXT" {
			parts = append(parts, set.Type+" "+set.Alias.Hostname+strings.Join(set.Values, " "))
		}
	}
	switch {
	case len(change.Add) == 0:
		return "removed"
	case len(parts) == 0:
		return "ownership recorded"
	}
	return strings.Join(parts, ", ")
}
