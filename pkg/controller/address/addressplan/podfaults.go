package addressplan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func (m *maker) podsUnavailable(pool *Pool) string {
	if !pool.HasPods() {
		return ""
	}
	if err := m.Workloads[pool.Name].Err; err != nil {
		return "no address moves for the pods, because they cannot be listed: " + err.Error()
	}
	return m.PodRefusals[pool.Name]
}

func (m *maker) heartbeatsUnavailable(pool *Pool) string {
	if m.HeartbeatErr == nil || pool.heartbeatTimeout() == 0 {
		return ""
	}
	return "heartbeatTimeout has no effect, because the nodes' Leases cannot be watched: " + m.HeartbeatErr.Error()
}

func (m *maker) podsNotServed(pool *Pool) string {
	var messages []string
	for _, pod := range m.Workloads[pool.Name].Pods {
		if verdict := m.plan.PodVerdicts[ReferenceTo(pod)]; verdict.Cause.EventType() == corev1.EventTypeWarning && verdict.Cause != "" && m.due(pod.CreationTimestamp.Add(stuckAfter)) {
			messages = append(messages, fmt.Sprintf("pod %s has no address: %s", pod.Name, verdict.Message))
		}
	}
	slices.Sort(messages)
	return firstOf(messages)
}

// withoutReadyPod allows a new holder, and a new pod, the time to start.
func (m *maker) withoutReadyPod(pool *Pool, own []*poolAddress) string {
	workload := m.Workloads[pool.Name]
	if !pool.HasPods() || !workload.Listed {
		return ""
	}
	var dark []string
	for _, a := range own {
		if a.pod != nil && a.user != nil && !slices.Contains(workload.Pods, a.user) && staying(a.user) {
			return fmt.Sprintf("pods.selector no longer matches pod %s, which keeps the address %s; a successor would get none", a.pod.Name, a.ip)
		}
		if due := a.pod != nil || a.claimed || (a.nodeReady && !pool.FollowsPods()); !due || a.serving || a.status.Moving() || m.lacksRoute(a) {
			continue
		}
		since := a.status.Since.Time
		for _, pod := range workload.Pods {
			if pod.Spec.NodeName == a.status.NodeName || pod.Spec.NodeName == "" {
				since = latest(since, pod.CreationTimestamp.Time, podCondition(pod, corev1.PodReady).LastTransitionTime.Time)
			}
		}
		if (len(workload.Pods) == 0 && !pool.FollowsPods() && m.due(since.Add(stuckAfter))) || m.due(since.Add(startTime)) {
			dark = append(dark, a.ip.String())
		}
	}
	if len(dark) == 0 {
		return ""
	}
	return fmt.Sprintf("no Ready pod uses the %s; pods.selector (%s) matches %d in the namespace %s",
		someOf("IP", dark), cmp.Or(pool.PodSelector.String(), "all"), len(workload.Pods), pool.Spec.Pods.Namespace)
}
