package plugin

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/kube/snat"
)

// checkSNAT reports the network plugin's settings under which the pods' traffic does not leave from their address.
func (p *plugin) checkSNAT(ctx context.Context, d *diagnosis, subject string, pods []*corev1.Pod) {
	if !slices.ContainsFunc(pods, snat.Concerns) {
		return
	}
	settings := snat.Read(ctx, p.kube)
	if settings.Unknown != nil {
		d.addUnknown(subject+", source address", strings.ReplaceAll(settings.Unknown.Error(), "\n", "; "))
	}
	for _, fault := range settings.FaultsFor(pods) {
		d.add(subject, "their traffic does not leave from their address, because "+fault.Cause, fault.Fix+", or give the pods hostNetwork")
	}
}
