package label

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	workingRules   = metrics.NewGauge(&metrics.GaugeOpts{Name: "mooring_label_rules", Help: "Rules that work."})
	ruleErrors     = metrics.NewGaugeVec(&metrics.GaugeOpts{Name: "mooring_label_rule_errors", Help: "1 for each bad rule; line 0 is the whole file."}, []string{"file", "line"})
	folderReadable = metrics.NewGauge(&metrics.GaugeOpts{Name: "mooring_label_dir_readable", Help: "1 on a leader that can read its folder of rules."})
	evaluations    = metrics.NewCounter(&metrics.CounterOpts{Name: "mooring_label_evaluations_total", Help: "Times that the rules were applied to a node."})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(workingRules, ruleErrors, folderReadable, evaluations) })
)
