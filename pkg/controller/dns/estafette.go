package dns

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"mooring.dev/mooring/pkg/controller/dns/plan"
	"mooring.dev/mooring/pkg/kube"
)

const (
	estafetteEnabled   = "estafette.io/google-cloud-dns"
	estafetteHostnames = estafetteEnabled + "-hostnames"
	estafetteStateKey  = estafetteEnabled + "-state"
)

var (
	estafetteTotals = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "estafette_google_cloud_dns_record_totals", Help: "Objects processed, by outcome.",
	}, []string{"namespace", "status", "initiator", "type"})
	registerEstafetteMetric = sync.OnceFunc(func() { legacyregistry.MustRegister(estafetteTotals) })
)

type estafetteState struct {
	Enabled   string `json:"enabled"`
	Hostnames string `json:"hostnames"`
	IPAddress string `json:"ipAddress"`
}

// estafetteObject has the current and the desired value of an object's state annotation.
type estafetteObject struct{ stored, desired estafetteState }

// readEstafette takes the hostnames from estafette's annotations, unless the object has Mooring's own annotation.
func (c *dnsController) readEstafette(meta *metav1.ObjectMeta, source *plan.Source) *estafetteObject {
	if source.Hostnames != "" || source.Kind == kindGateway || !strings.EqualFold(strings.TrimSpace(meta.Annotations[estafetteEnabled]), "true") {
		return nil
	}
	source.Hostnames, source.AnyTTL, source.Target = meta.Annotations[estafetteHostnames], true, ""
	if !c.Estafette || len(source.IPs) == 0 {
		// Keep the records, so that switching from estafette's command line to Mooring's deletes none.
		source.IPs, source.KeepOnly = nil, !c.Estafette
		return nil
	}
	// Estafette published only the first address.
	source.IPs = source.IPs[:1]
	legacy := &estafetteObject{desired: estafetteState{"true", source.Hostnames, source.IPs[0].String()}}
	// An annotation that cannot be parsed is overwritten.
	_ = json.Unmarshal([]byte(meta.Annotations[estafetteStateKey]), &legacy.stored)
	return legacy
}

// reportEstafette updates estafette's metric. For each object whose records are up to date, it enqueues a write of the state annotation if that differs.
func (c *dnsController) reportEstafette(desired *desiredState, zoneID string, changes []plan.Change, problems []plan.Problem, resync bool) {
	if !c.Estafette {
		return
	}
	status := map[plan.Owner]string{}
	for _, claim := range desired.Claims[zoneID] {
		status[claim.Owner] = "skipped"
	}
	for _, change := range changes {
		status[change.Owner] = ""
	}
	for _, problem := range problems {
		status[problem.Owner] = "failed"
	}
	for owner, status := range status {
		switch legacy := desired.objects[owner].estafette; {
		case legacy == nil || status == "":
		case status == "skipped" && legacy.stored != legacy.desired:
			c.stateQueue.Add(owner)
		case resync:
			countEstafette(owner, status, "poller")
		}
	}
}

func countEstafette(owner plan.Owner, status, initiator string) {
	estafetteTotals.WithLabelValues(owner.Namespace, status, initiator, strings.ToLower(owner.Kind)).Inc()
}

func (c *dnsController) writeEstafetteState(ctx context.Context, owner plan.Owner) error {
	legacy := c.desired.Load().objects[owner].estafette
	if legacy == nil || legacy.stored == legacy.desired {
		return nil
	}
	state, err := json.Marshal(legacy.desired)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {"annotations": {estafetteStateKey: string(state)}}})
	if err != nil {
		return err
	}
	if owner.Kind == kindService {
		_, err = c.Kube.CoreV1().Services(owner.Namespace).Patch(ctx, owner.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	} else {
		_, err = c.Kube.NetworkingV1().Ingresses(owner.Namespace).Patch(ctx, owner.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	switch {
	case kube.Gone(err):
		return nil
	case err != nil:
		countEstafette(owner, "failed", "watcher")
	default:
		countEstafette(owner, "succeeded", "watcher")
	}
	return err
}
