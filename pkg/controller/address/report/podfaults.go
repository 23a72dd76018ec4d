package report

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
)

func (m *maker) podsUnavailable(pool *pool.Pool) string {
	if !pool.HasPods() {
		return ""
	}
	if err := m.Workloads[pool.Name].Err; err != nil {
		return "no address moves for the pods, because they cannot be listed: " + err.Error()
	}
	return m.PodRefusals[pool.Name]
}

func (m *maker) podsBypassAddress(pool *pool.Pool) string {
	faults := m.SNAT.FaultsFor(m.Workloads[pool.Name].Pods)
	if len(faults) == 0 {
		return ""
	}
	return "the pods' traffic does not leave from their address, because " + faults[0].Cause
}

func (m *maker) heartbeatsUnavailable(pool *pool.Pool) string {
	if m.HeartbeatErr == nil || !pool.SetsHeartbeatTimeout() {
		return ""
	}
	return "heartbeatTimeout has no effect, because the nodes' Leases cannot be watched: " + m.HeartbeatErr.Error()
}

func (m *maker) podsNotServed(pl *pool.Pool) string {
	var messages []string
	for _, pod := range m.Workloads[pl.Name].Pods {
		if why := m.whyNotServed(pl, pod); why != "" && m.due(pod.CreationTimestamp.Add(plan.StuckAfter)) {
			messages = append(messages, fmt.Sprintf("pod %s has no address: %s", pod.Name, why))
		}
	}
	slices.Sort(messages)
	return firstOf(messages)
}

// whyNotServed returns "" if the pod has an address, or one is coming.
func (m *maker) whyNotServed(pl *pool.Pool, pod *corev1.Pod) string {
	if verdict, waits := m.plan.PodVerdicts[pool.ReferenceTo(pod)]; waits && verdict.Cause.EventType() == corev1.EventTypeWarning {
		return verdict.Message
	}
	// While an attachment keeps failing, the verdict changes with each try.
	if pl.FollowsPods() && pool.Staying(pod) && !pool.HasItsAddress(pod) {
		return m.FailuresOn(pod.Spec.NodeName).Message
	}
	return ""
}

// withoutReadyPod allows a new holder, and a new pod, the time to start.
func (m *maker) withoutReadyPod(pl *pool.Pool, own []*plan.Address) string {
	workload := m.Workloads[pl.Name]
	if !pl.HasPods() || !workload.Listed {
		return ""
	}
	var dark []string
	for _, a := range own {
		if a.Pod != nil && a.User != nil && !slices.Contains(workload.Pods, a.User) && pool.Staying(a.User) {
			return fmt.Sprintf("pods.selector no longer matches pod %s, which keeps the address %s; a successor would get none", a.Pod.Name, a.IP)
		}
		if due := a.Pod != nil || a.Claimed || (a.NodeReady && !pl.FollowsPods()); !due || a.Serving || a.Status.Moving() || m.LacksRoute(a) {
			continue
		}
		since := a.Status.Since.Time
		for _, pod := range workload.Pods {
			if pod.Spec.NodeName == a.Status.NodeName || pod.Spec.NodeName == "" {
				since = plan.Latest(since, pod.CreationTimestamp.Time, pool.PodCondition(pod, corev1.PodReady).LastTransitionTime.Time)
			}
		}
		if (len(workload.Pods) == 0 && !pl.FollowsPods() && m.due(since.Add(plan.StuckAfter))) || m.due(since.Add(plan.StartTime)) {
			dark = append(dark, a.IP.String())
		}
	}
	if len(dark) == 0 {
		return ""
	}
	return fmt.Sprintf("no Ready pod uses the %s; pods.selector (%s) matches %d in the namespace %s",
		someOf("IP", dark), cmp.Or(pl.PodSelector.String(), "all"), len(workload.Pods), pl.Spec.Pods.Namespace)
}
