package addressplan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func (p *planner) podsUnavailable(pool *Pool) string {
	if !pool.HasPods() {
		return ""
	}
	if err := p.Workloads[pool.Name].Err; err != nil {
		return "no address moves for the pods, because they cannot be listed: " + err.Error()
	}
	return p.PodRefusals[pool.Name]
}

func (p *planner) heartbeatsUnavailable(pool *Pool) string {
	if p.HeartbeatErr == nil || pool.heartbeatTimeout() == 0 {
		return ""
	}
	return "heartbeatTimeout has no effect, because the nodes' Leases cannot be watched: " + p.HeartbeatErr.Error()
}

func (p *planner) podsNotServed(pool *Pool) string {
	var messages []string
	for _, pod := range p.Workloads[pool.Name].Pods {
		if verdict := p.plan.PodVerdicts[ReferenceTo(pod)]; verdict.Cause.EventType() == corev1.EventTypeWarning && verdict.Cause != "" && p.due(pod.CreationTimestamp.Add(stuckAfter)) {
			messages = append(messages, fmt.Sprintf("pod %s has no address: %s", pod.Name, verdict.Message))
		}
	}
	slices.Sort(messages)
	return firstOf(messages)
}

// withoutReadyPod allows a new holder, and a new pod, the time to start.
func (p *planner) withoutReadyPod(pool *Pool, own []*poolAddress) string {
	workload := p.Workloads[pool.Name]
	if !pool.HasPods() || !workload.Listed {
		return ""
	}
	var dark []string
	for _, a := range own {
		if a.pod != nil && a.user != nil && !slices.Contains(workload.Pods, a.user) && staying(a.user) {
			return fmt.Sprintf("pods.selector no longer matches pod %s, which keeps the address %s; a successor would get none", a.pod.Name, a.ip)
		}
		if due := a.pod != nil || a.claimed || (a.nodeReady && !pool.FollowsPods()); !due || a.serving || a.status.Moving() || p.lacksRoute(a) {
			continue
		}
		since := a.status.Since.Time
		for _, pod := range workload.Pods {
			if pod.Spec.NodeName == a.status.NodeName || pod.Spec.NodeName == "" {
				since = latest(since, pod.CreationTimestamp.Time, podCondition(pod, corev1.PodReady).LastTransitionTime.Time)
			}
		}
		if (len(workload.Pods) == 0 && !pool.FollowsPods() && p.due(since.Add(stuckAfter))) || p.due(since.Add(startTime)) {
			dark = append(dark, a.ip.String())
		}
	}
	if len(dark) == 0 {
		return ""
	}
	return fmt.Sprintf("no Ready pod uses the %s; pods.selector (%s) matches %d in the namespace %s",
		someOf("IP", dark), cmp.Or(pool.PodSelector.String(), "all"), len(workload.Pods), pool.Spec.Pods.Namespace)
}
