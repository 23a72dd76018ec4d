package virtual_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/virtual"
)

const (
	fleetSize   = 3
	bootTimeout = 2 * time.Minute
)

var rotationSeedCount = flag.Uint64("rotation-seeds", 4, "how many seeds of the rotation campaign to run, besides the kept ones")

var keptRotationSeeds = []uint64{}

// TestRotationCampaign replaces a fleet that has no spare address, under faults that spare every Ready node.
func TestRotationCampaign(t *testing.T) {
	runSeeds(t, keptRotationSeeds, *rotationSeedCount, func(t *testing.T, seed uint64) {
		r := newRotationStorm(t, seed)
		defer func() {
			if t.Failed() {
				t.Logf("To run it again: go test ./test/virtual -run 'RotationCampaign/seed-%[1]d$' -first-seed %[1]d -count 20\n%s", seed, r.history())
			}
		}()
		r.blow()
		if err := errors.Join(r.awaitRest(), r.capacityKept(), r.holdsKept()); err != nil {
			t.Errorf("Guarantees are broken: %v", err)
		}
	})
}

// rotationStorm is a storm on one Auto Scaling group.
type rotationStorm struct {
	*storm
	c *cluster
}

func newRotationStorm(t *testing.T, seed uint64) *rotationStorm {
	s := &storm{t: t, random: rand.New(rand.NewPCG(seed, 3)), start: time.Now(), ledger: newLedger()}
	s.cloud = simulator.New(simulator.AWS, simulator.Behaviour{Latency: s.upTo(300 * time.Millisecond), Policy: virtual.ShippedPolicy(t)}, seed)
	c := &cluster{Cluster: virtual.NewCluster(t, s.cloud, "first"), api: newAPIFaults(seed), homes: []string{"", ""}, running: make([]*virtual.Replica, 2)}
	s.clusters, c.args = []*cluster{c}, []string{"--controllers=address,cycle", "--cycle-boot-timeout=" + bootTimeout.String()}
	r := &rotationStorm{s, c}

	spec := v1alpha1.AddressPoolSpec{Handover: []v1alpha1.HandoverPolicy{v1alpha1.HandoverWhenGone, v1alpha1.HandoverWhenDrained, v1alpha1.HandoverWhenLeaving}[s.random.IntN(3)]}
	switch s.random.IntN(4) {
	case 0:
		spec.Pods, spec.Taints.UntilAssigned = virtual.Pods(v1alpha1.PodFollowsAddress), noAddress
	case 1:
		spec.Pods, spec.Handover = virtual.Pods(v1alpha1.AddressFollowsPod), v1alpha1.HandoverWhenGone
	}
	s.note("the pool has handover %s and the pods %+v", spec.Handover, spec.Pods)
	c.AddGroup("sip", fleetSize, func(node *corev1.Node, number int) {
		if number > fleetSize && (uint64(number)+seed)%4 == 0 {
			node.Status.Conditions = nil
		}
		if spec.Taints.UntilAssigned != "" {
			node.Spec.Taints = []corev1.Taint{{Key: noAddress, Effect: corev1.TaintEffectNoSchedule}}
		}
	})
	s.pool = c.Reserve(fleetSize)
	c.CreatePool(spec)
	if spec.Pods != nil {
		c.workload = c.RunWorkload([]string{"ReplicaSet", "StatefulSet"}[s.random.IntN(2)], fleetSize)
	}
	s.restartReplicas(c)
	c.Eventually(time.Minute, r.allServe)
	return r
}

func (r *rotationStorm) blow() {
	lag := r.upTo(resyncPeriod * 2 / 3)
	r.note("reads of the cloud lag by up to %s", lag)
	r.cloud.Behave(func(b *simulator.Behaviour) { b.Lag = lag })
	faults := []func(*cluster){
		r.request, r.request, r.withdraw, r.hold, r.hold, r.suspendLaunch, r.refuseAttachments, r.pausePool,
		r.cloudFault, r.groupFault, r.groupFault, r.kill, r.pauseLeader, r.loseAPIReplies,
	}
	r.request(r.c)
	for range steps {
		r.passTime(r.upTo([]time.Duration{2 * time.Second, 20 * time.Second, time.Minute}[r.random.IntN(3)]))
		faults[r.random.IntN(len(faults))](r.c)
	}
	r.passTime(r.upTo(time.Minute))
	r.endFaults()
}

