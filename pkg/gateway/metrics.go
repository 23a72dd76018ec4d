package gateway

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	allowed = metrics.NewCounter(&metrics.CounterOpts{
		Name: "mooring_gateway_connections_total",
		Help: "Connections that were passed on.",
	})
	openConnections = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "mooring_gateway_open_connections",
		Help: "Connections that are being passed on now.",
	})
	refusals = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mooring_gateway_refusals_total",
		Help: "Connections that were refused, by reason.",
	}, []string{"reason"})
	relayedBytes = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mooring_gateway_bytes_total",
		Help: "Bytes that clients have sent or received, by direction.",
	}, []string{"direction"})
	configErrors = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "mooring_gateway_config_error",
		Help: "1 while the configuration cannot be read, and the last good one is in force.",
	})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(allowed, openConnections, refusals, relayedBytes, configErrors) })
)
