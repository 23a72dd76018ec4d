package addressplan

import (
	"fmt"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/kube"
)

// routeResyncs is after how many resync periods a holder's route to the internet is checked again.
const routeResyncs = 10

func noRoute(instance cloud.Instance) Verdict {
	if instance.NoRoute == "" {
		return Verdict{}
	}
	return Verdict{CauseNoRoute, fmt.Sprintf("an address on instance %s carries no traffic, because %s", instance.ID, instance.NoRoute)}
}

// lacksRoute reports whether the address is on an instance where it is known to carry no traffic.
func (p *planner) lacksRoute(a *poolAddress) bool {
	return a.holder != nil && p.Instances[a.holder.id].NoRoute != ""
}

// lookForRoutes has the holders described, since routes can change. New holders wait for the next listing, and then share a call.
func (p *planner) lookForRoutes() {
	if !p.Traits.HasRoutes {
		return
	}
	for _, a := range p.addresses {
		switch {
		case p.lacksRoute(a):
			p.observation(a.holder.id, p.Listing.At)
		case a.holder != nil && a.status.Since.Add(time.Second).Before(p.Listing.At):
			p.observation(a.holder.id, p.Listing.At.Truncate(routeResyncs*p.Resync))
		}
	}
}

func (p *planner) missingRoutes(own []*poolAddress) string {
	var messages []string
	for _, a := range own {
		if p.lacksRoute(a) {
			messages = append(messages, fmt.Sprintf("address %s on node %s carries no traffic, because %s", a.ip, a.holder.Name, p.Instances[a.holder.id].NoRoute))
		}
	}
	return firstOf(messages)
}

// findOffline finds the former holders that the cloud has given no public IP back, and that still run pods.
// Unlike a node that is cut off, they say nothing about the account, so they hold up no other change.
func (p *planner) findOffline() {
	if !p.Traits.HasRoutes {
		return
	}
	type departure struct {
		v1alpha1.Holding
		pool *Pool
	}
	last := map[string]departure{}
	for _, a := range p.addresses {
		for _, h := range a.status.History {
			if h.Until.After(last[h.NodeName].Until.Time) && p.allNodes()[h.NodeName] != nil {
				last[h.NodeName] = departure{h, a.pool}
			}
		}
	}
	for name, left := range last {
		if !p.isOffline(left.Holding) {
			continue
		}
		p.plan.WatchPods = append(p.plan.WatchPods, name)
		if drain, listed := p.Drains[name]; listed && !drain.Finished {
			p.offline[left.pool] = append(p.offline[left.pool], name)
		}
	}
}

func (p *planner) isOffline(h v1alpha1.Holding) bool {
	at := &v1alpha1.Placement{NodeName: h.NodeName, ProviderID: h.ProviderID}
	// Until then, a description may show the address that has gone, or lack the IP that has come.
	settled := h.Until.Add(time.Second + p.SettleTime)
	if object := p.objectAt(at); object == nil || !kube.NodeReady(object) || object.Labels[v1alpha1.AddressLabel] != "" || !p.due(settled) {
		return false
	}
	observed, ok := p.observation(p.InstanceOf(at), settled)
	if !ok || observed.PublicIP.IsValid() {
		return false
	}
	p.observation(observed.ID, p.Listing.At)
	return observed.NeedsPublicIP && observed.State == cloud.InstanceRunning
}

func (p *planner) offlineNodes(pool *Pool) string {
	if len(p.offline[pool]) == 0 {
		return ""
	}
	return fmt.Sprintf("pods on %s cannot reach the internet, because the cloud gave no public IP back when the address left", someOf("node", p.offline[pool]))
}
