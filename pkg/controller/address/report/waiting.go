package report

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
)

// MaxPerReason bounds the size of a pool's status. It is the most nodes, and the most pods, that are listed for one reason.
const MaxPerReason = 100

// waitingLists are the parts of a pool's status that say why each node and pod waits.
type waitingLists struct {
	// queue has the nodes with which nothing is wrong, and hindered has the other nodes.
	queue, hindered []v1alpha1.WaitingNode
	pods            []v1alpha1.WaitingPod
	nodeCounts      map[plan.Cause]int
}

func (w *waitingLists) addNode(name string, verdict plan.Verdict) {
	cause := verdict.Cause
	if cause == plan.CauseUndecided || w.nodeCounts[cause] >= MaxPerReason {
		return
	}
	if w.nodeCounts == nil {
		w.nodeCounts = map[plan.Cause]int{}
	}
	w.nodeCounts[cause]++
	entry := v1alpha1.WaitingNode{NodeName: name, Reason: string(cause), Message: verdict.Message}
	if cause.Transient() || cause == plan.CauseExhausted || cause == plan.CauseStandby {
		w.queue = append(w.queue, entry)
	} else {
		w.hindered = append(w.hindered, entry)
	}
}

func (w *waitingLists) addPods(pods []*corev1.Pod, verdicts map[v1alpha1.PodReference]plan.Verdict) {
	var waiting []*corev1.Pod
	for _, pod := range pods {
		if verdict, waits := verdicts[pool.ReferenceTo(pod)]; waits && verdict.Cause != plan.CauseUndecided {
			waiting = append(waiting, pod)
		}
	}
	slices.SortFunc(waiting, pool.OldestFirst)
	counts := map[plan.Cause]int{}
	for _, pod := range waiting {
		ref := pool.ReferenceTo(pod)
		verdict := verdicts[ref]
		counts[verdict.Cause]++
		if counts[verdict.Cause] <= MaxPerReason {
			w.pods = append(w.pods, v1alpha1.WaitingPod{PodReference: ref, Reason: string(verdict.Cause), Message: verdict.Message})
		}
	}
}
