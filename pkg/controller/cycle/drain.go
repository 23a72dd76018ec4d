package cycle

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/controller/cycle/plan"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
	"mooring.dev/mooring/pkg/kube"
)

// podsOn lists from the API server, so that Mooring does not have to cache every pod in the cluster.
func (n *nodeSync) podsOn(ctx context.Context, node string) (plan.Pods, error) {
	list, err := n.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: kube.PodsOn(node).Fields})
	if err != nil {
		return plan.Pods{}, err
	}
	return plan.SortPods(list.Items, n.request.Spec.CycleSettings, time.Now()), nil
}

// awaitPods keeps the address on the old node until all of that node's pods can be evicted.
func (n *nodeSync) awaitPods(ctx context.Context) (result, error) {
	pods, err := n.podsOn(ctx, n.Name)
	if err != nil {
		return result{}, err
	}
	if r := waitForPods(slices.Concat(pods.Undisruptable, pods.Leaving)); !r.isDone() {
		return r, nil
	}
	if err := n.checkPool(); err != nil {
		return result{}, err
	}
	record := n.addressIndex().toMove(n.oldInstance, n.newInstance())
	if record == nil {
		return goTo(plan.Draining), nil
	}
	for _, pod := range pods.Evictable {
		if err := n.evict(ctx, pod, metav1.DryRunAll); err != nil {
			return result{}, err
		}
	}
	if n.Address = record.Name; n.request.Spec.CycleSettings.MoveAddress != v1.MoveBeforeDrain {
		return goTo(plan.Draining), nil
	}
	return goTo(plan.Moving), nil
}

// checkPool fails while the old node has an address that could not go with its pods.
func (n *nodeSync) checkPool() error {
	if node := n.oldNode(); node != nil {
		return rotation.CheckPool(node, n.pools.Get)
	}
	return nil
}

func waitForPods(pods []*corev1.Pod) result {
	if len(pods) > 0 {
		return notYet(fmt.Sprintf("waiting for pod %s to end", klog.KObj(pods[0])))
	}
	return done()
}

func (n *nodeSync) drain(ctx context.Context) (result, error) {
	pods, err := n.podsOn(ctx, n.Name)
	if err != nil {
		return result{}, err
	}
	record := n.addressIndex().toMove(n.oldInstance, n.newInstance())
	if record != nil {
		// The address is dark from the end of its own pods until the move, so they must not have to wait for the others.
		if r, err := n.evictAll(ctx, pods.Outside(n.pools.Get(record.Spec.Pool))); err != nil || !r.isDone() {
			return r, err
		}
	}
	if err := n.checkPool(); err != nil && len(pods.Evictable) > 0 {
		return result{}, err
	}
	if r, err := n.evictAll(ctx, pods); err != nil || !r.isDone() {
		return r, err
	}
	if record != nil {
		return goTo(plan.Moving), nil
	}
	for _, pod := range pods.Staying {
		if err := n.removeLabels(ctx, pod); err != nil {
			return result{}, err
		}
	}
	return goTo(plan.Terminating), nil
}

// evictAll is done once the pods are gone. If an eviction is refused, it still tries the others, and returns the first error.
func (n *nodeSync) evictAll(ctx context.Context, pods plan.Pods) (result, error) {
	var firstErr error
	for _, pod := range pods.Evictable {
		// Evict first: without its labels, the pod might no longer match its disruption budget.
		err := n.evict(ctx, pod)
		if err == nil {
			err = n.removeLabels(ctx, pod)
		}
		firstErr = cmp.Or(firstErr, err)
	}
	for _, pod := range pods.Leaving {
		firstErr = cmp.Or(firstErr, n.removeLabels(ctx, pod))
	}
	return waitForPods(slices.Concat(pods.Undisruptable, pods.Evictable, pods.Leaving)), firstErr
}

// refusedEviction is the API server's last answer for a pod, which stands until retryAt.
type refusedEviction struct {
	err     error
	wait    time.Duration
	retryAt time.Time
}

// The waits between two tries of an eviction double within these bounds.
const minEvictionWait, maxEvictionWait = time.Second, 16 * time.Second

// evict backs off from a pod whose eviction has been refused. A step is polled much more often than a disruption budget changes.
func (n *nodeSync) evict(ctx context.Context, pod *corev1.Pod, dryRun ...string) error {
	stored, _ := n.refusedEvictions.Get(pod.UID)
	last, _ := stored.(refusedEviction)
	if time.Now().Before(last.retryAt) {
		return last.err
	}
	err := n.requestEviction(ctx, pod, dryRun)
	if err == nil {
		n.refusedEvictions.Delete(pod.UID)
		return nil
	}
	wait := min(max(2*last.wait, minEvictionWait), maxEvictionWait)
	n.refusedEvictions.Set(pod.UID, refusedEviction{err: err, wait: wait, retryAt: time.Now().Add(wait)}, wait+time.Minute)
	return err
}

func (n *nodeSync) requestEviction(ctx context.Context, pod *corev1.Pod, dryRun []string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun},
	}
	// The typed client would sleep through each Retry-After.
	err := n.Kube.CoreV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	if kube.IgnoreNotFound(err) == nil {
		return nil
	}
	if unready := plan.UnreadyFor(pod, time.Now()); kube.Refused(err) && n.deleteUnhealthyAfter > 0 && unready >= n.deleteUnhealthyAfter {
		return n.deleteUnhealthy(ctx, pod, *eviction.DeleteOptions)
	}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return fmt.Errorf("pod %s cannot be evicted: %s", klog.KObj(pod), cause.Message)
	}
	return fmt.Errorf("pod %s cannot be evicted: %w", klog.KObj(pod), err)
}

// deleteUnhealthy bypasses the pod's disruption budget. The pod still gets its grace period.
func (n *nodeSync) deleteUnhealthy(ctx context.Context, pod *corev1.Pod, options metav1.DeleteOptions) error {
	err := n.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("the unready pod %s can be neither evicted nor deleted: %w", klog.KObj(pod), err)
	}
	if err == nil && len(options.DryRun) == 0 {
		n.Events.Eventf(n.stored, corev1.EventTypeWarning, "UnhealthyPodDeleted",
			"Deleted pod %s: its eviction was refused, and it had been unready for more than %s", klog.KObj(pod), n.deleteUnhealthyAfter)
	}
	return nil
}

// labelRemovals returns the patch that removes the pod's labelsToRemove.
func (n *nodeSync) labelRemovals(pod *corev1.Pod) map[string]*string {
	removals := map[string]*string{}
	for _, key := range n.request.Spec.CycleSettings.LabelsToRemove {
		if _, ok := pod.Labels[key]; ok {
			removals[key] = nil
		}
	}
	return removals
}

func (n *nodeSync) removeLabels(ctx context.Context, pod *corev1.Pod) error {
	var patch struct {
		Metadata struct {
			UID    types.UID          `json:"uid"`
			Labels map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	if patch.Metadata.UID, patch.Metadata.Labels = pod.UID, n.labelRemovals(pod); len(patch.Metadata.Labels) == 0 {
		return nil
	}
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = n.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return kube.IgnoreNotFound(err)
}
