package cycle

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
)

// nodeSync is the part of a requestSync that works on one old node and its replacement.
type nodeSync struct {
	*requestSync
	*v1.Replacement
	oldInstance cloud.InstanceID
}

// stepFunc runs the step that a node is at.
type stepFunc func(*nodeSync, context.Context) result

// runSteps runs one step for each replacement, in parallel, and moves each on to the step that its result names.
// It returns the reasons of the nodes that are not done, and the first failure among them or "".
func (s *requestSync) runSteps(ctx context.Context, replacements []v1.Replacement, step stepFunc) (reasons []string, failure string) {
	var running errgroup.Group
	running.SetLimit(parallelism)
	results := make([]result, len(replacements))
	for i := range replacements {
		running.Go(func() error {
			r := &replacements[i]
			oldInstance, _ := s.Cloud.ParseProviderID(r.ProviderID)
			if results[i] = step(&nodeSync{s, r, oldInstance}, ctx); results[i].next != "" {
				setStep(r, results[i].next)
			}
			return nil
		})
	}
	_ = running.Wait()
	for i, r := range results {
		if r.isDone() {
			continue
		}
		reason := replacements[i].Name + ": " + r.reason
		reasons = append(reasons, reason)
		if r.isFailed() && failure == "" {
			failure = reason
		}
	}
	return reasons, failure
}

func setStep(r *v1.Replacement, step v1.Step) {
	r.Step, r.Since, r.MovesAsked = step, metav1.NowMicro(), 0
}

func (n *nodeSync) stepAge() time.Duration { return time.Since(n.Since.Time) }

// cloudCaughtUp reports whether this sync's reads of the cloud are sure to show every change made before the current step.
// Until then, one read may show a change and the next one may not.
func (n *nodeSync) cloudCaughtUp() bool { return n.startedAt.Sub(n.Since.Time) > n.Settle }

func (n *nodeSync) oldNode() *corev1.Node { return n.nodeOf(n.CycleNode) }

func (n *nodeSync) newInstance() cloud.InstanceID { return cloud.InstanceID(n.NewInstance) }

// newNode returns nil until exactly one Node has the provider ID of the new instance.
func (n *nodeSync) newNode() *corev1.Node {
	if nodes := n.fleet()[n.newInstance()]; len(nodes) == 1 {
		return n.nodes.Get(nodes[0].Name)
	}
	return nil
}
