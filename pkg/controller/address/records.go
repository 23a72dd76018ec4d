package address

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	client "mooring.dev/mooring/pkg/client/clientset/versioned/typed/mooring/v1alpha1"
)

// records is the leader's view of the PublicAddresses: the newer of what the
// watch delivered and what it wrote itself. A record that someone deletes while
// it says something stays here without a UID, until it is written again.
type records struct {
	client  client.PublicAddressInterface
	changed func(before, after *v1alpha1.PublicAddress, own bool)

	mu   sync.RWMutex
	byIP map[netip.Addr]*v1alpha1.PublicAddress
	// byNode has the addresses whose target or holder is the node.
	byNode map[string][]netip.Addr
	// deleted keeps late news of a deleted record from bringing it back.
	deleted map[netip.Addr]types.UID
}

func newRecords(client client.PublicAddressInterface, changed func(before, after *v1alpha1.PublicAddress, own bool)) *records {
	return &records{
		client: client, changed: changed,
		byIP: map[netip.Addr]*v1alpha1.PublicAddress{}, byNode: map[string][]netip.Addr{}, deleted: map[netip.Addr]types.UID{},
	}
}

func (r *records) load(ctx context.Context) error {
	list, err := r.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing PublicAddresses: %w", err)
	}
	for i := range list.Items {
		r.put(&list.Items[i], false)
	}
	return nil
}

func (r *records) get(ip netip.Addr) *v1alpha1.PublicAddress {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byIP[ip]
}

func (r *records) snapshot() map[netip.Addr]*v1alpha1.PublicAddress {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.byIP)
}

// about returns the records whose target or holder has the node's name.
func (r *records) about(nodeName string) []*v1alpha1.PublicAddress {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var found []*v1alpha1.PublicAddress
	for _, ip := range r.byNode[nodeName] {
		found = append(found, r.byIP[ip])
	}
	return found
}

// observe takes the watch's events.
func (r *records) observe(before, after *v1alpha1.PublicAddress) {
	if after != nil {
		r.put(after, false)
	} else {
		r.drop(before, false)
	}
}

func (r *records) put(record *v1alpha1.PublicAddress, own bool) {
	ip := addressplan.IP(record)
	r.mu.Lock()
	before := r.byIP[ip]
	stale := r.deleted[ip] == record.UID || (before != nil && !kube.Newer(record, before))
	if !stale {
		record = record.DeepCopy()
		record.ManagedFields = nil
		if before != nil && before.UID == "" && record.Status.Phase == "" {
			// Rebuilding takes two writes, and this is the first.
			record.Status, record.UID = before.Status, ""
		}
		r.set(ip, record)
	}
	r.mu.Unlock()
	if !stale {
		r.changed(before, record, own)
	}
}

func (r *records) drop(record *v1alpha1.PublicAddress, own bool) {
	ip := addressplan.IP(record)
	r.mu.Lock()
	before := r.byIP[ip]
	if before == nil || before.UID != record.UID {
		r.mu.Unlock()
		return
	}
	var after *v1alpha1.PublicAddress
	if !own && (before.Status.Target != nil || addressplan.StatusOf(before).Busy()) {
		after = before.DeepCopy()
		after.UID = ""
	}
	if record.UID != "" {
		r.deleted[ip] = record.UID
	}
	r.set(ip, after)
	r.mu.Unlock()
	r.changed(before, after, own)
}

func (r *records) set(ip netip.Addr, record *v1alpha1.PublicAddress) {
	for _, name := range nodeNames(r.byIP[ip]) {
		if r.byNode[name] = slices.DeleteFunc(r.byNode[name], func(other netip.Addr) bool { return other == ip }); len(r.byNode[name]) == 0 {
			delete(r.byNode, name)
		}
	}
	for _, name := range nodeNames(record) {
		r.byNode[name] = append(r.byNode[name], ip)
	}
	r.byIP[ip] = record
	if record == nil {
		delete(r.byIP, ip)
	}
}

func nodeNames(record *v1alpha1.PublicAddress) []string {
	if record == nil {
		return nil
	}
	names := slices.Compact([]string{record.Status.NodeName, nodeName(record.Status.Target)})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// save turns before, which is nil for a new record, into after. It fails with a
// conflict if the record has changed since before.
func (r *records) save(ctx context.Context, before, after *v1alpha1.PublicAddress) (*v1alpha1.PublicAddress, error) {
	stored, err := r.saveObject(ctx, before, after)
	if err == nil && !equality.Semantic.DeepEqual(stored.Status, after.Status) {
		next := stored.DeepCopy()
		next.Status = after.Status
		stored, err = r.client.UpdateStatus(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("writing PublicAddress %s: %w", after.Name, err)
	}
	r.put(stored, true)
	return stored, nil
}

// saveObject writes all but the status.
func (r *records) saveObject(ctx context.Context, before, after *v1alpha1.PublicAddress) (*v1alpha1.PublicAddress, error) {
	switch {
	case before == nil || before.UID == "":
		fresh := &v1alpha1.PublicAddress{ObjectMeta: metav1.ObjectMeta{Name: after.Name, Annotations: after.Annotations}, Spec: after.Spec}
		stored, err := r.client.Create(ctx, fresh, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			// An earlier attempt got this far, unless someone has given the record a status.
			if existing, getErr := r.client.Get(ctx, after.Name, metav1.GetOptions{}); getErr == nil && existing.Status.Phase == "" {
				return existing, nil
			}
		}
		return stored, err
	case before.Spec != after.Spec || !maps.Equal(before.Annotations, after.Annotations):
		return r.client.Update(ctx, after, metav1.UpdateOptions{})
	default:
		return before, nil
	}
}

func (r *records) delete(ctx context.Context, record *v1alpha1.PublicAddress) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &record.ResourceVersion}}
	if err := r.client.Delete(ctx, record.Name, options); kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting PublicAddress %s: %w", record.Name, err)
	}
	// The watch may have been first, and left the record here without its UID.
	r.drop(record, true)
	r.drop(&v1alpha1.PublicAddress{Spec: record.Spec}, true)
	return nil
}

func nodeName(at *v1alpha1.Placement) string {
	if at == nil {
		return ""
	}
	return at.NodeName
}
