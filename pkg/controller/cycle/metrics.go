package cycle

import (
	"cmp"
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

var (
	requestCount  = metrics.NewGaugeVec(&metrics.GaugeOpts{Name: "mooring_cycle_requests", Help: "CycleNodeRequests, by phase."}, []string{"phase"})
	replacedNodes = metrics.NewCounter(&metrics.CounterOpts{Name: "mooring_cycle_nodes_total", Help: "Nodes replaced."})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(requestCount, replacedNodes) })
)

func (c *cycleController) countRequests() {
	counts := map[v1.Phase]float64{}
	for _, request := range c.requests.List() {
		counts[cmp.Or(request.Status.Phase, v1.PhasePending)]++
	}
	for _, phase := range []v1.Phase{
		v1.PhasePending, v1.PhaseInitialised, v1.PhaseScalingUp, v1.PhaseCordoningNode, v1.PhaseWaitingTermination, v1.PhaseSuccessful, v1.PhaseHealing, v1.PhaseFailed,
	} {
		requestCount.WithLabelValues(string(phase)).Set(counts[phase])
	}
}
