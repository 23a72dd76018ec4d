// Package dns publishes the hostnames of Services, Ingresses, Gateways and address pools.
//
// One job reads those objects and computes the desired records. Each zone has a worker that caches
// the zone's records, has package plan compare them with the desired ones, and sends the changes.
// A stale cache is safe: each change lists the records that it replaces, and the provider refuses it if they differ.
package dns

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/dns/plan"
	"mooring.dev/mooring/pkg/kube"
)

// batchDelay is how long to wait after an event, so that a burst of events leads to one batch of changes.
const batchDelay = 50 * time.Millisecond

// Config is what the controller needs besides its environment.
type Config struct {
	Provider cloud.DNS
	// Reverse is called once a PTR is needed, since a cluster without pools may have no region.
	Reverse func(context.Context) (cloud.ReverseDNS, error)
	// Zones are hosted zone IDs or managed zone names.
	Zones []string
	// ClusterName marks this cluster's records; if empty, the UID of kube-system does.
	ClusterName  string
	ResyncPeriod time.Duration
	// Adopt takes over a name that has no owner and already has the wanted values.
	Adopt bool
	// LeavingTaints are the taint keys that mark a node as leaving.
	LeavingTaints []string
	// Estafette also serves the annotations of estafette-google-cloud-dns.
	Estafette bool
}

type dnsController struct {
	*controller.Env
	Config

	services  *kube.Cache[*corev1.Service]
	ingresses *kube.Cache[*networkingv1.Ingress]
	gateways  *kube.Cache[*unstructured.Unstructured]
	pools     *kube.Cache[*v1alpha1.AddressPool]
	addresses *kube.Cache[*v1alpha1.PublicAddress]
	nodes     *kube.Nodes

	sourceJob  *controller.Job
	zoneQueue  *controller.Queue[string]
	stateQueue *controller.Queue[plan.Owner]

	// fallbackName is the cluster's name under estafette's own RBAC, which does not allow reading kube-system.
	fallbackName string
	// incarnation tells a rebuilt cluster from the earlier one of the same --cluster-name.
	incarnation string
	// zoneList and zones do not change once the workers run.
	zoneList []cloud.Zone
	zones    map[string]*zone

	desired atomic.Pointer[desiredState]
	// Only sourceJob uses the next two. unusedSince is when each given address was first seen on no node.
	warned      warnings
	unusedSince map[netip.Addr]time.Time

	// Only reverseJob uses the next three.
	reverseJob    *controller.Job
	reverse       cloud.ReverseDNS
	reverseWarned warnings
	ptrChecks     map[netip.Addr]ptrCheck

	reportJob *controller.Job
	// problems and titles are by zone.
	reportMu sync.Mutex
	problems map[string][]plan.Problem
	titles   map[string][]storedTitle
}

// desiredState has the desired records, and the objects that asked for them.
type desiredState struct {
	*plan.Desired
	objects map[plan.Owner]object
	// knownKinds are those whose caches have synced. One whose CRD or permission is missing is not among them.
	knownKinds []string
	// named has the pools that name each address, and whether all their records are there to say which.
	named map[plan.Owner]bool
	// ptrs has the PTR name that each address is to have.
	ptrs     map[netip.Addr]string
	holdings plan.Holdings
}

// frozen reports whether an owner's records must stay because Mooring cannot tell what the owner wants.
// That includes kinds that this release does not know.
func (d *desiredState) frozen(owner plan.Owner) bool {
	return d.Frozen[owner] || !slices.Contains(d.knownKinds, owner.Kind)
}

// sameForZone reports whether a zone's plan would be the same under both.
func (d *desiredState) sameForZone(other *desiredState, zoneID string) bool {
	return slices.Equal(d.knownKinds, other.knownKinds) &&
		maps.Equal(d.Frozen, other.Frozen) &&
		reflect.DeepEqual(d.holdings, other.holdings) &&
		reflect.DeepEqual(d.Targets, other.Targets) &&
		reflect.DeepEqual(d.Claims[zoneID], other.Claims[zoneID])
}

