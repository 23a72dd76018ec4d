package virtual

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/memapi"
)

// The workload's pods are in this namespace, have the label app=sip and that of a gateway named sip, and take these times to start and to stop.
const (
	PodNamespace = "voice"
	StartTime    = 2 * time.Second
	StopTime     = 5 * time.Second
	// EvictionTime is for how long they tolerate a node that is not Ready.
	EvictionTime = 5 * time.Minute
)

// Pods returns the spec.pods that selects the workload.
func Pods(binding v1alpha1.PodBinding) *v1alpha1.PoolPods {
	return &v1alpha1.PoolPods{Namespace: PodNamespace, Binding: binding, Selector: v1alpha1.PodSelector{MatchLabels: map[string]v1alpha1.LabelValue{"app": "sip"}}}
}

// Workload stands in for a StatefulSet or a ReplicaSet "sip" and its controller, the scheduler, the kubelets, the taint manager and the collector of orphaned pods.
// Its pods wait for their address before they start, have the readiness gate, and take one node each among those with role=sip.
type Workload struct {
	cluster  *Cluster
	kind     string
	replicas atomic.Int32
	// fits, if set, also has to allow a pod on a node.
	fits atomic.Pointer[func(pod, node string) bool]

	// evictsNothing turns the taint manager off.
	evictsNothing atomic.Bool

	serial int
	// since has when each pod's containers began to start, and orphaned when its Node was first missed.
	since, orphaned map[types.UID]time.Time
	// notReady has when each pod's node was first seen not Ready.
	notReady map[types.UID]time.Time
}

// RunWorkload runs one until the test ends. kind is StatefulSet or ReplicaSet.
func (c *Cluster) RunWorkload(kind string, replicas int32) *Workload {
	w := &Workload{cluster: c, kind: kind, since: map[types.UID]time.Time{}, orphaned: map[types.UID]time.Time{}, notReady: map[types.UID]time.Time{}}
	if kind == "StatefulSet" {
		_, err := c.Kube.AppsV1().StatefulSets(PodNamespace).Create(c.T.Context(), &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "sip"}}, metav1.CreateOptions{})
		c.Must(err)
	}
	w.Scale(replicas)
	go wait.UntilWithContext(c.T.Context(), w.tick, 500*time.Millisecond)
	return w
}

// Scale sets the number of replicas.
func (w *Workload) Scale(replicas int32) {
	if c := w.cluster; w.kind == "StatefulSet" {
		c.Must(Edit(c.T.Context(), c.Kube.AppsV1().StatefulSets(PodNamespace), "sip", func(set *appsv1.StatefulSet) { set.Spec.Replicas = &replicas }))
	}
	w.replicas.Store(replicas)
}

// Fit limits where the scheduler puts pods from now on.
func (w *Workload) Fit(fits func(pod, node string) bool) { w.fits.Store(&fits) }

// EvictNothing leaves the pods of dead nodes alone from now on, as Kubernetes does when most of a small zone is down.
func (w *Workload) EvictNothing() { w.evictsNothing.Store(true) }

// Pods returns the workload's pods. Do not change them.
func (w *Workload) Pods() []*corev1.Pod {
	return slices.DeleteFunc(memapi.Objects[*corev1.Pod](w.cluster.API, "pods"), func(pod *corev1.Pod) bool { return pod.Namespace != PodNamespace })
}

// Evict deletes a pod with its grace period.
func (w *Workload) Evict(name string) { w.delete(w.cluster.T.Context(), name, metav1.DeleteOptions{}) }

// Serving returns, by node, the name of each Ready pod whose instance has the address in its annotation.
func (w *Workload) Serving() map[string]string {
	serving := map[string]string{}
	for _, pod := range w.Pods() {
		if isTrue(pod, corev1.PodReady) && !w.cluster.has(pod.Spec.NodeName, Hung) && w.cluster.InstanceOf(pod.Spec.NodeName).PublicIP.String() == pod.Annotations[v1alpha1.PodAddressAnnotation] {
			serving[pod.Spec.NodeName] = pod.Name
		}
	}
	return serving
}