func (r *rotationStorm) requests() []*v1.CycleNodeRequest {
	return memapi.Objects[*v1.CycleNodeRequest](r.c.API, "cyclenoderequests")
}

func (r *rotationStorm) unfinished() *v1.CycleNodeRequest {
	for _, request := range r.requests() {
		if !request.Status.Phase.Finished() || len(request.Finalizers) > 0 {
			return request
		}
	}
	return nil
}

func (r *rotationStorm) request(c *cluster) {
	if r.serial++; r.unfinished() == nil {
		settings := v1.CycleSettings{
			Method: v1.MethodDrain, Concurrency: r.random.Int64N(3), CyclingTimeout: "5m",
			MoveAddress: []v1.MoveAddress{v1.MoveBeforeDrain, v1.MoveAfterDrain}[r.random.IntN(2)],
		}
		r.note("request r%d has %+v", r.serial, settings)
		c.CreateRequest(fmt.Sprint("r", r.serial), "sip", func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings = settings })
	}
}

func (r *rotationStorm) withdraw(c *cluster) {
	if request := r.unfinished(); request != nil && r.oneIn(2) {
		r.note("request %s is deleted", request.Name)
		// It may have gone by now.
		_ = c.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).Delete(r.t.Context(), request.Name, metav1.DeleteOptions{})
	}
}

// hold pauses the request for a while, or sets its concurrency to 0.
func (r *rotationStorm) hold(c *cluster) {
	request := r.unfinished()
	if request == nil || held(request) {
		return
	}
	edit := func(change func(*v1.CycleNodeRequestSpec)) {
		// It may have gone by now.
		_ = virtual.Edit(r.t.Context(), c.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem), request.Name, func(r *v1.CycleNodeRequest) { change(&r.Spec) })
	}
	if request.Annotations[rotation.Limited] != "" && r.oneIn(2) {
		r.note("request %s gets concurrency 0", request.Name)
		edit(func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.Concurrency = 0 })
	} else {
		r.note("request %s is paused", request.Name)
		edit(func(spec *v1.CycleNodeRequestSpec) { spec.Paused = true })
	}
	r.lasting(3*time.Minute, func() {
		r.note("request %s is resumed", request.Name)
		edit(func(spec *v1.CycleNodeRequestSpec) { *spec = request.Spec })
	})
}

func held(request *v1.CycleNodeRequest) bool { return rotation.WhyStopped(request) != "" }

func (r *rotationStorm) suspendLaunch(*cluster) {
	set := func(suspended bool) {
		r.note("the group's Launch process is suspended: %t", suspended)
		r.cloud.EditGroup("sip", func(g *simulator.Group) { g.LaunchSuspended = suspended })
	}
	set(true)
	r.lasting(3*bootTimeout, func() { set(false) })
}

// refuseAttachments does what keeps the present instances from rejoining their group, for good.
func (r *rotationStorm) refuseAttachments(*cluster) {
	r.serial++
	if image := r.cloud.Groups()[0].Image; r.oneIn(2) {
		r.note("the group gets a new AMI, and the old one is deregistered")
		r.cloud.EditGroup("sip", func(g *simulator.Group) { g.Image = fmt.Sprint("ami-", r.serial) })
		r.cloud.DeregisterImage(simulator.DefaultImage)
		r.cloud.DeregisterImage(image)
	} else {
		r.note("the group moves to another zone")
		r.cloud.EditGroup("sip", func(g *simulator.Group) { g.Zones = []string{fmt.Sprintf("eu-west-1%c", 'b'+r.serial)} })
	}
}

func (r *rotationStorm) groupFault(*cluster) {
	faults := []simulator.Fault{{Action: "autoscaling:DescribeAutoScalingGroups", Effect: simulator.Empty}}
	for _, action := range []string{"DetachInstances", "AttachInstances", "TerminateInstanceInAutoScalingGroup", "UpdateAutoScalingGroup"} {
		faults = append(faults, simulator.Fault{Action: "autoscaling:" + action, Effect: simulator.LoseReply})
	}
	faults = append(faults, simulator.Fault{Action: "ec2:TerminateInstances", Effect: simulator.LoseReply})
	fault := faults[r.random.IntN(len(faults))]
	fault.Chance = 0.7
	r.note("%s has the fault %v", fault.Action, fault.Effect)
	r.lasting(time.Minute, r.cloud.Inject(fault))
}

