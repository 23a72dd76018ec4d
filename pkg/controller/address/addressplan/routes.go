package addressplan

import (
	"fmt"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

func noRoute(instance cloud.Instance) Verdict {
	if instance.NoRoute == "" {
		return Verdict{}
	}
	return Verdict{CauseNoRoute, fmt.Sprintf("an address on instance %s carries no traffic, because %s", instance.ID, instance.NoRoute)}
}

// lacksRoute reports whether the address is on an instance where it is known to carry no traffic.
func (v *view) lacksRoute(a *poolAddress) bool {
	return a.holder != nil && v.Instances[a.holder.id].NoRoute != ""
}

// lookForRoutes has the holders described, since routes can change. New holders wait for the next listing, and then share a call.
func (v *view) lookForRoutes() {
	if !v.Traits.HasRoutes {
		return
	}
	for _, a := range v.addresses {
		switch {
		case v.lacksRoute(a):
			v.observation(a.holder.id, v.Listing.At)
		case a.holder != nil && a.status.Since.Add(time.Second).Before(v.Listing.At):
			v.observation(a.holder.id, v.Listing.At.Truncate(routeResyncs*v.Resync))
		}
	}
}

// findOffline finds the former holders that the cloud has given no public IP back, and that still run pods.
// Unlike a node that is cut off, they say nothing about the account, so they hold up no other change.
func (v *view) findOffline() {
	if !v.Traits.HasRoutes {
		return
	}
	type departure struct {
		v1alpha1.Holding
		pool *Pool
	}
	last := map[string]departure{}
	for _, a := range v.addresses {
		for _, h := range a.status.History {
			if h.Until.After(last[h.NodeName].Until.Time) && v.allNodes()[h.NodeName] != nil {
				last[h.NodeName] = departure{h, a.pool}
			}
		}
	}
	for name, left := range last {
		if !v.isOffline(left.Holding) {
			continue
		}
		v.needs.WatchPods = append(v.needs.WatchPods, name)
		if drain, listed := v.Drains[name]; listed && !drain.Finished {
			v.offline[left.pool] = append(v.offline[left.pool], name)
		}
	}
}

func (v *view) isOffline(h v1alpha1.Holding) bool {
	at := &v1alpha1.Placement{NodeName: h.NodeName, ProviderID: h.ProviderID}
	// Until then, a description may show the address that has gone, or lack the IP that has come.
	settled := h.Until.Add(time.Second + v.SettleTime)
	if object := v.objectAt(at); object == nil || !kube.NodeReady(object) || object.Labels[v1alpha1.AddressLabel] != "" || !v.due(settled) {
		return false
	}
	observed, ok := v.observation(v.InstanceOf(at), settled)
	if !ok || observed.PublicIP.IsValid() {
		return false
	}
	v.observation(observed.ID, v.Listing.At)
	return observed.NeedsPublicIP && observed.State == cloud.InstanceRunning
}