// A write that fails is made again by the next tick.
func (w *Workload) tick(ctx context.Context) {
	w.keepReplicas(ctx)
	for _, pod := range w.Pods() {
		if pod.Spec.NodeName == "" {
			w.schedule(ctx, pod)
		} else {
			w.run(ctx, pod)
		}
	}
}

func (w *Workload) delete(ctx context.Context, name string, options metav1.DeleteOptions) {
	_ = w.cluster.Kube.CoreV1().Pods(PodNamespace).Delete(ctx, name, options)
}

func (w *Workload) keepReplicas(ctx context.Context) {
	pods, replicas := w.Pods(), int(w.replicas.Load())
	staying := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if w.kind != "StatefulSet" {
		if len(staying) < replicas {
			w.create(ctx, fmt.Sprintf("sip-%02d", w.serial))
			w.serial++
		} else if len(staying) > replicas {
			w.Evict(staying[0].Name)
		}
		return
	}
	for i := range replicas {
		if name := fmt.Sprint("sip-", i); !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name }) {
			w.create(ctx, name)
		}
	}
	for _, pod := range staying {
		if pod.Name >= fmt.Sprint("sip-", replicas) {
			w.Evict(pod.Name)
		}
	}
}

func (w *Workload) create(ctx context.Context, name string) {
	_, _ = w.cluster.Kube.CoreV1().Pods(PodNamespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"app": "sip", v1alpha1.GatewayLabel: "sip"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: w.kind, Name: "sip", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(StopTime.Seconds()))},
	}, metav1.CreateOptions{})
}

func (w *Workload) schedule(ctx context.Context, pod *corev1.Pod) {
	pods, fits := w.Pods(), w.fits.Load()
	for _, node := range w.cluster.Nodes() {
		taken := slices.ContainsFunc(pods, func(other *corev1.Pod) bool { return other.Spec.NodeName == node.Name })
		if !taken && node.Labels["role"] == "sip" && kube.NodeReady(node) && !node.Spec.Unschedulable && len(node.Spec.Taints) == 0 && (fits == nil || (*fits)(pod.Name, node.Name)) {
			pod = pod.DeepCopy()
			pod.Spec.NodeName = node.Name
			_, _ = w.cluster.Kube.CoreV1().Pods(PodNamespace).Update(ctx, pod, metav1.UpdateOptions{})
			return
		}
	}
}

func (w *Workload) run(ctx context.Context, pod *corev1.Pod) {
	node := w.cluster.Node(pod.Spec.NodeName)
	alive := node != nil && kube.NodeReady(node) && !w.cluster.has(node.Name, Hung)
	if node == nil && w.orphaned[pod.UID].IsZero() {
		w.orphaned[pod.UID] = time.Now()
	}
	if (node == nil && time.Since(w.orphaned[pod.UID]) > 40*time.Second) || (alive && pod.DeletionTimestamp != nil && time.Now().After(pod.DeletionTimestamp.Time)) {
		w.delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		return
	}
	switch {
	case node == nil || kube.NodeReady(node) || w.evictsNothing.Load():
		delete(w.notReady, pod.UID)
	case w.notReady[pod.UID].IsZero():
		w.notReady[pod.UID] = time.Now()
	case time.Since(w.notReady[pod.UID]) >= EvictionTime && pod.DeletionTimestamp == nil:
		_ = w.cluster.evict(ctx, PodNamespace, pod.Name, "DeletionByTaintManager")
		return
	}
	if alive && w.since[pod.UID].IsZero() && pod.Annotations[v1alpha1.PodAddressAnnotation] != "" {
		w.since[pod.UID] = time.Now()
	}
	running := !w.since[pod.UID].IsZero() && time.Since(w.since[pod.UID]) >= StartTime
	// Only Kubernetes's verdict on a dead node changes its pods' status.
	unnoticed := !alive && node != nil && kube.NodeReady(node) && w.cluster.InstanceOf(node.Name).State == simulator.Running
	if ready := alive && running && isTrue(pod, v1alpha1.PodAddressCondition); ready != isTrue(pod, corev1.PodReady) && !unnoticed {
		pod = pod.DeepCopy()
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
		status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()})
		_, _ = w.cluster.Kube.CoreV1().Pods(PodNamespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
}

func isTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}
