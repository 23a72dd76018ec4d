package address

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

var (
	addresses = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "mooring_addresses",
		Help: "Addresses, by pool and phase.",
	}, []string{"pool", "phase"})
	waitingNodes = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "mooring_waiting_nodes",
		Help: "Selected nodes that lack an address and are not leaving, by pool.",
	}, []string{"pool"})
	assignmentSeconds = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:    "mooring_assignment_duration_seconds",
		Help:    "Time from the leader seeing that a node lacks an address to the cloud confirming one, by pool.",
		Buckets: metrics.ExponentialBuckets(0.125, 2, 15),
	}, []string{"pool"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(addresses, waitingNodes, assignmentSeconds) })

	phases = []v1alpha1.AddressPhase{v1alpha1.PhaseFree, v1alpha1.PhaseAttaching, v1alpha1.PhaseAttached, v1alpha1.PhaseDetaching, v1alpha1.PhaseForeign}
)

func reportMetrics(previous, plan *addressplan.Plan) {
	for pool := range previous.Pools {
		if plan.Pools[pool] != nil {
			continue
		}
		waitingNodes.DeleteLabelValues(pool)
		assignmentSeconds.DeleteLabelValues(pool)
		for _, phase := range phases {
			addresses.DeleteLabelValues(pool, string(phase))
		}
	}
	for pool, report := range plan.Pools {
		waitingNodes.WithLabelValues(pool).Set(float64(report.Waiting))
		for _, phase := range phases {
			addresses.WithLabelValues(pool, string(phase)).Set(float64(report.Phases[phase]))
		}
	}
}
