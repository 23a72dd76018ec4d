package address

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/publish"
	"mooring.dev/mooring/pkg/controller/address/report"
	"mooring.dev/mooring/pkg/kube"
)

// syncNode makes a Node's labels, taints and addresses follow the records.
func (c *addressController) syncNode(ctx context.Context, name string) error {
	node := c.nodes.Get(name)
	if node == nil {
		c.history.noteRefusal(name, "")
		return nil
	}
	last := c.plan.Load()
	state := publish.NodeState{
		Now: time.Now(), Node: node, Pools: c.pools.Load(), Verdict: last.Verdicts[name], Silent: last.Silent.Has(name),
		Dedicated: last.Dedicated.Has(name), Planned: last.Dedicated != nil,
		OnNode: publish.RecordOn(node, c.records.about(name)), Record: c.records.get, PublicDNSName: c.Cloud.PublicDNSName,
	}
	desired := state.Desired()
	// Before the label changes, since only the old label shows that this is still to be done.
	if state.ChangesGates(desired) && !c.DryRun {
		if err := c.syncGates(ctx, state); kube.Rejected(err) {
			c.Events.Eventf(node, corev1.EventTypeWarning, "GateNotUpdated", "A pod's readiness gate cannot follow the node's address: %v", err)
		} else if err != nil {
			return err
		}
	}
	err := kube.IgnoreNotFound(c.nodes.Patch(ctx, node, desired))
	if kube.Rejected(err) && c.history.noteRefusal(name, err.Error()) {
		c.Events.Eventf(node, corev1.EventTypeWarning, report.NodePatchRefused, "The node's labels and taints cannot follow its address: %v", err)
		c.planner.runForStatus()
	}
	if err != nil {
		return err
	}
	if c.history.noteRefusal(name, "") {
		c.planner.runForStatus()
	}
	if state.Silent && len(desired.Spec.Taints) > len(node.Spec.Taints) {
		c.planner.runSoon()
	}
	if left, givenUp := state.StatusWait(); left > 0 && len(desired.Spec.Taints) > 0 {
		c.nodeQueue.AddAfter(name, left)
	} else if givenUp != "" && len(desired.Spec.Taints) < len(node.Spec.Taints) {
		c.Events.Event(node, corev1.EventTypeWarning, "NodeStatusLacksAddress", givenUp)
	}
	if tags := state.UnfitTags(); len(tags) > 0 && node.Labels[v1alpha1.AddressLabel] != state.OnNode.Name {
		c.Events.Eventf(node, corev1.EventTypeWarning, "TagNotCopied", "The tags %q of address %s have values that a label cannot hold", tags, state.OnNode.Name)
	}
	return nil
}

// syncGates keeps the gates of the node's pods that are no longer among a pool's pods. syncPod keeps the others'.
func (c *addressController) syncGates(ctx context.Context, state publish.NodeState) error {
	pods, err := c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: kube.PodsOn(state.Node.Name).Fields, ResourceVersion: "0"})
	if err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", state.Node.Name, err)
	}
	for _, pod := range pods.Items {
		watched, _ := c.workloads.get(pool.ReferenceTo(&pod), state.Pools)
		if step := state.Gate(&pod); step.Write && watched == nil {
			err = errors.Join(err, kube.IgnoreNotFound(c.tell(ctx, &pod, nil, step)))
		}
	}
	return err
}
