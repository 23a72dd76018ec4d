package virtual

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
)

// Holding maps a node's name to its address.
type Holding = map[string]netip.Addr

// Reserve reserves addresses tagged pool=sip, and returns them in rising order.
func (c *Cluster) Reserve(count int) (ips []netip.Addr) {
	for range count {
		ips = append(ips, c.Cloud.Reserve(simulator.Address{Tags: map[string]string{"pool": "sip"}}).IP)
	}
	return ips
}

// JoinPool adds nodes labelled role=sip.
func (c *Cluster) JoinPool(names ...string) {
	c.T.Helper()
	for _, name := range names {
		c.Join(name, map[string]string{"role": "sip"}, simulator.Instance{})
	}
}

// CreatePool creates the pool "sip", for nodes with role=sip and addresses with pool=sip, with the rest of spec.
func (c *Cluster) CreatePool(spec v1alpha1.AddressPoolSpec) {
	c.T.Helper()
	spec.NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"role": "sip"}
	spec.AddressSelector.MatchTags = map[string]v1alpha1.TagValue{"pool": "sip"}
	_, err := c.Mooring.MooringV1alpha1().AddressPools().Create(c.T.Context(), &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: "sip"}, Spec: spec}, metav1.CreateOptions{})
	c.Must(err)
}

// EditPool changes the pool "sip".
func (c *Cluster) EditPool(edit func(*v1alpha1.AddressPool)) {
	c.T.Helper()
	c.Must(Edit(c.T.Context(), c.Mooring.MooringV1alpha1().AddressPools(), "sip", edit))
}

// Pools returns every AddressPool. Do not change them.
func (c *Cluster) Pools() []*v1alpha1.AddressPool {
	return memapi.Objects[*v1alpha1.AddressPool](c.API, "addresspools")
}

// Records returns every PublicAddress. Do not change them.
func (c *Cluster) Records() []*v1alpha1.PublicAddress {
	return memapi.Objects[*v1alpha1.PublicAddress](c.API, "publicaddresses")
}

// Restore creates a record with the status of one from a backup, as a tool that restores statuses does.
func (c *Cluster) Restore(backup *v1alpha1.PublicAddress) {
	c.T.Helper()
	client := c.Mooring.MooringV1alpha1().PublicAddresses()
	record, err := client.Create(c.T.Context(), &v1alpha1.PublicAddress{ObjectMeta: metav1.ObjectMeta{Name: backup.Name}, Spec: backup.Spec}, metav1.CreateOptions{})
	c.Must(err)
	record.Status = backup.Status
	_, err = client.UpdateStatus(c.T.Context(), record, metav1.UpdateOptions{})
	c.Must(err)
}

// AwaitCondition waits until the first pool's condition has the reason, and the text in its message.
func (c *Cluster) AwaitCondition(limit time.Duration, kind, reason, text string) {
	c.T.Helper()
	c.Eventually(limit, func() error {
		conditions := c.Pools()[0].Status.Conditions
		if found := meta.FindStatusCondition(conditions, kind); found == nil || found.Reason != reason || !strings.Contains(found.Message, text) {
			return fmt.Errorf("%s is not %s with %q: %+v", kind, reason, text, conditions)
		}
		return nil
	})
}

// AskMove annotates an address with move-to.
func (c *Cluster) AskMove(ip netip.Addr, node string) error {
	return Edit(c.T.Context(), c.Mooring.MooringV1alpha1().PublicAddresses(), ip.String(), func(record *v1alpha1.PublicAddress) {
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.MoveToAnnotation, node)
		delete(record.Annotations, v1alpha1.ReplaceAnnotation)
	})
}

// AskReplace annotates an address with move-to and replace.
func (c *Cluster) AskReplace(ip netip.Addr, node string) error {
	return Edit(c.T.Context(), c.Mooring.MooringV1alpha1().PublicAddresses(), ip.String(), func(record *v1alpha1.PublicAddress) {
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.MoveToAnnotation, node)
		record.Annotations[v1alpha1.ReplaceAnnotation] = "true"
	})
}

// Approve has the pool "sip" approve only these addresses.
func (c *Cluster) Approve(ips ...netip.Addr) {
	c.T.Helper()
	approved := &v1alpha1.AddressSelector{}
	for _, ip := range ips {
		approved.Addresses = append(approved.Addresses, v1alpha1.IPv4(ip.String()))
	}
	c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.Approved = approved })
}

// Holders returns the address of each node that has one. It fails unless the
// simulator's own state, the records and the labels all agree, and no record has work left.
func (c *Cluster) Holders() (Holding, error) {
	users := map[string]string{}
	for _, address := range c.Cloud.Addresses() {
		users[address.IP.String()] = address.Instance + address.Service
	}
	holders := Holding{}
	for _, record := range c.Records() {
		status, user := record.Status, users[record.Name]
		switch ip := c.InstanceOf(status.NodeName).PublicIP; {
		case len(status.OwedEphemeral) > 0:
			return nil, fmt.Errorf("%s still owes node %s an ephemeral IP", record.Name, status.OwedEphemeral[0].NodeName)
		case status.Phase == v1alpha1.PhaseAttached && ip.String() == record.Name && c.Node(status.NodeName) != nil:
			holders[status.NodeName] = ip
		case status.Phase == v1alpha1.PhaseFree && user == "":
		case status.Phase == v1alpha1.PhaseForeign && user != "":
		default:
			return nil, fmt.Errorf("%s is %s (node %q, %s) in its record, and used by %q in the cloud", record.Name, status.Phase, status.NodeName, status.Reason, user)
		}
	}
	for _, node := range c.Nodes() {
		label := node.Labels[v1alpha1.AddressLabel]
		if ip, _ := netip.ParseAddr(label); ip != holders[node.Name] {
			return nil, fmt.Errorf("node %s is labelled %q, and holds %s", node.Name, label, holders[node.Name])
		}
	}
	return holders, nil
}

// AwaitHolders waits until the cloud, the records and the labels all say this.
func (c *Cluster) AwaitHolders(limit time.Duration, want Holding) {
	c.T.Helper()
	c.Eventually(limit, func() error {
		got, err := c.Holders()
		if err == nil && !maps.Equal(got, want) {
			err = fmt.Errorf("the holders are %v, not %v", got, want)
		}
		return err
	})
}
