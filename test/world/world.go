// Package world builds the planner's input, for the tests of pure decisions.
package world

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// World builds a State. A node's name is also its provider ID, instance and interface.
type World struct {
	plan.State
	Specs []*v1alpha1.AddressPool
}

// New returns a world with the pool "main", and nothing else.
func New() *World {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	w := &World{State: plan.State{
		Now: now, Settings: plan.Settings{Resync: time.Minute, SettleTime: time.Minute, LeavingTaints: []string{"leaving"},
			Traits: cloud.Traits{Timing: cloud.Timing{MaxInstanceAge: 2 * time.Second, LongestCallDelay: 15 * time.Minute}},
			ParseProviderID: func(id string) (cloud.InstanceID, error) {
				if id == "" {
					return "", errors.New("empty")
				}
				return cloud.InstanceID(id), nil
			}},
		Records:       map[netip.Addr]*v1alpha1.PublicAddress{},
		Listing:       plan.Listing{At: now, Addresses: map[netip.Addr]cloud.Address{}, Generations: map[types.UID]int64{}},
		Instances:     map[cloud.InstanceID]plan.Observation{},
		Failures:      map[cloud.InstanceID]plan.Failures{},
		NotReadySince: map[string]time.Time{},
	}}
	w.Pool("main")
	return w
}

// IP returns the address with that number.
func IP(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, byte(n >> 8), byte(n)}) }

// Pool adds a pool for every node and the addresses tagged with its name.
func (w *World) Pool(name string) *v1alpha1.AddressPool {
	pool := &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	pool.Spec.AddressSelector.MatchTags = map[string]v1alpha1.TagValue{"pool": v1alpha1.TagValue(name)}
	w.Specs, w.Listing.Generations[pool.UID] = append(w.Specs, pool), 0
	return pool
}

// Spec is that of the pool "main".
func (w *World) Spec() *v1alpha1.AddressPoolSpec { return &w.Specs[0].Spec }

// Address adds a free address of the pool "main", with tags given as key, value, key, value.
func (w *World) Address(n int, tags ...string) {
	address := cloud.Address{IP: IP(n), Tags: map[string]string{"pool": "main"}}
	for pair := range slices.Chunk(tags, 2) {
		address.Tags[pair[0]] = pair[1]
	}
	w.Listing.Addresses[address.IP] = address
}

// Node adds a Ready node that is younger than those before it.
func (w *World) Node(name string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}, CreationTimestamp: metav1.Unix(int64(len(w.Nodes)), 0)},
		Spec:       corev1.NodeSpec{ProviderID: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	w.Nodes = append(w.Nodes, node)
	w.Instances[cloud.InstanceID(name)] = plan.Observation{
		Instance: cloud.Instance{ID: cloud.InstanceID(name), State: cloud.InstanceRunning, Interface: name}, At: w.Now, First: w.Now,
	}
	return node
}

// Down has the node be not Ready for that long.
func (w *World) Down(node *corev1.Node, since time.Duration) {
	node.Status.Conditions, w.NotReadySince[node.Name] = nil, w.Now.Add(-since)
}

// Instance changes the description of a node's instance.
func (w *World) Instance(name string, edit func(*plan.Observation)) {
	observed := w.Instances[cloud.InstanceID(name)]
	edit(&observed)
	w.Instances[cloud.InstanceID(name)] = observed
}

// Bind attaches an address in the cloud; an empty name detaches it.
func (w *World) Bind(addr netip.Addr, name string) {
	address := w.Listing.Addresses[addr]
	w.Instance(address.Binding.Interface, func(s *plan.Observation) { s.PublicIP = netip.Addr{} })
	address.Binding = cloud.Binding{User: name, Interface: name}
	w.Listing.Addresses[addr] = address
	w.Instance(name, func(s *plan.Observation) { s.PublicIP = addr })
}

// Holder adds a node that has held a new address for an hour.
func (w *World) Holder(name string, n int) *corev1.Node {
	node := w.Node(name)
	w.Address(n)
	w.Bind(IP(n), name)
	rec := &v1alpha1.PublicAddress{ObjectMeta: metav1.ObjectMeta{Name: IP(n).String(), UID: "stored"}}
	rec.Spec = v1alpha1.PublicAddressSpec{Address: v1alpha1.IPv4(rec.Name), Pool: "main"}
	rec.Status = v1alpha1.PublicAddressStatus{
		Target: &v1alpha1.Placement{NodeName: name, ProviderID: name, Interface: name}, Tags: maps.Clone(w.Listing.Addresses[IP(n)].Tags),
	}
	record.StatusOf(rec).Attached("", w.Now.Add(-time.Hour))
	record.StatusOf(rec).SetServing(metav1.ConditionTrue, w.Now.Add(-time.Hour))
	w.Records[IP(n)] = rec
	return node
}

// Plan makes a plan.
func (w *World) Plan() *plan.Plan {
	w.Pools = pool.CompileAll(w.Specs, w.LeavingTaints)
	return plan.Make(&w.State)
}

// Summary words each order that is more than bookkeeping, as "verb N from>to reason".
func Summary(current *plan.Plan) (lines []string) {
	for _, o := range current.Orders {
		if o.Verb != plan.Refresh {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %d %s>%s %s%s", o.Verb, o.Address.As4()[3], record.NodeName(o.From), record.NodeName(o.To), o.Reason, o.Refusal)))
		}
	}
	return lines
}

// Pod returns a Pending pod on a node. With an apiVersion, a StatefulSet of that API owns it, and otherwise a ReplicaSet.
func (w *World) Pod(apiVersion, name, node string) *corev1.Pod {
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, Controller: new(true)}
	if apiVersion != "" {
		owner.APIVersion, owner.Kind, owner.Name = apiVersion, "StatefulSet", name[:strings.LastIndex(name, "-")]
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       corev1.PodSpec{NodeName: node},
	}
}

// Follow has the pool's addresses follow these pods.
func (w *World) Follow(spec *v1alpha1.AddressPool, pods ...*corev1.Pod) {
	spec.Spec.Pods = &v1alpha1.PoolPods{Binding: v1alpha1.AddressFollowsPod}
	if w.Workloads == nil {
		w.Workloads = map[string]pool.Workload{}
	}
	w.Workloads[spec.Name] = pool.Workload{Listed: true, Pods: pods}
}

// Claim records that the address is that of a StatefulSet's pod.
func (w *World) Claim(n int, pod *corev1.Pod) {
	w.Records[IP(n)].Status.Claimant = pool.ClaimantOf(pod)
}

// BindPod records that the pod has the address now.
func (w *World) BindPod(n int, pod *corev1.Pod) {
	w.Claim(n, pod)
	w.Records[IP(n)].Status.Pod = new(pool.ReferenceTo(pod))
}
