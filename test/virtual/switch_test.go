package virtual_test

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

// podPatience is how long a switch waits for an address that no pod seems to want.
const podPatience = 5 * time.Minute

// groupSwitch is a cluster's switch to another group of nodes.
type groupSwitch struct {
	cluster *cluster
	began   time.Time
	old     []string
	// undisturbed are the new nodes that no other fault has struck.
	undisturbed sets.Set[string]
}

// switchGroups deselects all nodes, and adds new nodes. In some runs the cloud allows those no attachment for a while.
func (s *storm) switchGroups(c *cluster) {
	if s.groupSwitch != nil || c != s.clusters[0] || c.busy["the selector"] || slices.ContainsFunc(c.nodes, func(name string) bool { return c.busy[name] }) {
		return
	}
	s.note("%v are deselected, for a switch", c.nodes)
	s.groupSwitch = &groupSwitch{cluster: c, began: time.Now(), old: c.nodes}
	for _, name := range c.nodes {
		c.EditNode(name, func(node *corev1.Node) { node.Labels["role"] = "old" })
		s.ledger.excuse(c.InstanceOf(name).ID, "its group is switched")
	}
	c.nodes = nil
	for range poolSize {
		s.join(c)
	}
	s.groupSwitch.undisturbed = sets.New(c.nodes...)

	effect := []simulator.Effect{simulator.Deny, simulator.Refuse}[s.random.IntN(2)]
	failing := []int{0, 0, 1, poolSize}[s.random.IntN(4)]
	for _, name := range c.nodes[:failing] {
		s.note("attachments to %s fail", name)
		lift := s.cloud.Inject(simulator.Fault{Action: actions[s.cloud.Kind()].attach, Instance: c.InstanceOf(name).ID, Effect: effect})
		s.lasting(3*time.Minute, func() {
			s.note("attachments to %s work", name)
			lift()
		})
	}
}

func (g *groupSwitch) noteFault(node string) {
	if g != nil {
		g.undisturbed.Delete(node)
	}
}

// extraTime allows each address its wait for a pod.
func (g *groupSwitch) extraTime() time.Duration {
	if g == nil {
		return 0
	}
	return poolSize * podPatience
}

// confirmSwitch confirms each hold on an old node, as a script would that runs release until it succeeds.
func (s *storm) confirmSwitch() {
	g := s.groupSwitch
	if g == nil {
		return
	}
	if g.cluster.follows {
		// Such a pod never gets an address, and rightly blocks the switch until someone replaces it.
		for _, pod := range g.cluster.workload.Pods() {
			if slices.Contains(g.old, pod.Spec.NodeName) && !addresspool.Told(pod).IsValid() && addresspool.Staying(pod) {
				g.cluster.workload.Evict(pod.Name)
			}
		}
	}
	for _, record := range g.cluster.Records() {
		held := addressrecord.StatusOf(record).HeldSince() != nil && slices.Contains(g.old, record.Status.NodeName)
		if held && !addressrecord.ConfirmsRelease(record.Annotations) {
			s.note("the release of %s is confirmed", record.Name)
			g.cluster.Must(virtual.Edit(s.t.Context(), g.cluster.Mooring.MooringV1alpha1().PublicAddresses(), record.Name, func(record *v1alpha1.PublicAddress) {
				metav1.SetMetaDataAnnotation(&record.ObjectMeta, v1alpha1.ConfirmReleaseAnnotation, "true")
			}))
		}
	}
}

func (s *storm) switchIsOver() error {
	if s.groupSwitch == nil {
		return nil
	}
	for _, record := range s.groupSwitch.cluster.Records() {
		if slices.Contains(s.groupSwitch.old, record.Status.NodeName) {
			return fmt.Errorf("%s is still on the old node %s", record.Name, record.Status.NodeName)
		}
	}
	return nil
}

