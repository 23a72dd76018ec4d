package address

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
)

const (
	// standbyPeriod is how often a standby works out which nodes to watch.
	standbyPeriod = 5 * time.Second
	// standbyRedescribe is how often it describes an instance that does not answer.
	standbyRedescribe = 5 * time.Minute
)

// privateIP is what a standby keeps of an instance's description.
type privateIP struct {
	ip          netip.Addr
	describedAt time.Time
}

// StandBy watches the Leases and probes the nodes as the leader does. If a holder dies together
// with the leader, this replica has then seen the holder fall silent, and can act as soon as it leads.
func (c *addressController) StandBy(ctx, untilElected context.Context) {
	// Each instance is described once, for its private IP. A leader describes it anew.
	instances := map[cloud.InstanceID]privateIP{}
	pools := pool.CompileAll(nil, c.LeavingTaints)
	wait.UntilWithContext(untilElected, func(untilElected context.Context) {
		pools = pools.Recompile(c.poolCache.List(), c.LeavingTaints)
		watched := c.watchedByStandby(pools)
		if err := c.findPrivateIPs(untilElected, watched, instances); err != nil && untilElected.Err() == nil {
			klog.FromContext(ctx).V(2).Info("Some nodes are not probed, because their instances could not be described", "err", err)
		}
		c.heartbeats.watch(ctx, watched)
		c.probes.watch(ctx, watched)
	}, standbyPeriod)
}

// watchedByStandby makes a plan without a listing. Such a plan orders nothing, and still knows the holders and who is next in line.
func (c *addressController) watchedByStandby(pools *pool.Pools) map[string]plan.Watched {
	if !slices.ContainsFunc(pools.All, func(pool *pool.Pool) bool { return pool.HeartbeatTimeout() > 0 }) {
		return nil
	}
	state := &plan.State{Settings: c.settings, Now: time.Now(), Pools: pools, Nodes: c.nodes.List(), Records: c.records.all(), Probes: c.probes.all()}
	state.Heartbeats, state.HeartbeatErr = c.heartbeats.all()
	return plan.Make(state).Watch
}

// findPrivateIPs fills in the watched nodes' IPs. known has the instances that are described, and keeps only those that are still watched.
func (c *addressController) findPrivateIPs(ctx context.Context, watched map[string]plan.Watched, known map[cloud.InstanceID]privateIP) error {
	wanted := sets.New[cloud.InstanceID]()
	probes := c.probes.all()
	var undescribed []cloud.InstanceID
	for name, node := range watched {
		wanted.Insert(node.Instance)
		observed := known[node.Instance]
		// A VM that is made anew under the same name may have another IP.
		mayHaveChanged := probes[name].Missed >= plan.MissedProbes || !observed.ip.IsValid()
		if node.Instance != "" && mayHaveChanged && time.Since(observed.describedAt) > standbyRedescribe {
			undescribed = append(undescribed, node.Instance)
		}
	}
	maps.DeleteFunc(known, func(id cloud.InstanceID, _ privateIP) bool { return !wanted.Has(id) })

	var err error
	if len(undescribed) > 0 {
		var found map[cloud.InstanceID]cloud.Instance
		found, err = c.Cloud.Instances(ctx, undescribed[:min(len(undescribed), c.settings.Traits.Timing.DescribeBatch)])
		for id, instance := range found {
			// A new instance may be missing from the answer, and is asked about again next time.
			if instance.PrivateIP.IsValid() || known[id].ip.IsValid() {
				known[id] = privateIP{ip: instance.PrivateIP, describedAt: time.Now()}
			}
		}
	}
	for name, node := range watched {
		node.PrivateIP = known[node.Instance].ip
		watched[name] = node
	}
	return err
}
