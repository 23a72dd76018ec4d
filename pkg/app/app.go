// Package app is the controller manager: its options, its wiring and its probes.
package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/features"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // workqueue, client and leader-election metrics
	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/internal/providers"
	"mooring.dev/mooring/internal/version"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/leaderelection"
)

// manager is one process's shared parts.
type manager struct {
	options *Options
	env     *controller.Env
	gate    kube.Gate
	caller  *cloud.Caller
	// elector is nil without leader election.
	elector *leaderelection.Elector
	// finish ends the process, with an error if it is given one.
	finish func(error)
}

// Run runs the manager until ctx ends, the lease is lost, or the leader
// yields. The options have passed Validate.
func Run(ctx context.Context, options *Options) error {
	if options.Version.On {
		fmt.Println("mooring", version.String())
		return nil
	}
	if err := options.Logging.apply(); err != nil {
		return err
	}
	defer logs.FlushLogs()
	if !features.FeatureGates().Enabled(features.AtomicFIFO) {
		return errors.New("unset KUBE_FEATURE_AtomicFIFO: without that feature, the caches cannot tell whether they are up to date")
	}
	enabled, err := enabledControllers(options)
	if err != nil {
		return err
	}

	// Caches, Events and probes go on until the workers have stopped.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var outcome error
	m := &manager{options: options, finish: func(err error) { outcome = err; cancel() }}
	m.caller = cloud.NewCaller(cloud.Limit{QPS: options.Cloud.QPS, Burst: options.Cloud.Burst}, m.fence)
	if err := m.connect(background); err != nil {
		return err
	}
	controllers := map[string]controller.Interface{}
	for _, d := range enabled {
		build := func() { controllers[d.name], err = d.build(ctx, m) }
		if d.implied {
			m.env.Caches.IfPossible(build)
		} else {
			build()
		}
		if err != nil && d.implied {
			klog.FromContext(ctx).Error(err, "A controller that only * turns on is left out", "controller", d.name)
			delete(controllers, d.name)
		} else if err != nil {
			return fmt.Errorf("the %s controller: %w", d.name, err)
		}
	}
	if err := m.serveProbes(background); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Starting", "version", version.String(), "controllers", slices.Sorted(maps.Keys(controllers)), "dryRun", options.DryRun.On)
	go m.env.Caches.Run(background)

	work := func(ctx context.Context) { runControllers(ctx, controllers) }
	if m.elector == nil {
		work(ctx)
	} else if err := m.elector.Run(ctx, work); err != nil {
		return err
	}
	return outcome
}

// runControllers starts each controller when its own caches are ready, so that
// one missing CRD holds up no other controller.
func runControllers(ctx context.Context, controllers map[string]controller.Interface) {
	var running sync.WaitGroup
	for name, c := range controllers {
		logger := klog.FromContext(ctx).WithName(name)
		running.Go(func() {
			if wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return c.Synced(), nil }) == nil {
				logger.Info("Controller started")
				c.Run(klog.NewContext(ctx, logger))
			}
		})
	}
	running.Wait()
}

// fence is asked before every write, to the API server and to the cloud.
func (m *manager) fence() error {
	switch {
	case m.options.DryRun.On:
		return errors.New("a dry run writes nothing")
	case m.elector != nil:
		return m.elector.Fresh()
	default:
		return nil
	}
}

func (m *manager) cloudConfig() providers.Config {
	o := m.options.Cloud
	return providers.Config{Cloud: string(o.Name), Region: string(o.Region), GCPProject: string(o.GCPProject), GCPEndpoint: o.GCPEndpoint, Caller: m.caller}
}

func (o LoggingOptions) apply() error {
	config := logsapi.NewLoggingConfiguration()
	config.Format = string(o.Format)
	config.Verbosity = logsapi.VerbosityLevel(o.Verbosity)
	config.FlushFrequency.Duration.Duration = o.FlushFrequency
	if err := logsapi.VModuleConfigurationPflag(&config.VModule).Set(o.VModule); err != nil {
		return fmt.Errorf("--vmodule: %w", err)
	}
	logs.InitLogs()
	err := logsapi.ValidateAndApply(config, nil)
	// Without its feature gate, component-base leaves this off, and loggers lose their names and values.
	klog.EnableContextualLogging(true)
	return err
}
