package app

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/cloud"
)

// A replica may lose its way to the cloud and keep that to the API server, and with it the lease.
// The leader probes only while its own calls go unanswered, so this costs nothing at rest.
const probePeriod, probeTimeout, cutOffAfter = 5 * time.Second, 3 * time.Second, 15 * time.Second

// pinger is a cloud.Addresses that has a cheaper read than List.
type pinger interface{ Ping(context.Context) error }

func pingOf(addresses cloud.Addresses) func(context.Context) error {
	if p, ok := addresses.(pinger); ok {
		return p.Ping
	}
	return func(ctx context.Context) error {
		_, err := addresses.List(ctx)
		return err
	}
}

// probeWith takes a read that shows whether the cloud can be reached. The first controller's counts.
func (m *manager) probeWith(read func(context.Context) error) {
	if m.probe != nil || m.elector == nil {
		return
	}
	m.probe = func(ctx context.Context) bool {
		ctx, cancel := context.WithTimeout(cloud.Urgently(ctx), probeTimeout)
		defer cancel()
		return cloud.Answered(read(ctx))
	}
	m.elector.SetProbe(m.probe)
}

// watchCloud has a leader that cannot reach the cloud give way to a standby that can.
func (m *manager) watchCloud(ctx context.Context) {
	wasCutOff := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		cutOff := m.caller.SilentFor() >= probePeriod && !m.probe(ctx) && m.caller.SilentFor() >= cutOffAfter
		if cutOff && !wasCutOff {
			klog.FromContext(ctx).Info("The leader cannot reach the cloud; a standby that can will take over", "for", m.caller.SilentFor().Round(time.Second))
		}
		wasCutOff = cutOff
		m.elector.SetCutOff(cutOff)
	}, probePeriod)
}
