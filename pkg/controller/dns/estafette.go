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

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/controller/dns/internal/plan"
)

const (
	estafetteEnabled   = "estafette.io/google-cloud-dns"
	estafetteHostnames = estafetteEnabled + "-hostnames"
	estafetteStateKey  = estafetteEnabled + "-state"
)

var (
	estafetteTotals = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "estafette_google_cloud_dns_record_totals", Help: "Objects looked at, by outcome.",
	}, []string{"namespace", "status", "initiator", "type"})
	registerEstafetteMetric = sync.OnceFunc(func() { legacyregistry.MustRegister(estafetteTotals) })
)

type estafetteState struct {
	Enabled   string `json:"enabled"`
	Hostnames string `json:"hostnames"`
	IPAddress string `json:"ipAddress"`
}

// estafetteObject has what the state annotation says, and what it should.
type estafetteObject struct{ stored, wanted estafetteState }

// readEstafette takes the names from that tool's annotations, where Mooring's own is absent.
func (c *dnsController) readEstafette(meta *metav1.ObjectMeta, source *plan.Source) *estafetteObject {
	if source.Hostnames != "" || !strings.EqualFold(strings.TrimSpace(meta.Annotations[estafetteEnabled]), "true") {
		return nil
	}
	source.Hostnames, source.AnyTTL, source.Target = meta.Annotations[estafetteHostnames], true, ""
	if !c.Estafette || len(source.IPs) == 0 {
		// The records stay, so that leaving that tool's command line behind takes none down.
		source.IPs, source.KeepOnly = nil, !c.Estafette
		return nil
	}
	// That tool published the first address alone.
	source.IPs = source.IPs[:1]
	legacy := &estafetteObject{wanted: estafetteState{"true", source.Hostnames, source.IPs[0].String()}}
	// A state that cannot be read is written anew.
	_ = json.Unmarshal([]byte(meta.Annotations[estafetteStateKey]), &legacy.stored)
	return legacy
}

// reportEstafette counts a plan as that tool would, and has the state written of each object that needs no change.
func (c *dnsController) reportEstafette(w *wishes, zoneID string, changes []plan.Change, problems []plan.Problem, resync bool) {
	if !c.Estafette {
		return
	}
	status := map[plan.Owner]string{}
	for _, claim := range w.Claims[zoneID] {
		status[claim.Owner] = "skipped"
	}
	for _, change := range changes {
		status[change.Owner] = ""
	}
	for _, problem := range problems {
		status[problem.Owner] = "failed"
	}
	for owner, status := range status {
		switch legacy := w.objects[owner].estafette; {
		case legacy == nil || status == "":
		case status == "skipped" && legacy.stored != legacy.wanted:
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
	legacy := c.wishes.Load().objects[owner].estafette
	if legacy == nil || legacy.stored == legacy.wanted {
		return nil
	}
	state, err := json.Marshal(legacy.wanted)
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