// awaitRest waits until every request has ended, and nothing is left over that a request's message does not name.
func (r *rotationStorm) awaitRest() (err error) {
	for start := time.Now(); time.Since(start) < time.Hour; r.passTime(5 * time.Second) {
		synctest.Wait()
		if request := r.unfinished(); request != nil {
			err = fmt.Errorf("request %s has not ended: %+v", request.Name, request.Status)
		} else if err = errors.Join(r.allServe(), r.tidy()); err == nil {
			break
		}
	}
	return err
}

func (r *rotationStorm) allServe() error {
	holders, err := r.c.Holders()
	switch {
	case err != nil:
		return err
	case len(holders) != fleetSize:
		return fmt.Errorf("the holders are %v", holders)
	case r.c.workload != nil && len(r.c.workload.Serving()) != fleetSize:
		return fmt.Errorf("the pods that serve are %v", r.c.workload.Serving())
	}
	for name := range holders {
		if !kube.NodeReady(r.c.Node(name)) {
			return fmt.Errorf("node %s holds an address and is not Ready", name)
		}
	}
	return nil
}

func (r *rotationStorm) tidy() (err error) {
	var notes strings.Builder
	for _, change := range r.c.API.Changes("cyclenoderequests") {
		request, _ := change.Object.(*v1.CycleNodeRequest)
		notes.WriteString(request.Status.Failure)
	}
	check := func(ok bool, excuse, format string, values ...any) {
		if !ok && (excuse == "" || !strings.Contains(notes.String(), excuse)) {
			err = errors.Join(err, fmt.Errorf(format, values...))
		}
	}
	group := r.cloud.Groups()[0]
	check(group.Desired == fleetSize, "one larger", "the group's desired capacity is %d", group.Desired)
	check(group.Max == fleetSize, "stays raised", "the group's maximum size is %d", group.Max)
	for _, instance := range r.cloud.Instances() {
		member := slices.ContainsFunc(group.Members, func(m simulator.Member) bool { return m.ID == instance.ID })
		check(member || instance.State == simulator.Terminated, "does not take its instance "+instance.ID, "instance %s runs outside the group", instance.ID)
	}
	for _, node := range r.c.Nodes() {
		if r.c.InstanceOf(node.Name).State == simulator.Terminated {
			// As the cloud controller manager would.
			r.c.DeleteNode(node.Name)
		}
		check(!node.Spec.Unschedulable && node.Annotations[kube.CordonedBy]+node.Annotations[kube.ScaleDownDisabled] == "", "", "node %s is left with %v, and cordoned: %t", node.Name, node.Annotations, node.Spec.Unschedulable)
	}
	return err
}

// capacityKept fails if at any time fewer nodes than at the start were Ready and schedulable.
func (r *rotationStorm) capacityKept() error {
	serving, reached := map[string]bool{}, false
	for _, change := range r.c.API.Changes("nodes") {
		node, _ := change.Object.(*corev1.Node)
		if serving[node.Name] = true; change.Type == watch.Deleted || !kube.NodeReady(node) || node.Spec.Unschedulable {
			delete(serving, node.Name)
		}
		if reached && len(serving) < fleetSize {
			return fmt.Errorf("at %s, only %v take pods", change.At.Format(clock), slices.Sorted(maps.Keys(serving)))
		}
		reached = len(serving) >= fleetSize
	}
	return nil
}

// holdsKept fails if a request began a node while it was paused, or more at once than its concurrency.
func (r *rotationStorm) holdsKept() error {
	for _, change := range r.c.API.Changes("cyclenoderequests") {
		before, _ := change.Before.(*v1.CycleNodeRequest)
		request, _ := change.Object.(*v1.CycleNodeRequest)
		if before == nil || !slices.ContainsFunc(request.Status.Replacements, func(next v1.Replacement) bool {
			return !slices.ContainsFunc(before.Status.Replacements, func(old v1.Replacement) bool { return old.Name == next.Name })
		}) {
			continue
		}
		if limit := request.Spec.CycleSettings.Concurrency; held(before) || (limit > 0 && len(request.Status.Replacements) > int(limit)) {
			return fmt.Errorf("at %s, request %s began a node", change.At.Format(clock), request.Name)
		}
	}
	return nil
}
