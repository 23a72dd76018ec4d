package addressplan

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
)

// world builds a State. A node's name is also its provider ID, instance and interface.
type world struct {
	State
	specs []*v1alpha1.AddressPool
}

func newWorld() *world {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	w := &world{State: State{
		Now: now, Settings: Settings{Resync: time.Minute, SettleTime: time.Minute, LeavingTaints: []string{"leaving"},
			Traits: cloud.Traits{Timing: cloud.Timing{MaxInstanceAge: 2 * time.Second, LongestCallDelay: 15 * time.Minute}},
			ParseProviderID: func(id string) (cloud.InstanceID, error) {
				if id == "" {
					return "", errors.New("empty")
				}
				return cloud.InstanceID(id), nil
			}},
		Records:       map[netip.Addr]*v1alpha1.PublicAddress{},
		Listing:       Listing{At: now, Addresses: map[netip.Addr]cloud.Address{}, Generations: map[types.UID]int64{}},
		Instances:     map[cloud.InstanceID]Observation{},
		Failures:      map[cloud.InstanceID]Failures{},
		NotReadySince: map[string]time.Time{},
	}}
	w.pool("main")
	return w
}

func ip(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, byte(n >> 8), byte(n)}) }

// pool adds a pool for every node and the addresses tagged with its name.
func (w *world) pool(name string) *v1alpha1.AddressPool {
	pool := &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	pool.Spec.AddressSelector.MatchTags = map[string]v1alpha1.TagValue{"pool": v1alpha1.TagValue(name)}
	w.specs, w.Listing.Generations[pool.UID] = append(w.specs, pool), 0
	return pool
}

func (w *world) spec() *v1alpha1.AddressPoolSpec { return &w.specs[0].Spec }

// address adds a free address of the pool "main", with tags given as key, value, key, value.
func (w *world) address(n int, tags ...string) {
	address := cloud.Address{IP: ip(n), Tags: map[string]string{"pool": "main"}}
	for pair := range slices.Chunk(tags, 2) {
		address.Tags[pair[0]] = pair[1]
	}
	w.Listing.Addresses[address.IP] = address
}

// node adds a Ready node that is younger than those before it.
func (w *world) node(name string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, CreationTimestamp: metav1.Unix(int64(len(w.Nodes)), 0)},
		Spec:       corev1.NodeSpec{ProviderID: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	w.Nodes = append(w.Nodes, node)
	w.Instances[cloud.InstanceID(name)] = Observation{
		Instance: cloud.Instance{ID: cloud.InstanceID(name), State: cloud.InstanceRunning, Interface: name}, At: w.Now, First: w.Now,
	}
	return node
}

func (w *world) down(node *corev1.Node, since time.Duration) {
	node.Status.Conditions, w.NotReadySince[node.Name] = nil, w.Now.Add(-since)
}

func (w *world) instance(name string, edit func(*Observation)) {
	observed := w.Instances[cloud.InstanceID(name)]
	edit(&observed)
	w.Instances[cloud.InstanceID(name)] = observed
}

// bind attaches an address in the cloud; an empty name detaches it.
func (w *world) bind(addr netip.Addr, name string) {
	address := w.Listing.Addresses[addr]
	w.instance(address.Binding.Interface, func(s *Observation) { s.PublicIP = netip.Addr{} })
	address.Binding = cloud.Binding{User: name, Interface: name}
	w.Listing.Addresses[addr] = address
	w.instance(name, func(s *Observation) { s.PublicIP = addr })
}

// holder adds a node that has held a new address for an hour.
func (w *world) holder(name string, n int) *corev1.Node {
	node := w.node(name)
	w.address(n)
	w.bind(ip(n), name)
	rec := &v1alpha1.PublicAddress{ObjectMeta: metav1.ObjectMeta{Name: ip(n).String(), UID: "stored"}}
	rec.Spec = v1alpha1.PublicAddressSpec{Address: v1alpha1.IPv4(rec.Name), Pool: "main"}
	rec.Status = v1alpha1.PublicAddressStatus{
		Target: &v1alpha1.Placement{NodeName: name, ProviderID: name, Interface: name}, Tags: maps.Clone(w.Listing.Addresses[ip(n)].Tags),
	}
	StatusOf(rec).Attached("", w.Now.Add(-time.Hour))
	w.Records[ip(n)] = rec
	return node
}

func (w *world) plan() *Plan {
	w.Pools = CompilePools(w.specs, w.LeavingTaints)
	return Make(&w.State)
}

// summary words each order that is more than bookkeeping, as "verb N from>to reason".
func summary(plan *Plan) (lines []string) {
	for _, o := range plan.Orders {
		if o.Verb != Refresh {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %d %s>%s %s%s", o.Verb, o.Address.As4()[3], NodeName(o.From), NodeName(o.To), o.Reason, o.Refusal)))
		}
	}
	return lines
}
