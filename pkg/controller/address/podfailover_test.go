package address_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/virtual"
)

func TestADeadNodesPodIsForcedOnlyOnceItsInstanceHasStopped(t *testing.T) {
	for _, states := range [][2]simulator.State{{simulator.Stopping, simulator.Stopped}, {simulator.ShuttingDown, simulator.Terminated}} {
		t.Run(string(states[0]), func(t *testing.T) {
			eachCloud(t, func(t *testing.T, c *cluster) {
				spec := addressesFollow()
				spec.Failover.After = &metav1.Duration{Duration: 30 * time.Second}
				f := newFleet(c, spec, statefulSet, 3)
				f.JoinPool("c")
				f.SetReady("a", false)
				time.Sleep(2 * time.Minute)
				if pod := f.Pods()[0]; pod.DeletionTimestamp == nil || f.InstanceOf("a").PublicIP != f.ips[0] {
					t.Fatalf("the pod is %+v, on %+v", pod, f.InstanceOf("a"))
				}
				f.AwaitCondition(time.Second, v1alpha1.ConditionDegraded, "HolderNotReady", "kubectl mooring why")
				f.Cloud.SetState(f.InstanceOf("a").ID, states[0])
				if time.Sleep(2 * time.Minute); f.Pods()[0].Spec.NodeName != "a" {
					t.Fatalf("the pod was forced while it might run: %q", f.Events("sip-0"))
				}
				f.Cloud.SetState(f.InstanceOf("a").ID, states[1])
				f.awaitServing(90*time.Second, serving{"c": "sip-0", "b": "sip-1"})
				f.AwaitHolders(time.Minute, holding{"c": f.ips[0], "b": f.ips[1]})
			})
		})
	}
}

func TestByDefaultKubernetesEvictsThePodOfAHungNode(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		f := newFleet(c, addressesFollow(), deployment, 3)
		f.JoinPool("c")
		f.SetReady("a", false)
		if time.Sleep(virtual.EvictionTime - time.Second); f.Pods()[0].DeletionTimestamp != nil {
			t.Fatalf("the pod has %q", f.Events("sip-00"))
		}
		// The successor gets that address, and not the free one.
		f.awaitServing(45*time.Second, serving{"c": "sip-02", "b": "sip-01"})
		f.AwaitHolders(time.Minute, holding{"c": f.ips[0], "b": f.ips[1]})
		if pod := f.Pods()[0]; pod.Name != "sip-00" || pool.HasItsAddress(pod) {
			t.Errorf("the evicted pod is %+v", pod)
		}
	})
}

func TestByDefaultAStoppedInstanceFailsOverItsPod(t *testing.T) {
	for name, role := range map[string]string{"selected": "sip", "held": "spi"} {
		t.Run(name, func(t *testing.T) {
			eachCloud(t, func(_ *testing.T, c *cluster) {
				f := newFleet(c, addressesFollow(), statefulSet, 2)
				f.JoinPool("c")
				setRole(c, "a", role)
				stop(c, "a")
				f.awaitServing(45*time.Second, serving{"c": "sip-0", "b": "sip-1"})
			})
		})
	}
}

// pin keeps a pod on each node, dead or not, as the controller of a workload that tolerates everything may. It returns how many it has made.
func pin(c *cluster, owner string, nodes ...string) (made func() int) {
	go wait.UntilWithContext(c.T.Context(), func(ctx context.Context) {
		for i, node := range nodes {
			_, _ = c.Kube.CoreV1().Pods(virtual.PodNamespace).Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Name: fmt.Sprint("sip-", i), Labels: map[string]string{"app": "sip"},
					OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: owner, Name: "sip", Controller: new(true)}},
				},
				Spec: corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64(30))},
			}, metav1.CreateOptions{})
		}
	}, 200*time.Millisecond)
	return func() (count int) {
		for _, change := range c.API.Changes("pods") {
			if change.Before == nil {
				count++
			}
		}
		return count
	}
}

func TestPodThatComesBackToItsDeadNodeIsNotDeletedInALoop(t *testing.T) {
	// In ten minutes, a StatefulSet's pod is deleted after 0, 30, 60, 120, 240 and 480 s.
	for owner, test := range map[string]struct {
		nodes      []string
		successors int
	}{"DaemonSet": {[]string{"n0", "n1"}, 0}, statefulSet: {[]string{"n0"}, 6}} {
		t.Run(owner, func(t *testing.T) {
			virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
				holders, _ := adopted(c, 1, addressesFollow())
				c.JoinPool("n1")
				made := pin(c, owner, test.nodes...)
				time.Sleep(time.Minute)
				stop(c, "n0")
				if time.Sleep(10 * time.Minute); made() != len(test.nodes)+test.successors {
					t.Errorf("%d pods were made", made())
				}
				if pods := memapi.Objects[*corev1.Pod](c.API, "pods"); owner == "DaemonSet" && pool.Told(pods[1]) != holders["n0"] {
					t.Errorf("the pod that waits is %+v", pods[1])
				}
			})
		})
	}
}
