package gateway

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	allowed = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mooring_gateway_connections_total",
		Help: "Connections that were passed on, by rule.",
	}, []string{"rule"})
	openConnections = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "mooring_gateway_open_connections",
		Help: "Connections that are being passed on now, by rule.",
	}, []string{"rule"})
	refusals = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mooring_gateway_refusals_total",
		Help: "Connections that were refused, by reason. The rule is empty unless one lists the destination.",
	}, []string{"rule", "reason"})
	relayedBytes = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mooring_gateway_bytes_total",
		Help: "Bytes that clients have sent or received, by rule and direction.",
	}, []string{"rule", "direction"})
	droppedLogLines = metrics.NewCounter(&metrics.CounterOpts{
		Name: "mooring_gateway_dropped_log_lines_total",
		Help: "Lines that are missing from the log, because nothing was reading it.",
	})
	configErrors = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "mooring_gateway_config_error",
		Help: "1 while the configuration or one of its rules cannot be read, and the last good version is in force.",
	})

	registerMetrics = sync.OnceFunc(func() {
		legacyregistry.MustRegister(allowed, openConnections, refusals, relayedBytes, droppedLogLines, configErrors)
	})
)
