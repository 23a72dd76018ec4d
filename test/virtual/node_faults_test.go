package virtual

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
)

func (s *storm) join(c *cluster) {
	s.serial++
	name := fmt.Sprint("node-", s.serial)
	instance := c.Join(name, map[string]string{"role": "sip", "size": fmt.Sprint(s.serial % 3)}, simulator.Instance{Interfaces: 1 + s.random.IntN(2), Private: s.oneIn(5)})
	s.note("%s joins %s as %s, with the IP %s", name, c.Actor, instance.ID, instance.PublicIP)
	s.ledger.instances[instance.ID] = &instanceEntry{actor: c.Actor, node: name}
	c.nodes = append(c.nodes, name)
	if c.handover == v1alpha1.HandoverWhenDrained {
		s.startPod(c, name)
	}
}

func (s *storm) startPod(c *cluster, node string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: corev1.PodSpec{NodeName: node}}
	_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(s.t.Context(), pod, metav1.CreateOptions{})
	c.Must(err)
}

// victim picks a node that no fault is editing. The oldest is spared, so that each run has a holder which must come through untouched.
func (s *storm) victim(c *cluster) string {
	idle := slices.DeleteFunc(slices.Clone(c.nodes[1:]), func(name string) bool { return c.busy[name] })
	if len(idle) == 0 {
		s.join(c)
		return c.nodes[len(c.nodes)-1]
	}
	return idle[s.random.IntN(len(idle))]
}

// remove takes a node out of the storm for good. A replica on it moves to a node outside the pool.
func (s *storm) remove(c *cluster, name, why string) {
	s.ledger.excuse(c.InstanceOf(name).ID, why)
	c.nodes = slices.DeleteFunc(c.nodes, func(other string) bool { return other == name })
	if i := slices.Index(c.homes, name); i >= 0 {
		c.running[i].Kill()
		c.homes[i] = "web"
	}
}

func (s *storm) end(c *cluster) {
	name := s.victim(c)
	s.note("the instance of %s is terminated", name)
	s.remove(c, name, "it has ended")
	s.cloud.SetState(c.InstanceOf(name).ID, simulator.Terminated)
	s.lasting(30*time.Second, func() {
		s.note("the Node %s is deleted", name)
		c.DeleteNode(name)
	})
}

func (s *storm) unregister(c *cluster) {
	name := s.victim(c)
	s.note("the Node %s is deleted, and its instance runs on", name)
	s.remove(c, name, "its Node is gone")
	c.DeleteNode(name)
}

// recreate replaces a node's VM with one that has the same name, as a managed instance group does. On AWS the new one has another ID.
func (s *storm) recreate(c *cluster) {
	name := s.victim(c)
	old, labels := c.InstanceOf(name), c.Node(name).Labels
	s.cloud.SetState(old.ID, simulator.Terminated)
	instance := s.cloud.Launch(simulator.Instance{ID: name, Private: old.Private})
	s.note("%s is recreated as %s", name, instance.ID)
	if i := slices.Index(c.homes, name); i >= 0 {
		c.running[i].Kill()
	}
	if instance.ID != old.ID {
		s.ledger.instances[instance.ID] = &instanceEntry{actor: c.Actor, node: name}
	}
	if instance.ID != old.ID || s.oneIn(2) {
		s.ledger.excuse(old.ID, "its Node is gone")()
		c.DeleteNode(name)
		c.Register(name, map[string]string{"role": labels["role"], "size": labels["size"]}, instance)
	}
}

// editNode changes a node now, and back later.
func (s *storm) editNode(c *cluster, limit time.Duration, change func(name string) (undo func())) {
	name := s.victim(c)
	c.busy[name] = true
	undo := change(name)
	s.lasting(limit, func() {
		undo()
		c.busy[name] = false
	})
}

func (s *storm) deselect(c *cluster) {
	s.editNode(c, time.Minute, func(name string) func() {
		setRole := func(role string) {
			s.note("%s has the role %s", name, role)
			c.EditNode(name, func(node *corev1.Node) { node.Labels["role"] = role })
		}
		end := s.ledger.excuse(c.InstanceOf(name).ID, "it is deselected")
		setRole("web")
		return func() { setRole("sip"); end() }
	})
}

// cordon also drains the node in some runs, where the pool waits for that.
func (s *storm) cordon(c *cluster) {
	s.editNode(c, time.Minute, func(name string) func() {
		set := func(cordoned bool) {
			s.note("%s is cordoned: %t", name, cordoned)
			c.EditNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
		}
		drained, end := c.handover == v1alpha1.HandoverWhenDrained && !s.oneIn(3), func() {}
		if drained || c.handover == v1alpha1.HandoverWhenLeaving {
			end = s.ledger.excuse(c.InstanceOf(name).ID, "it is leaving")
		}
		if set(true); drained {
			s.note("%s is drained", name)
			c.Must(c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
		}
		return func() {
			if set(false); drained {
				s.startPod(c, name)
			}
			end()
		}
	})
}

func (s *storm) fail(c *cluster) {
	s.editNode(c, 3*failoverAfter, func(name string) func() {
		s.note("%s is not Ready", name)
		c.SetReady(name, false)
		end := s.ledger.excuseFrom(time.Now().Add(failoverAfter), c.InstanceOf(name).ID, "it has failed")
		return func() {
			s.note("%s is Ready", name)
			c.SetReady(name, true)
			end()
		}
	})
}
