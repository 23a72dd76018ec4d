package app

import (
	"context"
	"encoding/json"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"mooring.dev/mooring/pkg/cloud"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/kube"
)

// maxSamples keeps a check of access within its time, and its answer small.
const maxSamples = 20

// accessCheck tests the permissions of one controller.
type accessCheck func(context.Context) []cloud.AccessCheck

func (m *manager) checkAccess(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, cloud.AccessTimeout)
	defer cancel()
	checks := []cloud.AccessCheck{}
	for _, check := range m.accessChecks {
		checks = append(checks, check(ctx)...)
	}
	text, err := json.Marshal(checks)
	utilruntime.Must(err)
	return string(text)
}

// checkWith adds the check of one controller's provider. samples may be nil.
func (m *manager) checkWith(checker cloud.AccessChecker, samples func(context.Context) ([]cloud.Change, error)) {
	m.accessChecks = append(m.accessChecks, func(ctx context.Context) []cloud.AccessCheck {
		if samples == nil {
			return checker.CheckAccess(ctx, nil)
		}
		changes, err := samples(ctx)
		if err != nil {
			return []cloud.AccessCheck{cloud.NewAccessCheck("reading addresses and instances", "", err)}
		}
		return checker.CheckAccess(ctx, changes)
	})
}

// addressSamples returns, for each pool, a free address and one that is on an instance, each with one of the pool's instances.
func (m *manager) addressSamples(provider cloud.Addresses) func(context.Context) ([]cloud.Change, error) {
	pools, nodes := m.env.AddressPools(), m.env.Nodes()
	return func(ctx context.Context) (samples []cloud.Change, err error) {
		addresses, err := provider.List(ctx)
		if err != nil {
			return nil, err
		}
		all := nodes.List()
		var ids []cloud.InstanceID
		for _, pool := range addresspool.CompileAll(pools.List(), m.leavingTaints()).All {
			selected := instancesOf(all, pool.Selects, provider.ParseProviderID)
			free := func(a cloud.Address) bool { return pool.Matches(&a) && !a.Binding.InUse() }
			held := func(a cloud.Address) bool { return pool.Matches(&a) && slices.Contains(selected, a.Binding.Instance) }
			for _, wanted := range []func(cloud.Address) bool{free, held} {
				if i := slices.IndexFunc(addresses, wanted); i >= 0 && len(selected) > 0 && len(samples) < maxSamples {
					samples, ids = append(samples, cloud.Change{Address: addresses[i]}), append(ids, selected[0])
				}
			}
			// An ID's path says where the instance is, such as in which project.
			for _, id := range selected {
				if len(ids) > 0 && len(ids) < maxSamples && !slices.ContainsFunc(ids, func(other cloud.InstanceID) bool { return path.Dir(string(other)) == path.Dir(string(id)) }) {
					samples, ids = append(samples, samples[len(samples)-1]), append(ids, id)
				}
			}
		}
		instances, err := provider.Instances(ctx, ids)
		for i, id := range ids {
			samples[i].Instance = instances[id]
		}
		return samples, err
	}
}

// groupSamples returns the instance of one node.
func (m *manager) groupSamples(provider cloud.Groups) func(context.Context) ([]cloud.Change, error) {
	nodes := m.env.Nodes()
	return func(context.Context) ([]cloud.Change, error) {
		if ids := instancesOf(nodes.List(), kube.NodeReady, provider.ParseProviderID); len(ids) > 0 {
			return []cloud.Change{{Instance: cloud.Instance{ID: ids[0]}}}, nil
		}
		return nil, nil
	}
}

func instancesOf(nodes []*corev1.Node, wanted func(*corev1.Node) bool, parse func(string) (cloud.InstanceID, error)) (ids []cloud.InstanceID) {
	for _, node := range nodes {
		if id, err := parse(node.Spec.ProviderID); err == nil && wanted(node) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
