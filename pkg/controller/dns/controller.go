// Package dns publishes the hostnames of Services, Ingresses and address pools.
//
// One job turns the caches into claims on names. A worker for each zone keeps a
// copy of its records, has package plan compare the two, and sends the changes.
// The copy may be out of date, because every change states what it replaces.
package dns

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/dns/internal/plan"
)

// gatherDelay lets a burst of events share a batch.
const gatherDelay = 50 * time.Millisecond

// Config is what the controller needs besides its environment.
type Config struct {
	Provider cloud.DNS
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
	pools     *kube.Cache[*v1alpha1.AddressPool]
	addresses *kube.Cache[*v1alpha1.PublicAddress]
	nodes     *kube.Nodes

	gatherJob  *controller.Job
	zoneQueue  *controller.Queue[string]
	stateQueue *controller.Queue[plan.Owner]

	// known and zones do not change once the workers run.
	known []cloud.Zone
	zones map[string]*zone

	wishes atomic.Pointer[wishes]
	// warned is gatherJob's own.
	warned warnings
}

// wishes are the claims, with the objects that they came from.
type wishes struct {
	*plan.Wishes
	objects map[plan.Owner]object
	// poolsKnown is false until both of their caches have synced, which without the CRDs is never.
	poolsKnown bool
}

func (w *wishes) frozen(owner plan.Owner) bool {
	return w.Frozen[owner] || (owner.Kind != kindService && owner.Kind != kindIngress && (owner.Kind != kindPool || !w.poolsKnown))
}

// New returns the dns controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	if config.Estafette {
		registerEstafetteMetric()
	}
	c := &dnsController{Env: env, Config: config, zones: map[string]*zone{}, nodes: env.Nodes(), services: shareServices(env), ingresses: shareIngresses(env)}
	env.Caches.IfServed(func() { c.pools, c.addresses = env.AddressPools(), env.PublicAddresses() })
	c.gatherJob = controller.NewJob("dns_sources", c.gather)
	c.zoneQueue = controller.NewQueue("dns_zones", len(config.Zones), func(ctx context.Context, id string) error { return c.zones[id].sync(ctx) })
	c.stateQueue = controller.NewQueue("dns_estafette", 1, c.writeEstafetteState)
	return c
}

func (c *dnsController) Synced() bool {
	return c.services.Synced() && c.ingresses.Synced() && c.nodes.Synced() && c.pools.Settled() && c.addresses.Settled()
}

func (c *dnsController) Run(ctx context.Context) {
	// Without every zone's name, a record could land in the wrong one.
	if !controller.Prepare(ctx, c.findClusterName) || !controller.Prepare(ctx, c.findZones) {
		return
	}
	c.watchSources()
	c.gatherJob.Now()
	controller.Run(ctx, c.gatherJob, c.zoneQueue, c.stateQueue)
}

func (c *dnsController) findClusterName(ctx context.Context) error {
	if c.ClusterName != "" {
		return nil
	}
	namespace, err := c.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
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
		if !slices.Contains(c.known, found) {
			c.known, c.zones[found.ID] = append(c.known, found), newZone(c, found)
		}
	}
	return nil
}

// gather works out the claims, and wakes the zones whose claims have changed.
func (c *dnsController) gather(context.Context) error {
	next := &wishes{poolsKnown: c.pools.Synced() && c.addresses.Synced()}
	if !next.poolsKnown {
		// The CRDs may yet come, and an empty cache that syncs tells nobody.
		c.gatherJob.After(min(c.ResyncPeriod, time.Minute))
	}
	sources, problems := c.readSources(next)
	next.Wishes = plan.Gather(sources, c.known, c.Provider.Traits())
	next.Problems = append(next.Problems, problems...)
	c.warned.update(c.Events, next, next.Problems)
	problemCount.WithLabelValues("").Set(float64(len(next.Problems)))

	last := c.wishes.Swap(next)
	for id, z := range c.zones {
		if last == nil || last.poolsKnown != next.poolsKnown || !reflect.DeepEqual(last.Frozen, next.Frozen) || !reflect.DeepEqual(last.Claims[id], next.Claims[id]) || c.Estafette {
			z.wake()
		}
	}
	return nil
}
