package drift

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"k8s.io/klog/v2"
)

const (
	// The autoscaler updates this on every loop, except while it is scaling up.
	lastScaleDown = `cluster_autoscaler_last_activity{activity="scaleDown"}`
	queryTimeout  = 10 * time.Second
)

// autoscaler asks Prometheus whether the cluster autoscaler is scaling up. It is nil if no Prometheus address is set.
type autoscaler struct {
	api                             prometheus.API
	scrapeInterval, nodeStartupTime time.Duration

	busy bool
	// idleSince is when the last scale-up was first seen to be over.
	idleSince time.Time
}

func newAutoscaler(config Config) (*autoscaler, error) {
	if config.PrometheusAddress == "" {
		return nil, nil
	}
	client, err := api.NewClient(api.Config{Address: config.PrometheusAddress})
	if err != nil {
		return nil, fmt.Errorf("--prometheus-address: %w", err)
	}
	return &autoscaler{api: prometheus.NewAPI(client), scrapeInterval: config.ScrapeInterval, nodeStartupTime: config.NodeStartupTime}, nil
}

// reasonToWait returns why no request may be created now, and when to ask again. It returns "" if there is no reason.
func (a *autoscaler) reasonToWait(ctx context.Context) (why string, recheck time.Duration) {
	if a == nil {
		return "", 0
	}
	busy, err := a.scalingUp(ctx)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot tell from Prometheus whether the autoscaler is scaling up; going on")
	}
	if a.busy && !busy {
		a.idleSince = time.Now()
	}
	if a.busy = busy; busy {
		return "the cluster autoscaler is scaling up", a.scrapeInterval
	}
	if left := a.nodeStartupTime - time.Since(a.idleSince); left > 0 {
		return "the cluster autoscaler has scaled up, and its nodes are starting", left
	}
	return "", 0
}

func (a *autoscaler) scalingUp(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	result, _, err := a.api.Query(ctx, lastScaleDown, time.Time{})
	if err != nil {
		return false, err
	}
	samples, _ := result.(model.Vector)
	if len(samples) == 0 {
		return false, errors.New("there is no series " + lastScaleDown)
	}
	// Use the newest sample: an autoscaler replica that lost its lease stops updating its series.
	var newest model.SampleValue
	for _, sample := range samples {
		newest = max(newest, sample.Value)
	}
	return time.Since(time.Unix(int64(newest), 0)) > a.scrapeInterval, nil
}
