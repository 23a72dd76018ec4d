package address

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/publish"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

// syncPod tells a pod its address, keeps its readiness gate, and deletes it if it is stranded or its node is dead.
func (c *addressController) syncPod(ctx context.Context, ref v1alpha1.PodReference) error {
	pod, pools := c.workloads.get(ref, c.pools.Load())
	if pod == nil {
		if c.workloads.forget(ref) {
			c.planner.runForStatus()
		}
		return nil
	}
	if learnt, err := c.pulls.find(ctx, pod); err != nil {
		return err
	} else if learnt {
		c.planner.runSoon()
	}
	// Without the records' CRD, nothing is known of any address.
	if c.DryRun || c.records.unserved() {
		return nil
	}
	err := kube.IgnoreNotFound(c.takePodStep(ctx, pod, pools))
	var r refusal
	if kube.Rejected(err) {
		r = refusal{pools[0].Name, err.Error()}
	}
	if (err == nil || r.message != "") && c.workloads.noteRefusal(ref, r) {
		c.planner.runForStatus()
	}
	return err
}

func (c *addressController) syncStrays(ctx context.Context, namespace string) error {
	refs, err := c.workloads.readStrays(ctx, namespace)
	for _, ref := range refs {
		c.podQueue.Add(ref)
	}
	if len(refs) > 0 {
		c.planner.runSoon()
	}
	return err
}

func (c *addressController) takePodStep(ctx context.Context, pod *corev1.Pod, pools []*pool.Pool) error {
	ref := pool.ReferenceTo(pod)
	if failover, due := c.plan.Load().PodFailovers[ref]; due {
		if deleted, err := c.failOverPod(ctx, pod, failover); deleted || err != nil {
			return err
		}
	}
	if change, due := c.plan.Load().Readiness[ref]; due && change.Ready != pool.PodReady(pod) {
		if change.Ready || !c.workloads.withdrawnFor(ref).Equal(change.Silence) {
			return c.setReadiness(ctx, pod, pools, change)
		}
	}
	switch step := c.nextPodStep(ctx, pod, pools); {
	case step.Write:
		return c.tell(ctx, pod, pools, step)
	case step.Delete:
		return c.deletePod(ctx, pod, false, "Stranded", step.Stranded)
	case step.Stranded != "":
		c.Events.Event(pod, corev1.EventTypeWarning, "Stranded", "The pod should be deleted, because "+step.Stranded+". Mooring deletes none that has no controller, or whose pool is paused")
	case step.RecheckAfter > 0:
		c.podQueue.AddAfter(ref, step.RecheckAfter)
	}
	return nil
}

// setReadiness takes a gateway's pod out of its Service, or puts it back.
func (c *addressController) setReadiness(ctx context.Context, pod *corev1.Pod, pools []*pool.Pool, change plan.ReadinessChange) error {
	if err := c.tell(ctx, pod, pools, publish.SetReadiness(pod, change.Ready, time.Now())); err != nil {
		return err
	}
	if !change.Ready {
		c.workloads.noteWithdrawn(pool.ReferenceTo(pod), change.Silence)
		c.Events.Event(pod, corev1.EventTypeWarning, plan.ReasonNodeQuiet, "Took the pod out of its Service, because its node has stopped answering")
	}
	return nil
}

func (c *addressController) nextPodStep(ctx context.Context, pod *corev1.Pod, pools []*pool.Pool) publish.PodStep {
	told := pool.Told(pod)
	state := publish.PodState{
		Now: time.Now(), Resync: c.ResyncPeriod, Pod: pod, Pools: pools, Node: c.nodes.Get(pod.Spec.NodeName),
		Told: c.records.get(told), Undecided: c.plan.Load().Undecided(pod.Spec.NodeName),
	}
	if state.Node == nil {
		return state.Next()
	}
	id, err := c.Cloud.ParseProviderID(state.Node.Spec.ProviderID)
	state.OnNode = publish.RecordOn(state.Node, c.records.about(state.Node.Name))
	state.ListedOnNode = err == nil && c.cloud.listed(told).Addresses[told].Binding.Instance == id
	if step := state.Next(); !step.Describe {
		return step
	}
	if state.Instance = (&plan.Observation{Err: err}); err == nil {
		state.Instance = new(c.cloud.describe(ctx, id, c.settings.Traits.Timing.MaxInstanceAge))
	}
	return state.Next()
}

