// Package drift finds outdated nodes, and asks for their replacement with
// CycleNodeRequests, which the cycle controller or cyclops's operator carries out.
package drift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/controller/drift/plan"
	"mooring.dev/mooring/pkg/kube"
)

// editDelay is how long to wait after an edit, so that a burst of edits leads to one sync.
const editDelay = time.Second

var (
	outdatedNodes = metrics.NewGaugeVec(&metrics.GaugeOpts{Name: "mooring_drift_outdated_nodes", Help: "Outdated nodes, with the reason of the NodeGroup's condition."}, []string{"nodegroup", "reason"})
	syncs         = metrics.NewCounter(&metrics.CounterOpts{Name: "mooring_drift_looks_total", Help: "Times that the NodeGroups were checked for outdated nodes."})
	requestsMade  = metrics.NewCounter(&metrics.CounterOpts{Name: "mooring_drift_requests_total", Help: "CycleNodeRequests made."})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(outdatedNodes, syncs, requestsMade) })
)

// Config is what the controller needs besides its environment.
type Config struct {
	Cloud cloud.Groups
	// Namespaces are the namespaces whose DaemonSets are checked.
	Namespaces []string
	// CycleNamespace is where new requests are created. An unfinished request there or in RequestNamespaces blocks new ones for its groups.
	CycleNamespace    string
	RequestNamespaces []string

	// FirstLookAfter delays the first check, and CheckInterval is the time between checks.
	// WaitInterval is how long nodes must stay outdated before a request is created.
	FirstLookAfter, CheckInterval, WaitInterval time.Duration
	// PrometheusAddress, if set, has the cluster autoscaler's metrics.
	PrometheusAddress               string
	ScrapeInterval, NodeStartupTime time.Duration
	// Done, if set, is called after a check that leaves no NodeGroup waiting for confirmation.
	Done func(error)
}

type driftController struct {
	*controller.Env
	Config

	nodes      *kube.Nodes
	nodeGroups *kube.Cache[*v1.NodeGroup]
	requests   kube.Namespaced[*v1.CycleNodeRequest]
	pools      *kube.Cache[*v1alpha1.AddressPool]
	daemons    daemons
	autoscaler *autoscaler
	job        *controller.Job

	// Only the job uses these.
	outdatedSince map[types.UID]time.Time
	noStatus      kube.Statusless
}

// New returns the drift controller.
func New(env *controller.Env, config Config) (controller.Interface, error) {
	registerMetrics()
	scaler, err := newAutoscaler(config)
	if err != nil {
		return nil, err
	}
	c := &driftController{
		Env: env, Config: config, nodes: env.Nodes(), nodeGroups: env.NodeGroups(), autoscaler: scaler, daemons: shareDaemons(env, config.Namespaces),
		requests: env.CycleNodeRequests(append(slices.Clone(config.RequestNamespaces), config.CycleNamespace)),
	}
	// The RBAC of cyclops's observer does not cover pools.
	env.Caches.IfPermitted(func() { c.pools = env.AddressPools() })
	c.job = controller.NewJob(env, "drift", c.sync)
	return c, nil
}

func (c *driftController) Synced() bool {
	return c.nodes.Synced() && c.nodeGroups.Synced() && c.requests.Synced() && c.daemons.synced() && c.pools.Settled()
}

func (c *driftController) Run(ctx context.Context) {
	first := time.Now().Add(c.FirstLookAfter)
	syncSoon := func(relevant bool) {
		if relevant && c.Done == nil && time.Now().After(first) {
			c.job.After(editDelay)
		}
	}
	c.nodeGroups.OnChange(func(before, after *v1.NodeGroup) {
		syncSoon(before == nil || after == nil || before.Generation != after.Generation)
	})
	c.requests.OnChange(func(before, after *v1.CycleNodeRequest) {
		syncSoon(after == nil || (before != nil && (before.Status.Phase.Finished() != after.Status.Phase.Finished() || before.Spec.Paused != after.Spec.Paused)))
	})
	c.job.After(c.FirstLookAfter)
	c.job.Run(ctx)
}