// switchViolations checks that the switch takes one address out of service at a time, and leaves none over while a sound new node has none.
func (s *storm) switchViolations() (found []string) {
	g := s.groupSwitch
	if g == nil {
		return nil
	}
	// outSince has the addresses that the switch has taken out of service, and targets the node of each address.
	outSince := map[string]time.Time{}
	targets := map[string]string{}
	for _, change := range g.cluster.API.Changes("publicaddresses") {
		before, _ := change.Before.(*v1alpha1.PublicAddress)
		record, _ := change.Object.(*v1alpha1.PublicAddress)
		status := addressrecord.StatusOf(record)
		targets[record.Name] = addressrecord.NodeName(status.Target)
		if g.isBack(status) {
			delete(outSince, record.Name)
		}
		if before == nil || change.At.Before(g.began) || !g.takesOutOfService(addressrecord.StatusOf(before), status) {
			continue
		}
		for other, since := range outSince {
			awaited := g.cluster.workload == nil || change.At.Sub(since) < podPatience-time.Second
			if other != record.Name && awaited && !g.hadAReadyPod(other, since, change.At) {
				found = append(found, fmt.Sprintf("%s: the switch takes %s while %s is still out of service", change.At.Format(clock), record.Name, other))
			}
		}
		if status.Target != nil || g.cluster.follows {
			outSince[record.Name] = change.At
			continue
		}
		wanting := g.undisturbed.Clone()
		for _, node := range targets {
			wanting.Delete(node)
		}
		if len(wanting) > 0 && !s.wasMistyped(change.At) {
			found = append(found, fmt.Sprintf("%s: the switch drops %s while %v want an address", change.At.Format(clock), record.Name, sets.List(wanting)))
		}
	}
	return found
}

func (g *groupSwitch) takesOutOfService(before, after *addressrecord.Status) bool {
	begins := before.Phase == v1alpha1.PhaseAttached && after.Phase == v1alpha1.PhaseDetaching
	bySwitch := after.Reason == addressrecord.ReasonHandover || after.Reason == addressrecord.ReasonDeselected
	// The write that releases an address may also be the first to say that its pod has ended.
	served := before.Serving() == metav1.ConditionTrue && (!g.cluster.follows || after.Pod != nil)
	return begins && bySwitch && served && slices.Contains(g.old, before.NodeName)
}

// hadAReadyPod reports whether a pod on a new node became Ready with the address between these times. Its record may say so a moment later.
func (g *groupSwitch) hadAReadyPod(ip string, from, until time.Time) bool {
	for _, change := range g.cluster.API.Changes("pods") {
		pod, _ := change.Object.(*corev1.Pod)
		inTime := change.At.After(from) && !change.At.After(until)
		if inTime && addresspool.Told(pod).String() == ip && addresspool.PodReady(pod) && !slices.Contains(g.old, pod.Spec.NodeName) {
			return true
		}
	}
	return false
}

// isBack is also true for an address that has come to rest where nothing can serve with it.
func (g *groupSwitch) isBack(status *addressrecord.Status) bool {
	switch {
	case status.Moving():
		return false
	case g.cluster.workload == nil || status.Serving() == metav1.ConditionTrue || slices.Contains(g.old, status.NodeName):
		return true
	default:
		return !g.cluster.follows && status.Target == nil
	}
}

// wasMistyped reports whether the pool had a wrong selector shortly before. A confirmed release then finds no node that wants the address.
func (s *storm) wasMistyped(at time.Time) (mistyped bool) {
	for _, change := range s.groupSwitch.cluster.API.Changes("addresspools") {
		pool, _ := change.Object.(*v1alpha1.AddressPool)
		wrong := pool.Spec.NodeSelector.MatchLabels["role"] != "sip"
		if change.At.Before(at.Add(-decisionTime)) {
			mistyped = wrong
		} else if !change.At.After(at) {
			mistyped = mistyped || wrong
		}
	}
	return mistyped
}
