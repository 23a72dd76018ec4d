package campaign

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const fleetSize = 4

var keptRotationSeeds = []uint64{1, 2}

// TestRotationCampaign replaces a fleet with no spare address, under faults that spare every Ready node.
func TestRotationCampaign(t *testing.T) {
	t.Parallel()
	for _, seed := range seedsOr(keptRotationSeeds) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			s := newRotationStorm(t, seed)
			c := s.clusters[0]
			before := slices.Sorted(maps.Values(c.AwaitHolderCount(fleetSize)))
			defer c.watchCapacity()()
			s.cloud.Behave(func(b *simulator.Behaviour) { b.Lag = s.upTo(resyncPeriod * 2 / 3) })
			actions := []func(*cluster){s.cloudFault, s.groupFault, s.groupFault, s.kill, s.request, s.request, s.request, s.withdraw, s.pause, func(*cluster) {}}
			for range steps {
				actions[s.random.IntN(len(actions))](c)
				// This paces the faults; it waits for nothing.
				time.Sleep(s.upTo(800 * time.Millisecond))
				s.endFaults(time.Now())
			}
			s.endFaults(time.Now().Add(time.Hour))

			c.Eventually(func() error {
				if c.restartReplicas(); c.unfinished() != "" {
					return fmt.Errorf("a request is not finished: %+v", c.Requests())
				}
				// A healthy replacement that holds an address is kept, with room made for it.
				return c.Tidy(s.cloud.Groups()[0].Desired)
			})
			if after := slices.Sorted(maps.Values(c.AwaitHolderCount(fleetSize))); !slices.Equal(before, after) {
				t.Errorf("the addresses in use were %v, and are %v", before, after)
			}
			if c.CallsOf("autoscaling:DetachInstances") == 0 {
				t.Error("no replacement was begun")
			}
			t.Logf("%d detached, %d terminated; the group has %d", c.CallsOf("autoscaling:DetachInstances"), c.CallsOf("ec2:TerminateInstances"), s.cloud.Groups()[0].Desired)
		})
	}
}

func newRotationStorm(t *testing.T, seed uint64) *storm {
	s := &storm{t: t, random: rand.New(rand.NewPCG(seed, 2))}
	s.cloud = harness.NewCloud(t, simulator.AWS, simulator.Behaviour{Latency: s.upTo(40 * time.Millisecond)}, seed)
	c := &cluster{Fixture: harness.In(t, s.cloud, "first"), replicas: 2}
	s.clusters, c.Patience = []*cluster{c}, 2*time.Minute
	c.Env = append(c.Env, "MOORING_CONTROLLERS=address,cycle", "MOORING_CYCLE_BOOT_TIMEOUT=8s", "MOORING_RESYNC_PERIOD="+resyncPeriod.String())
	c.Env = append(c.Env, quickLease...)
	c.Fleet(sandbox.Fleet{BootTime: s.upTo(300 * time.Millisecond), StopTime: 200 * time.Millisecond, Boot: func(node *corev1.Node, number int) {
		if number > fleetSize && (uint64(number)+seed)%7 == 0 {
			node.Status.Conditions = nil
		}
	}})
	c.Group("sip", fleetSize)
	c.Reserve(fleetSize)
	c.Pool("handover: " + []string{"WhenGone", "WhenDrained", "WhenLeaving"}[seed%3])
	c.restartReplicas()
	return s
}

func (c *cluster) unfinished() string {
	for _, request := range c.Requests() {
		if !request.Status.Phase.Finished() || len(request.Finalizers) > 0 {
			return request.Name
		}
	}
	return ""
}

func (s *storm) request(c *cluster) {
	if s.serial++; c.unfinished() == "" {
		for _, node := range c.Nodes() {
			c.Pod(fmt.Sprint(node.Name, "-", s.serial), node.Name)
		}
		c.Request(fmt.Sprint("r", s.serial), "sip", fmt.Sprintf("cycleSettings: {method: %s, concurrency: %d}", []v1.Method{v1.MethodDrain, v1.MethodWait}[s.serial%2], s.serial%3))
	}
}

func (s *storm) withdraw(c *cluster) {
	if name := c.unfinished(); s.random.IntN(3) == 0 && name != "" {
		// It may have gone by now.
		_ = c.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Delete(s.t.Context(), name, metav1.DeleteOptions{})
	}
}

func (s *storm) groupFault(*cluster) {
	faults := []simulator.Fault{{Action: "autoscaling:DescribeAutoScalingGroups", Effect: simulator.Empty}}
	for _, action := range []string{"autoscaling:DetachInstances", "autoscaling:AttachInstances", "autoscaling:TerminateInstanceInAutoScalingGroup", "autoscaling:UpdateAutoScalingGroup", "ec2:TerminateInstances"} {
		faults = append(faults, simulator.Fault{Action: action, Effect: simulator.LoseReply})
	}
	fault := faults[s.random.IntN(len(faults))]
	fault.Chance = 0.7
	s.lasting(5*time.Second, s.cloud.Inject(fault))
}

// watchCapacity fails the test if fewer nodes than at the start are Ready, schedulable and running.
func (c *cluster) watchCapacity() (stop func()) {
	ctx, cancel := context.WithCancel(c.TB.Context())
	var running sync.WaitGroup
	running.Go(func() {
		err := wait.PollUntilContextCancel(ctx, 30*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			nodes, err := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
			if err != nil {
				return false, err
			}
			serving := slices.DeleteFunc(nodes.Items, func(n corev1.Node) bool {
				return !kube.NodeReady(&n) || n.Spec.Unschedulable || c.InstanceOf(n.Name).State != simulator.Running
			})
			if len(serving) < fleetSize {
				return false, fmt.Errorf("only %d nodes serve at %s", len(serving), time.Now().Format(time.StampMilli))
			}
			return false, nil
		})
		if !errors.Is(err, context.Canceled) {
			c.TB.Error(err)
		}
	})
	return func() { cancel(); running.Wait() }
}