// tell writes the condition and the annotation together. The status subresource takes
// both, and unlike a patch of the pod itself, the permission for it cannot change an image.
func (c *addressController) tell(ctx context.Context, pod *corev1.Pod, pools []*pool.Pool, step publish.PodStep) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Status struct {
			Conditions []*corev1.PodCondition `json:"conditions,omitempty"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = pod.ResourceVersion, map[string]*string{v1alpha1.PodAddressAnnotation: nil}
	if step.Address.IsValid() {
		patch.Metadata.Annotations[v1alpha1.PodAddressAnnotation] = new(step.Address.String())
	}
	if step.Hostname != "" {
		patch.Metadata.Annotations[v1alpha1.PodHostnameAnnotation] = &step.Hostname
	}
	if step.Condition != nil {
		patch.Status.Conditions = append(patch.Status.Conditions, step.Condition)
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	written, err := c.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	if err != nil {
		return fmt.Errorf("patching the status of pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	klog.FromContext(ctx).V(2).Info("Patched a pod", "pod", klog.KObj(pod), "patch", string(body))
	c.workloads.wrote(written, pools)
	c.podQueue.Add(pool.ReferenceTo(pod))
	return nil
}

// failOverPod deletes the pod if the API server itself confirms that its node is dead.
func (c *addressController) failOverPod(ctx context.Context, pod *corev1.Pod, failover plan.PodFailover) (deleted bool, err error) {
	if pod.DeletionTimestamp != nil && !failover.Force {
		return false, nil
	}
	live, err := c.readLive(ctx, failover.Pool, &v1alpha1.Placement{NodeName: pod.Spec.NodeName}, nil)
	if err != nil {
		return false, err
	}
	r := plan.Recheck{Settings: c.settings, Live: *live}
	if err := c.rereadWitnesses(ctx, &r, failover.Death, pod.Spec.NodeName); err != nil || !failover.StillValid(r) {
		return false, err
	}
	why := "its node " + pod.Spec.NodeName + " is dead"
	if failover.Force {
		why += "; the deletion was by force"
	}
	return true, c.deletePod(ctx, pod, failover.Force, record.ReasonFailover, why)
}

func (c *addressController) deletePod(ctx context.Context, pod *corev1.Pod, force bool, reason, why string) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}}
	if force {
		options.GracePeriodSeconds = new(int64(0))
	}
	if err := c.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options); err != nil {
		return fmt.Errorf("deleting pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	c.Events.Event(pod, corev1.EventTypeWarning, reason, "Deleted the pod, because "+why)
	return nil
}

func (c *addressController) podChanged(pod *corev1.Pod) {
	c.podQueue.Add(pool.ReferenceTo(pod))
	c.planner.runSoon()
}

func (c *addressController) queuePodsOn(node string) {
	for _, ref := range c.workloads.on(node) {
		c.podQueue.Add(ref)
	}
}

// queuePods queues the pods that the plan has work for, and tells each that waits why.
func (c *addressController) queuePods(state *plan.State, previous, plan *plan.Plan) {
	c.workloads.keepStrays(plan.Strays)
	for _, stray := range plan.Strays {
		if stray.Read {
			c.strayQueue.Add(stray.Namespace)
		}
	}
	for ref := range plan.PodFailovers {
		c.podQueue.Add(ref)
	}
	for ref := range plan.Readiness {
		c.podQueue.Add(ref)
	}
	for ref, verdict := range plan.PodVerdicts {
		if kind := verdict.Cause.EventType(); kind != "" && verdict.Cause != previous.PodVerdicts[ref].Cause {
			if pod, _ := c.workloads.get(ref, state.Pools); pod != nil {
				c.Events.Event(pod, kind, string(verdict.Cause), "No pool address: "+verdict.Message)
			}
		}
	}
}
