// Package app is the controller manager: its options, its wiring and its probes.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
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

	"mooring.dev/mooring/pkg/app/takeover"
	"mooring.dev/mooring/pkg/app/version"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/leaderelection"
)

// manager is one process's shared parts.
type manager struct {
	options *Options
	process Environment
	env     *controller.Env
	gate    kube.Gate
	caller  *cloud.Caller
	// elector is nil without leader election.
	elector *leaderelection.Elector
	// probe reports whether the cloud can be reached. It is nil without an elector, or if no controller needs a cloud.
	probe        func(context.Context) bool
	accessChecks []accessCheck
	// fit is zero unless Mooring stands in for another tool.
	fit takeover.Fit
	// finish ends the process, with an error if it is given one. The first call counts.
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
	env, err := loadEnvironment(options.Kubernetes)
	if err != nil {
		return err
	}
	// The probes go on until the workers have stopped.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	env.ServeProbes = func(handler http.Handler) error {
		if err := serve(serving, options.HealthProbeAddress, handler); err != nil {
			return fmt.Errorf("--health-probe-address: %w", err)
		}
		// Mooring's own manifests do not use the old tool's port, so it may be taken.
		if second := options.Takeover.Address; second != "" && second != options.HealthProbeAddress {
			if err := serve(serving, second, handler); err != nil {
				klog.FromContext(ctx).Error(err, "The old tool's port is not served")
			}
		}
		return nil
	}
	return RunIn(ctx, options, env)
}

// RunIn is Run without its changes to the whole process, such as to logging. It is for this module's tests.
func RunIn(ctx context.Context, options *Options, environment Environment) error {
	enabled, err := enabledControllers(options)
	if err != nil {
		return err
	}

	// Caches and Events go on until the workers have stopped.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcome := make(chan error, 1)
	m := &manager{options: options, process: environment, finish: func(err error) {
		select {
		case outcome <- err:
		default:
		}
		cancel()
	}}
	m.caller = cloud.NewCaller(cloud.Limit{QPS: options.Cloud.QPS, Burst: options.Cloud.Burst}, m.fence)
	m.caller.Transport = environment.CloudTransport
	if options.Takeover.Tool != "" {
		if err := m.fitToRBAC(ctx, enabled); err != nil {
			return err
		}
	}
	if err := m.connect(background); err != nil {
		return err
	}
	defer m.env.ShutDown()
	controllers := map[string]controller.Interface{}
	for _, d := range enabled {
		build := func() { controllers[d.Name], err = constructors[d.Name](ctx, m) }
		if d.Implied {
			m.env.Caches.IfPossible(build)
		} else {
			build()
		}
		if err != nil && d.Implied {
			klog.FromContext(ctx).Error(err, "A controller that only * turns on is left out", "controller", d.Name)
			delete(controllers, d.Name)
		} else if err != nil {
			return fmt.Errorf("the %s controller: %w", d.Name, err)
		}
	}
	if environment.ServeProbes != nil {
		if err := environment.ServeProbes(m.probes()); err != nil {
			return err
		}
	}
	klog.FromContext(ctx).Info("Starting", "version", version.String(), "controllers", slices.Sorted(maps.Keys(controllers)), "dryRun", options.DryRun.On)
	go m.env.Caches.Run(background)
	go func() {
		if err := kube.AwaitRollback(ctx, m.env.Metadata, m.env.Caches); err != nil {
			m.finish(err)
		}
	}()

	if m.elector == nil {
		runControllers(ctx, controllers)
	} else if err := m.standForElection(ctx, controllers); err != nil {
		return err
	}
	m.finish(nil)
	return <-outcome
}

// standForElection has the controllers stand by until this replica is elected, and then leads.
func (m *manager) standForElection(ctx context.Context, controllers map[string]controller.Interface) error {
	untilElected, cancel := context.WithCancel(ctx)
	var standingBy sync.WaitGroup
	stopStandingBy := func() {
		cancel()
		standingBy.Wait()
	}
	defer stopStandingBy()
	for name, c := range controllers {
		if standby, ok := c.(controller.Standby); ok {
			standingBy.Go(func() {
				if awaitSynced(untilElected, c) {
					standby.StandBy(klog.NewContext(ctx, klog.FromContext(ctx).WithName(name)), untilElected)
				}
			})
		}
	}
	return m.elector.Run(ctx, func(ctx context.Context) {
		stopStandingBy()
		m.lead(ctx, controllers)
	})
}

func awaitSynced(ctx context.Context, c controller.Interface) bool {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return c.Synced(), nil }) == nil
}

// lead is the work of an elected leader.
func (m *manager) lead(ctx context.Context, controllers map[string]controller.Interface) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { m.elector.Answer(ctx, cloud.AccessQuestion, cloud.AccessAnswer, m.checkAccess) })
	if m.probe != nil {
		running.Go(func() { m.watchCloud(ctx) })
	}
	runControllers(ctx, controllers)
	cancel()
	running.Wait()
}

// runControllers starts each controller when its own caches are ready, so that
// one missing CRD holds up no other controller.
func runControllers(ctx context.Context, controllers map[string]controller.Interface) {
	var running sync.WaitGroup
	for name, c := range controllers {
		logger := klog.FromContext(ctx).WithName(name)
		running.Go(func() {
			if awaitSynced(ctx, c) {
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

func (m *manager) cloudConfig() cloud.Config {
	return cloud.Config{Region: string(m.options.Cloud.Region), Flags: m.options.Cloud.Flags, Caller: m.caller}
}

func (o LoggingOptions) apply() error { return o.applyTo(os.Stderr) }

func (o LoggingOptions) applyTo(out io.Writer) error {
	config := logsapi.NewLoggingConfiguration()
	config.Format = string(o.Format)
	config.Verbosity = logsapi.VerbosityLevel(o.Verbosity)
	config.FlushFrequency.Duration.Duration = o.FlushFrequency
	if err := logsapi.VModuleConfigurationPflag(&config.VModule).Set(o.VModule); err != nil {
		return fmt.Errorf("--vmodule: %w", err)
	}
	logs.InitLogs()
	err := logsapi.ValidateAndApplyWithOptions(config, &logsapi.LoggingOptions{ErrorStream: out, InfoStream: out}, nil)
	// Without its feature gate, component-base leaves this off, and loggers lose their names and values.
	klog.EnableContextualLogging(true)
	return err
}
