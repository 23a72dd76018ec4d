package address_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

var early = v1alpha1.Failover{After: &metav1.Duration{Duration: time.Hour}, HeartbeatTimeout: &metav1.Duration{Duration: 12 * time.Second}, MaxConcurrent: 10}

func TestHeartbeatTimeout(t *testing.T) {
	type faults = map[string]virtual.Fault
	const never, stalled, cutOff, hung = 0, virtual.StalledLease, virtual.CutOffFromLeader, virtual.Hung
	for name, test := range map[string]struct {
		// The faults last for lasts, or else for good. within is when a's address has moved.
		before, faults faults
		lasts, within  time.Duration
	}{
		"a holder hangs":                           {faults: faults{"a": hung}, within: 13 * time.Second},
		"its Lease stands still":                   {faults: faults{"a": stalled}, within: never},
		"only the leader is cut off from it":       {faults: faults{"a": cutOff}, within: never},
		"most holders hang":                        {faults: faults{"a": hung, "b": hung}, within: never},
		"the spare hangs too":                      {faults: faults{"a": hung, "z": hung}, within: never},
		"no Lease is renewed":                      {faults: faults{"a": hung, "b": stalled, "c": stalled, "z": stalled}, within: never},
		"probes are blocked, and its Lease stalls": {before: faults{"a": cutOff}, faults: faults{"a": hung}, lasts: 55 * time.Second, within: never},
		"probes are blocked, and it hangs":         {before: faults{"a": cutOff, "z": cutOff}, faults: faults{"a": hung}, within: 71 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				ips := c.Reserve(3)
				c.CreatePool(v1alpha1.AddressPoolSpec{Failover: early})
				c.JoinPool("a", "b", "c", "z")
				c.RenewLeases()
				c.Start()
				time.Sleep(30 * time.Second)
				for name, fault := range test.before {
					c.Break(name, fault)
				}
				time.Sleep(22 * time.Second)
				before := fmt.Sprint(c.Cloud.History())
				for name, fault := range test.faults {
					if repair := c.Break(name, fault); test.lasts > 0 {
						time.AfterFunc(test.lasts, repair)
					}
				}
				if test.within != never {
					c.AwaitHolders(test.within, holding{"z": ips[0], "b": ips[1], "c": ips[2]})
				} else if time.Sleep(5 * time.Minute); fmt.Sprint(c.Cloud.History()) != before {
					t.Errorf("an address has moved: %+v", c.Cloud.History())
				}
			})
		})
	}
}

func TestALostZoneDoesNotPauseFailover(t *testing.T) {
	for _, failover := range []v1alpha1.Failover{early, {After: &metav1.Duration{Duration: time.Second}}} {
		virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
			ips, zone := c.Reserve(2), strings.TrimSuffix(simulator.AWS.Zone(), "a")
			c.CreatePool(v1alpha1.AddressPoolSpec{Failover: failover})
			c.JoinPool("a", "b")
			c.RenewLeases()
			c.Start()
			c.AwaitHolders(time.Minute, holding{"a": ips[0], "b": ips[1]})
			c.Join("y", map[string]string{"role": "sip"}, simulator.Instance{Zone: zone + "b"})
			c.Join("z", map[string]string{"role": "sip"}, simulator.Instance{Zone: zone + "c"})
			time.Sleep(time.Minute)
			for _, name := range []string{"a", "b"} {
				c.Break(name, virtual.Hung)
				c.SetReady(name, failover.HeartbeatTimeout != nil)
			}
			c.Until(13*time.Second, "both have moved", func() bool { return c.InstanceOf("y").Static && c.InstanceOf("z").Static })
		})
	}
}

func TestThePodOfAHungNodeFailsOver(t *testing.T) {
	for name, test := range map[string]struct {
		kind                string
		force               *bool
		volume, held, moves bool
	}{
		"a Deployment's":                    {kind: "ReplicaSet", moves: true},
		"a StatefulSet's":                   {kind: statefulSet, moves: true},
		"a StatefulSet's, without force":    {kind: statefulSet, force: new(false)},
		"a StatefulSet's that has a volume": {kind: statefulSet, volume: true},
		"the same, by force":                {kind: statefulSet, volume: true, force: new(true), moves: true},
		"one whose node's release is held":  {kind: statefulSet, held: true, moves: true},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				spec := addressesFollow()
				spec.Failover.Force = test.force
				f := newFleet(c, spec, test.kind, 2)
				f.JoinPool("c")
				c.RenewLeases()
				if test.volume {
					f.addVolume("sip-0")
				}
				if test.held {
					c.EditNode("a", func(node *corev1.Node) { node.Labels["role"] = "web" })
				}
				time.Sleep(time.Minute)
				ip, repair := f.InstanceOf("a").PublicIP, c.Break("a", virtual.Hung)
				time.Sleep(15 * time.Second)
				if moved := f.InstanceOf("c").PublicIP == ip; moved != test.moves || (len(c.Node("a").Spec.Taints) != 1 && !test.held) {
					t.Errorf("moved: %t; the node has %v", moved, c.Node("a").Spec.Taints)
				}
				if !test.moves {
					if pod := f.Pods()[0]; pod.DeletionTimestamp != nil {
						t.Errorf("pod %s was deleted, and can have no successor", pod.Name)
					}
					f.Cloud.SetState(f.InstanceOf("a").ID, simulator.Stopped)
					f.awaitServing(15*time.Second, serving{"c": "sip-0", "b": "sip-1"})
					return
				}
				repair()
				c.Until(5*time.Second, "the taint is gone", func() bool { return len(c.Node("a").Spec.Taints) == 0 })
			})
		})
	}
}

func TestAHeldHolderThatStopsFailsOver(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		spec := addressesFollow()
		spec.ReleaseHold = &metav1.Duration{Duration: time.Hour}
		f := newFleet(c, spec, statefulSet, 2)
		f.JoinPool("c")
		c.EditNode("a", func(node *corev1.Node) { node.Labels["role"] = "web" })
		time.Sleep(time.Minute)
		f.Cloud.SetState(f.InstanceOf("a").ID, simulator.Stopped)
		f.SetReady("a", false)
		f.awaitServing(15*time.Second, serving{"c": "sip-0", "b": "sip-1"})
	})
}

func (f *fleet) addVolume(name string) {
	f.Must(virtual.Edit(f.T.Context(), f.Kube.CoreV1().Pods(virtual.PodNamespace), name, func(pod *corev1.Pod) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "spool"}
		pod.Spec.Volumes = []corev1.Volume{{Name: "spool", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	}))
}
