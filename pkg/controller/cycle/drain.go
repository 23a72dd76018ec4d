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
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/internal/kube"
	"mooring.dev/mooring/pkg/controller/cycle/internal/plan"
)

// podsOn asks the API server, so that no installation caches all pods.
func (t *task) podsOn(ctx context.Context, node string) (plan.Pods, error) {
	list, err := t.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return plan.Pods{}, err
	}
	return plan.SortPods(list.Items, t.request.Spec.CycleSettings, time.Now()), nil
}

// awaitPods keeps the address where it is until the pods that use it can all go.
func (t *task) awaitPods(ctx context.Context) error {
	pods, err := t.podsOn(ctx, t.Name)
	if err != nil {
		return err
	}
	if waitedFor := slices.Concat(pods.Undisruptable, pods.Leaving); len(waitedFor) > 0 {
		return fmt.Errorf("waiting for pod %s to end", klog.KObj(waitedFor[0]))
	}
	record := t.addressToHandOn()
	if record == nil {
		return t.enter(plan.Draining)
	}
	for _, pod := range pods.Evictable {
		if err := t.evict(ctx, pod, metav1.DryRunAll); err != nil {
			return err
		}
	}
	t.Address = record.Name
	return t.enter(plan.Moving)
}

func (t *task) drain(ctx context.Context) error {
	pods, err := t.podsOn(ctx, t.Name)
	if err == nil {
		err = t.evictAll(ctx, pods)
	}
	for _, pod := range pods.Staying {
		if err == nil {
			err = t.removeLabels(ctx, pod)
		}
	}
	if err != nil {
		return err
	}
	return t.enter(plan.Terminating)
}

// evictAll returns nil once the pods have gone. One that is refused holds up no other.
func (t *task) evictAll(ctx context.Context, pods plan.Pods) (refusal error) {
	for _, pod := range pods.Evictable {
		// The eviction comes first: without its labels, the pod might be outside its disruption budget.
		err := t.evict(ctx, pod)
		if err == nil {
			err = t.removeLabels(ctx, pod)
		}
		refusal = cmp.Or(refusal, err)
	}
	for _, pod := range pods.Leaving {
		refusal = cmp.Or(refusal, t.removeLabels(ctx, pod))
	}
	if left := slices.Concat(pods.Undisruptable, pods.Evictable, pods.Leaving); refusal == nil && len(left) > 0 {
		return fmt.Errorf("waiting for pod %s to end", klog.KObj(left[0]))
	}
	return refusal
}

func (t *task) evict(ctx context.Context, pod *corev1.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun},
	}
	// The typed client would sleep through each Retry-After.
	err := t.Kube.CoreV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	if kube.IgnoreNotFound(err) == nil {
		return nil
	}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return fmt.Errorf("pod %s cannot be evicted: %s", klog.KObj(pod), cause.Message)
	}
	return fmt.Errorf("pod %s cannot be evicted: %w", klog.KObj(pod), err)
}

// labelsOf returns the patch that removes the pod's labelsToRemove.
func (t *task) labelsOf(pod *corev1.Pod) map[string]*string {
	removals := map[string]*string{}
	for _, key := range t.request.Spec.CycleSettings.LabelsToRemove {
		if _, ok := pod.Labels[key]; ok {
			removals[key] = nil
		}
	}
	return removals
}

func (t *task) removeLabels(ctx context.Context, pod *corev1.Pod) error {
	var patch struct {
		Metadata struct {
			UID    types.UID          `json:"uid"`
			Labels map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	if patch.Metadata.UID, patch.Metadata.Labels = pod.UID, t.labelsOf(pod); len(patch.Metadata.Labels) == 0 {
		return nil
	}
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = t.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return kube.IgnoreNotFound(err)
}
