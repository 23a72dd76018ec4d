package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/app/controllerset"
	"mooring.dev/mooring/pkg/app/takeover"
	"mooring.dev/mooring/pkg/controller"
)

// fitToRBAC finds out how Mooring can run under the RBAC of the tool that it replaces.
// If it cannot, it prints the rules to add and fails, before it has taken that tool's lease.
func (m *manager) fitToRBAC(ctx context.Context, enabled []controllerset.Controller) error {
	o, config := m.options, rest.CopyConfig(m.process.Kube)
	config.QPS, config.Timeout = -1, o.LeaderElection.RenewDeadline
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	setup := takeover.Setup{DryRun: o.DryRun.On, CycleNamespace: string(o.Cycle.Namespace), DriftNamespaces: o.Drift.Namespaces.lower()}
	for _, c := range enabled {
		if !c.Implied {
			setup.Controllers = append(setup.Controllers, c.Name)
		}
	}
	if lease := o.LeaderElection; lease.Enabled.On && !o.DryRun.On {
		setup.LeaseNamespace, setup.LeaseName = cmp.Or(string(lease.Namespace), m.process.Namespace), string(lease.ResourceName)
	}
	if !controller.Prepare(ctx, func(ctx context.Context) (err error) {
		m.fit, err = takeover.Check(ctx, client, setup)
		return err
	}) {
		return ctx.Err()
	}
	if len(m.fit.Missing) > 0 {
		// The name depends on the rules, so that applying a later manifest takes nothing away from an earlier one.
		name := fmt.Sprintf("mooring-as-%s-%08x", o.Takeover.Tool, crc32.ChecksumIEEE(fmt.Append(nil, m.fit.Missing)))
		manifest, err := takeover.Manifest(ctx, client, name, m.fit.Missing)
		fmt.Print(manifest)
		return errors.Join(fmt.Errorf("the RBAC of %s is not enough, so Mooring has taken no lease and changed nothing: apply the rules that it has printed", o.Takeover.Tool), err)
	}
	if m.fit.NoLease {
		klog.FromContext(ctx).Info("RBAC does not allow taking a lease, so Mooring runs without one, as the old tool did. Run one replica.")
	}
	if m.fit.NoEvents {
		klog.FromContext(ctx).Info("RBAC does not allow writing Events, so warnings are only logged")
	}
	return nil
}
