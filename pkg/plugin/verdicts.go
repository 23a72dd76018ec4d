package plugin

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressplan "mooring.dev/mooring/pkg/controller/address/plan"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	addressreport "mooring.dev/mooring/pkg/controller/address/report"
	"mooring.dev/mooring/pkg/kube"
)

// Only the controller has asked the cloud, so why and status repeat what it has published, and simulate nothing.

var notActedYet = addressplan.Verdict{Cause: addressplan.CauseUndecided, Message: "Mooring has not acted on it yet"}

// verdicts says why each selected node that holds no address has none.
func (s *snapshot) verdicts() map[string]addressplan.Verdict {
	published := s.publishedVerdicts()
	holders := sets.New[string]()
	targets := map[string]addressplan.Verdict{}
	for _, record := range s.records {
		status := addressrecord.StatusOf(record)
		if at := status.Holder(); at != nil {
			holders.Insert(at.NodeName + "/" + at.ProviderID)
		}
		if status.Moving() && status.Target != nil {
			targets[status.Target.NodeName] = addressplan.Attaching(addressrecord.IP(record))
		}
	}
	all := addresspool.CompileAll(s.pools, s.leavingTaints)
	verdicts := map[string]addressplan.Verdict{}
	for _, node := range s.nodes {
		pools := all.Selecting(node)
		servesNodes := slices.ContainsFunc(pools, func(pool *addresspool.Pool) bool { return !pool.FollowsPods() })
		switch name := node.Name; {
		case len(pools) == 0 || holders.Has(name+"/"+node.Spec.ProviderID):
		case targets[name].Cause != "":
			verdicts[name] = targets[name]
		case servesNodes && kube.NodeLeaving(node, s.leavingTaints):
			verdicts[name] = addressplan.Leaving
		case published[name].Cause != "":
			verdicts[name] = published[name]
		case !servesNodes && !s.hasPodOn(name, pools):
			verdicts[name] = addressplan.NoPod
		default:
			verdicts[name] = unlistedVerdict(pools[0])
		}
	}
	return verdicts
}

func (s *snapshot) hasPodOn(node string, pools []*addresspool.Pool) bool {
	isThere := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node && addresspool.Staying(pod) }
	return slices.ContainsFunc(pools, func(pool *addresspool.Pool) bool { return slices.ContainsFunc(s.workloads[pool.Name].Pods, isThere) })
}

// publishedVerdicts returns what the pools' statuses say, by node.
func (s *snapshot) publishedVerdicts() map[string]addressplan.Verdict {
	verdicts := map[string]addressplan.Verdict{}
	for _, pool := range s.pools {
		for _, w := range slices.Concat(pool.Status.Queue, pool.Status.Waiting) {
			if w.Reason != addressreport.NodePatchRefused {
				verdicts[w.NodeName] = addressplan.Verdict{Cause: addressplan.Cause(w.Reason), Message: w.Message}
			}
		}
	}
	return verdicts
}

// unlistedVerdict is for a node that its pool's status does not list. Either the node is new, or the list for its reason is full.
func unlistedVerdict(pool *addresspool.Pool) addressplan.Verdict {
	counts := map[string]int{}
	for _, w := range slices.Concat(pool.Status.Queue, pool.Status.Waiting) {
		counts[w.Reason]++
		if counts[w.Reason] == addressreport.MaxPerReason && w.Reason != addressreport.NodePatchRefused {
			return addressplan.Verdict{Cause: addressplan.Cause(w.Reason), Message: fmt.Sprintf(
				"pool %s lists only the first %d nodes with the reason %s; this node's Events have its own cause", pool.Name, addressreport.MaxPerReason, w.Reason)}
		}
	}
	return notActedYet
}

// publishedPodVerdict has an empty cause if the pool's status does not list the pod.
func publishedPodVerdict(pool *v1alpha1.AddressPool, pod *corev1.Pod) addressplan.Verdict {
	for _, w := range pool.Status.WaitingPods {
		if w.PodReference == addresspool.ReferenceTo(pod) {
			return addressplan.Verdict{Cause: addressplan.Cause(w.Reason), Message: w.Message}
		}
	}
	return addressplan.Verdict{}
}

// refusal returns why the controller cannot patch a Node, or "".
func (s *snapshot) refusal(node string) string {
	for _, pool := range s.pools {
		for _, w := range pool.Status.Waiting {
			if w.NodeName == node && w.Reason == addressreport.NodePatchRefused {
				return w.Message
			}
		}
	}
	return ""
}
