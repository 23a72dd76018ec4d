package compat

import (
	"cmp"
	"time"

	"mooring.dev/mooring/pkg/app"
)

// onceWait is how long cyclops's observer waits before its second check, with --once.
const onceWait = 5 * time.Second

// The observer's other flags have the same names in Mooring. Leader election is off by default, as in the observer.
var cyclopsObserver = tool{
	name: "cyclops-observer",
	defaults: map[string]string{
		"controllers": "drift", "health-probe-address": "", "enable-leader-election": "false", "leader-elect-resource-name": "cyclops-observer",
	},
	flags: func() ownFlags { return &cyclopsFlags{} },
}

type cyclopsFlags struct {
	Address       string        `long:"addr" default:":8080" description:"Where to serve probes and metrics, unless --health-probe-address is set"`
	Cloud         app.Word      `long:"cloud-provider" description:"--cloud"`
	Namespaces    app.List      `long:"namespaces" description:"--drift-namespaces"`
	Namespace     app.Word      `long:"namespace" description:"--cycle-namespace"`
	Dry           app.Bool      `long:"dry" optional:"yes" optional-value:"true" description:"--dry-run"`
	CheckInterval time.Duration `long:"check-interval" description:"--drift-check-interval"`
	WaitInterval  time.Duration `long:"wait-interval" default:"-1s" default-mask:"2m" description:"--drift-wait-interval"`
	Now           app.Bool      `long:"now" optional:"yes" optional-value:"true" description:"Make the first check at once, not after the check interval"`
	Once          app.Bool      `long:"once" optional:"yes" optional-value:"true" description:"Check, wait 5s, check again, and exit"`
}

func (f *cyclopsFlags) apply(o *app.Options) error {
	o.HealthProbeAddress = cmp.Or(o.HealthProbeAddress, f.Address)
	o.Cloud.Name = cmp.Or(f.Cloud, o.Cloud.Name)
	o.Cycle.Namespace = cmp.Or(f.Namespace, o.Cycle.Namespace)
	o.DryRun.On = o.DryRun.On || f.Dry.On
	o.Drift.CheckInterval = cmp.Or(f.CheckInterval, o.Drift.CheckInterval)
	if len(f.Namespaces) > 0 {
		o.Drift.Namespaces = f.Namespaces
	}
	if f.WaitInterval >= 0 {
		o.Drift.WaitInterval = f.WaitInterval
	}
	if o.Drift.Once = f.Once.On; f.Once.On {
		o.Drift.WaitInterval = onceWait
	}
	if !f.Now.On && !f.Once.On {
		o.Drift.FirstLookAfter = o.Drift.CheckInterval
	}
	return nil
}
