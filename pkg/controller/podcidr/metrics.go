package podcidr

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"mooring.dev/mooring/pkg/controller/podcidr/allocator"
)

func rangeGauge(name, help string) *metrics.GaugeVec {
	return metrics.NewGaugeVec(&metrics.GaugeOpts{Name: name, Help: help}, []string{"range", "family"})
}

var (
	usedBlocks   = rangeGauge("mooring_podcidr_blocks_used", "Blocks that overlap a node's or a Service range, by range and family.")
	allBlocks    = rangeGauge("mooring_podcidr_blocks", "Blocks, by range and family.")
	usageRatio   = rangeGauge("mooring_podcidr_usage_ratio", "The share of blocks that are used, by range and family.")
	waitingNodes = metrics.NewGauge(&metrics.GaugeOpts{Name: "mooring_podcidr_waiting_nodes", Help: "Nodes that no range can serve."})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(usedBlocks, allBlocks, usageRatio, waitingNodes) })
)

func (c *podCIDRController) reportMetrics(usage map[string][]allocator.Usage, waiting int) {
	waitingNodes.Set(float64(waiting))
	series := map[[2]string]bool{}
	for name, families := range usage {
		for _, u := range families {
			labels := [2]string{name, familyOf(u.Prefix)}
			series[labels] = true
			usedBlocks.WithLabelValues(labels[:]...).Set(u.Used)
			allBlocks.WithLabelValues(labels[:]...).Set(u.Total)
			usageRatio.WithLabelValues(labels[:]...).Set(u.Used / u.Total)
		}
	}
	for labels := range c.series {
		if !series[labels] {
			for _, gauge := range []*metrics.GaugeVec{usedBlocks, allBlocks, usageRatio} {
				gauge.DeleteLabelValues(labels[:]...)
			}
		}
	}
	c.series = series
}
