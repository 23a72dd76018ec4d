package cycle

import (
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// addressIndex finds an instance's PublicAddress without scanning all of them.
//
// It stores only names, and reads each record from the cache again. So a record that it returns
// is current, and includes this sync's own writes. But it misses an address that reached the instance
// after the index was built. Build a new one before deciding that an instance may be terminated.
type addressIndex struct {
	cache *kube.Cache[*v1alpha1.PublicAddress]
	pools *kube.Cache[*v1alpha1.AddressPool]
	cloud cloud.Groups
	// names lists, for each instance, the records that have it as their target or their former holder.
	names map[cloud.InstanceID][]string
}

func (c *cycleController) indexAddresses() addressIndex {
	index := addressIndex{cache: c.addresses, pools: c.pools, cloud: c.Cloud, names: map[cloud.InstanceID][]string{}}
	for _, record := range c.addresses.List() {
		for _, at := range []*v1alpha1.Placement{record.Status.Target, record.Status.Former} {
			if id, ok := instanceAt(c.Cloud, at); ok {
				index.names[id] = append(index.names[id], record.Name)
			}
		}
	}
	return index
}

// on returns the address that is on the instance or on its way there, or nil.
func (x addressIndex) on(instance cloud.InstanceID) *v1alpha1.PublicAddress {
	return x.find(instance, func(record *v1alpha1.PublicAddress) bool { return isAt(x.cloud, record.Status.Target, instance) })
}

// toMove returns the address that the old instance has, is getting or is losing.
// It returns nil if there is none, or if the replacement already has an address.
func (x addressIndex) toMove(old, replacement cloud.InstanceID) *v1alpha1.PublicAddress {
	if own := x.on(replacement); own != nil && own.Status.Phase == v1alpha1.PhaseAttached {
		return nil
	}
	return x.find(old, func(record *v1alpha1.PublicAddress) bool {
		if x.followsPod(record) {
			return false
		}
		return isAt(x.cloud, record.Status.Target, old) || (addressrecord.StatusOf(record).Moving() && isAt(x.cloud, record.Status.Former, old))
	})
}

// followsPod reports whether the address goes wherever a pod is scheduled, so that a drain is what moves it.
func (x addressIndex) followsPod(record *v1alpha1.PublicAddress) bool {
	pool := x.pools.Get(record.Spec.Pool)
	return record.Status.Pod != nil || (pool != nil && pool.Spec.Binding() == v1alpha1.AddressFollowsPod)
}

func (x addressIndex) find(instance cloud.InstanceID, matches func(*v1alpha1.PublicAddress) bool) *v1alpha1.PublicAddress {
	for _, name := range x.names[instance] {
		if record := x.cache.Get(name); record != nil && matches(record) {
			return record
		}
	}
	return nil
}

func instanceAt(provider cloud.Groups, at *v1alpha1.Placement) (cloud.InstanceID, bool) {
	if at == nil {
		return "", false
	}
	id, err := provider.ParseProviderID(at.ProviderID)
	return id, err == nil
}

func isAt(provider cloud.Groups, at *v1alpha1.Placement, instance cloud.InstanceID) bool {
	id, ok := instanceAt(provider, at)
	return ok && id == instance
}