// New returns the dns controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	if config.Estafette {
		registerEstafetteMetric()
	}
	c := &dnsController{Env: env, Config: config, zones: map[string]*zone{}, titles: map[string][]storedTitle{}, services: shareServices(env)}
	c.unusedSince = map[netip.Addr]time.Time{}
	shareOthers := func() {
		c.nodes, c.ingresses = env.Nodes(), shareIngresses(env)
		env.Caches.IfServed(func() {
			c.gateways, c.pools, c.addresses = shareGateways(env), env.AddressPools(), env.PublicAddresses()
		})
	}
	if config.Estafette {
		// That tool's own RBAC covers only Services.
		env.Caches.IfPermitted(shareOthers)
	} else {
		shareOthers()
	}
	c.sourceJob = controller.NewJob(env, "dns_sources", c.syncSources)
	c.reverseJob = controller.NewJob(env, "dns_reverse", c.syncPTRs)
	c.reportJob, c.problems = controller.NewJob(env, "dns_report", c.reportProblems), map[string][]plan.Problem{}
	c.zoneQueue = controller.NewQueue(env, "dns_zones", len(config.Zones), func(ctx context.Context, id string) error { return c.zones[id].sync(ctx) })
	c.stateQueue = controller.NewQueue(env, "dns_estafette", 1, c.writeEstafetteState)
	return c
}

func (c *dnsController) Synced() bool {
	return c.services.Synced() && c.ingresses.Settled() && c.gateways.Settled() && c.nodes.Settled() && c.pools.Settled() && c.addresses.Settled()
}

func (c *dnsController) Run(ctx context.Context) {
	// Without every zone's name, a record could land in the wrong one.
	if !controller.Prepare(ctx, c.findClusterName) || !controller.Prepare(ctx, c.findZones) {
		return
	}
	c.loadTitles(ctx)
	c.watchSources()
	c.sourceJob.Now()
	controller.Run(ctx, c.sourceJob, c.zoneQueue, c.stateQueue, c.reportJob, c.reverseJob)
}

func (c *dnsController) findClusterName(ctx context.Context) error {
	var uid string
	if service := c.services.Get(metav1.NamespaceDefault + "/kubernetes"); service != nil {
		uid = string(service.UID)
	}
	if c.Estafette {
		c.fallbackName = uid
	}
	if c.ClusterName != "" {
		c.incarnation = uid
		return nil
	}
	namespace, err := c.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if apierrors.IsForbidden(err) && c.fallbackName != "" {
		c.ClusterName = c.fallbackName
		klog.FromContext(ctx).Info("RBAC does not allow reading kube-system, so the UID of the Service default/kubernetes marks this cluster's records", "clusterName", c.ClusterName)
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading the UID of kube-system, since --cluster-name is not set: %w", err)
	}
	c.ClusterName = string(namespace.UID)
	return nil
}

func (c *dnsController) findZones(ctx context.Context) error {
	for ; len(c.Zones) > 0; c.Zones = c.Zones[1:] {
		found, err := c.Provider.Zone(ctx, c.Zones[0])
		if err != nil {
			return fmt.Errorf("--dns-zone %s: %w", c.Zones[0], err)
		}
		if !slices.Contains(c.zoneList, found) {
			c.zoneList, c.zones[found.ID] = append(c.zoneList, found), newZone(c, found)
		}
	}
	return nil
}

func (c *dnsController) knownKinds() []string {
	synced := map[string]bool{
		kindService: true, kindIngress: c.ingresses.Synced(), kindGateway: c.gateways.Synced(),
		kindPool: c.pools.Synced() && c.addresses.Synced() && c.nodes.Synced(),
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(synced)), func(kind string) bool { return !synced[kind] })
}

// syncSources computes the desired records, and enqueues the zones for which they have changed.
func (c *dnsController) syncSources(context.Context) error {
	next := &desiredState{knownKinds: c.knownKinds(), named: map[plan.Owner]bool{}, ptrs: map[netip.Addr]string{}}
	if len(next.knownKinds) < len(apiVersions) {
		// Poll: the CRDs may be installed later, and a cache that syncs with no objects sends no event.
		c.sourceJob.After(min(c.ResyncPeriod, time.Minute))
	}
	sources, problems := c.readSources(next)
	next.Desired = plan.BuildDesired(sources, c.zoneList, c.Provider.Traits())
	next.Problems = append(next.Problems, problems...)
	for owner, complete := range next.named {
		// One typo in a pattern or a tag's key changes all the names at once, and must not remove the old ones.
		if !complete || slices.ContainsFunc(next.Problems, func(p plan.Problem) bool { return p.Owner == owner }) {
			next.Frozen[owner] = true
		}
	}
	c.warned.update(c.Events, next, next.Problems)
	c.noteProblems("", next.Problems)

	last := c.desired.Swap(next)
	if last == nil || !maps.Equal(last.ptrs, next.ptrs) || !maps.Equal(last.Frozen, next.Frozen) || !last.holdings.Attached.Equal(next.holdings.Attached) {
		c.reverseJob.Now()
	}
	for id, z := range c.zones {
		if last == nil || c.Estafette || !last.sameForZone(next, id) {
			z.enqueue()
		}
	}
	return nil
}
