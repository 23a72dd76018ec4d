package address_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

func deletePool(c *cluster) {
	c.Must(c.Mooring.MooringV1alpha1().AddressPools().Delete(c.T.Context(), "sip", metav1.DeleteOptions{}))
	c.Until(2*time.Minute, "the pool has gone", func() bool { return len(c.Pools()) == 0 })
}

func TestPoolThatIsMadeAgainWithATypoDeletesNoPod(t *testing.T) {
	for name, spec := range map[string]func() v1alpha1.AddressPoolSpec{"PodFollowsAddress": podsFollow, "AddressFollowsPod": addressesFollow} {
		t.Run(name, func(t *testing.T) {
			eachCloud(t, func(_ *testing.T, c *cluster) {
				f, mistyped := newFleet(c, spec(), statefulSet, 2), spec()
				mistyped.NodeSelector.MatchExpressions = []v1alpha1.LabelRequirement{{Key: "rloe", Operator: metav1.LabelSelectorOpExists}}
				f.undisturbed(func() {
					deletePool(c)
					f.CreatePool(mistyped)
				})
				f.awaitServing(0, serving{"a": "sip-0", "b": "sip-1"})

				// The cloud's word still counts.
				f.Cloud.Bind(f.ips[0], f.Cloud.Launch(simulator.Instance{}).ID, 0)
				time.Sleep(time.Minute)
				f.AwaitEvent("sip-0", "Warning Stranded: Deleted the pod")
			})
		})
	}
}

func TestGateIsFalseOnceThePoolHasDetachedItsAddresses(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		spec := podsFollow()
		spec.DeletionPolicy = v1alpha1.DeletionDetach
		f := newFleet(c, spec, deployment, 2)
		deletePool(c)
		for _, pod := range f.Pods() {
			if pool.HasItsAddress(pod) {
				t.Errorf("pod %s has %+v", pod.Name, pod.Status.Conditions)
			}
		}
	})
}

func TestGateFollowsTheAddressAfterPodsIsRemoved(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		f := newFleet(c, addressesFollow(), statefulSet, 2)
		f.undisturbed(func() { f.EditPool(func(p *v1alpha1.AddressPool) { p.Spec.Pods = nil }) })
		f.JoinPool("c")
		for _, node := range []string{"c", "a"} {
			f.Must(f.AskMove(f.ips[0], node))
			f.AwaitHolders(2*time.Minute, holding{node: f.ips[0], "b": f.ips[1]})
			if pods := f.Pods(); pool.HasItsAddress(pods[0]) != (node == "a") || !pool.HasItsAddress(pods[1]) {
				t.Errorf("with the address on %s, the pods have %+v and %+v", node, pods[0].Status.Conditions, pods[1].Status.Conditions)
			}
		}
	})
}

func TestStatefulSetThatGrowsAgainGetsAnApprovedAddress(t *testing.T) {
	for name, meanwhile := range map[string]func(*fleet){
		"its address is free": func(f *fleet) { f.DeleteNode("a"); f.JoinPool("c") },
		"its address is idle": func(*fleet) {},
		"no leader sees it unclaimed and not approved": func(f *fleet) {
			f.DeleteNode("a")
			f.JoinPool("c")
			time.Sleep(time.Minute)
			f.Must(f.leader.Stop())
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				f := newFleet(c, addressesFollow(), statefulSet, 3)
				f.Scale(0)
				time.Sleep(time.Minute)
				meanwhile(f)
				time.Sleep(time.Minute)
				f.Approve(f.ips[1], f.ips[2])
				time.Sleep(time.Minute)
				f.Scale(2)
				f.Start()
				f.Until(2*time.Minute, "both pods serve", func() bool { return len(f.Serving()) == 2 })
				if first, second := pool.Told(f.Pods()[0]), pool.Told(f.Pods()[1]); first != f.ips[2] || second != f.ips[1] {
					t.Errorf("the pods have %s and %s", first, second)
				}
			})
		})
	}
}