func (c *driftController) sync(ctx context.Context) error {
	state := plan.State{NodeGroups: c.nodeGroups.List(), OutdatedSince: c.outdatedSince, Wait: c.WaitInterval, Pool: c.pools.Get}
	// Read the requests before the cloud. Otherwise a request that finishes in between would leave
	// its nodes looking outdated with no request, and get a duplicate.
	state.Requests = c.requests.List()
	var syncErr error
	state.Groups, state.Errors, syncErr = c.readGroups(ctx, state.NodeGroups)
	state.Fleet, state.DaemonDrift = rotation.NewFleet(c.nodes.List(), c.Cloud.ParseProviderID), c.daemons.drift()
	var recheck time.Duration
	state.Autoscaler, recheck = c.autoscaler.reasonToWait(ctx)
	state.Now = time.Now()
	syncErr = errors.Join(syncErr, c.readOutsiders(ctx, &state), c.readRollouts(ctx, &state))

	next, confirming := state.Now.Add(c.CheckInterval), false
	c.outdatedSince = map[types.UID]time.Time{}
	outdatedNodes.Reset()
	for _, f := range plan.Make(state) {
		if len(f.Outdated) > 0 && f.Reason != plan.InProgress && f.Reason != plan.OtherRollout && f.Reason != plan.OutsideGroup {
			c.outdatedSince[f.UID] = cmp.Or(state.OutdatedSince[f.UID], state.Now)
		}
		if f.Reason == plan.ScalingUp {
			f.RecheckAt = state.Now.Add(recheck)
		}
		if !f.RecheckAt.IsZero() && f.RecheckAt.Before(next) {
			next = f.RecheckAt
		}
		confirming = confirming || f.Reason == plan.Confirming
		if f.Reason == plan.Due {
			syncErr = errors.Join(syncErr, c.createRequest(ctx, &f))
		}
		outdatedNodes.WithLabelValues(f.Name, f.Reason).Set(float64(len(f.Outdated)))
		syncErr = errors.Join(syncErr, c.updateStatus(ctx, f))
	}
	syncs.Inc()
	if c.Done != nil && !confirming {
		c.Done(syncErr)
	}
	c.job.After(time.Until(next))
	return syncErr
}

// createRequest creates the CycleNodeRequest, and sets the finding's reason and message to the result.
func (c *driftController) createRequest(ctx context.Context, f *plan.Finding) error {
	request := f.Request(c.CycleNamespace)
	logger := klog.FromContext(ctx).WithValues("nodeGroup", klog.KObj(f), "reason", request.Annotations["reason"])
	if c.DryRun {
		logger.Info("Dry run: would request the replacement of nodes")
		return nil
	}
	// Restart the confirmation wait. If the reply is lost, that gives the cache time to show the request.
	delete(c.outdatedSince, f.UID)
	request, err := c.Mooring.AtlassianV1().CycleNodeRequests(c.CycleNamespace).Create(ctx, request, metav1.CreateOptions{})
	if err != nil {
		f.Reason, f.Message = "RequestRefused", err.Error()
		return fmt.Errorf("making a request for NodeGroup %s: %w", f.Name, err)
	}
	c.requests[c.CycleNamespace].Wrote(request)
	requestsMade.Inc()
	f.Reason, f.Message = plan.InProgress, "request "+request.Namespace+"/"+request.Name+" is not finished"
	logger.V(2).Info("Requested the replacement of nodes", "request", klog.KObj(request))
	c.Events.Eventf(f.NodeGroup, corev1.EventTypeNormal, "ReplacementRequested", "Request %s/%s is for %d outdated nodes", request.Namespace, request.Name, len(f.Outdated))
	return nil
}

func (c *driftController) updateStatus(ctx context.Context, f plan.Finding) error {
	next := f.DeepCopy()
	if next.Status = f.NewStatus(time.Now()); equality.Semantic.DeepEqual(f.Status, next.Status) {
		return nil
	}
	if c.DryRun || c.noStatus.Has(f.UID) {
		klog.FromContext(ctx).Info("Looked at a NodeGroup", "nodeGroup", klog.KObj(f), "outdated", len(f.Outdated), "reason", f.Reason, "message", f.Message)
		return nil
	}
	next, err := c.Mooring.AtlassianV1().NodeGroups().UpdateStatus(ctx, next, metav1.UpdateOptions{})
	if err == nil {
		c.nodeGroups.Wrote(next)
	}
	if apierrors.IsConflict(err) {
		c.job.After(editDelay)
		return nil
	}
	return c.noStatus.Excuse(ctx, f, err)
}
