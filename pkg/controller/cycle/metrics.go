package cycle

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

var (
	requestCount  = metrics.NewGaugeVec(&metrics.GaugeOpts{Name: "mooring_cycle_requests", Help: "CycleNodeRequests, by phase."}, []string{"phase"})
	replacedNodes = metrics.NewCounter(&metrics.CounterOpts{Name: "mooring_cycle_nodes_total", Help: "Nodes replaced."})
	outsiders     = metrics.NewGauge(&metrics.GaugeOpts{Name: "mooring_cycle_nodes_outside_group", Help: "Nodes whose instances their groups did not take back after a failed replacement."})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(requestCount, replacedNodes, outsiders) })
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

func isOutsideGroup(node *corev1.Node) bool {
	return node != nil && node.Annotations[rotation.OutsideGroup] != ""
}

func (c *cycleController) countOutsiders() {
	outsiders.Set(float64(len(slices.DeleteFunc(c.nodes.List(), func(node *corev1.Node) bool { return !isOutsideGroup(node) }))))
}
