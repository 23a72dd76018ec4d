// Package label keeps the labels that rules derive from a node's other labels.
package label

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/label/labelrules"
	"mooring.dev/mooring/pkg/kube"
)

// Config is what the controller needs besides its environment.
type Config struct {
	// Dir is the folder of rules.
	Dir string
	// Adopt takes over a label that is "true" on a node which its rule matches.
	Adopt bool
}

type labelController struct {
	*controller.Env
	Config
	nodes *kube.Nodes
	queue *controller.Queue[string]
	// rules is nil until this replica leads and has read them. Rules read at startup could be out of date by then.
	rules    atomic.Pointer[labelrules.Rules]
	contests contests

	mu sync.Mutex
	// clashes has, for each node, the label keys for which a LabelClash Event was sent.
	clashes map[string][]string
}

// New returns the label controller. It fails if the folder cannot be read.
func New(env *controller.Env, config Config) (controller.Interface, error) {
	if _, err := labelrules.Read(config.Dir); err != nil {
		return nil, err
	}
	registerMetrics()
	c := &labelController{Env: env, Config: config, nodes: env.Nodes(), clashes: map[string][]string{}}
	c.contests.byNode = map[string]map[string]removal{}
	c.queue = controller.NewQueue(env, "label_nodes", c.nodes.Workers(env.Workers), c.syncNode)
	return c, nil
}

func (c *labelController) Synced() bool { return c.nodes.Synced() }

func (c *labelController) Run(ctx context.Context) {
	c.nodes.OnChange(func(before, after *corev1.Node) {
		if before == nil || after == nil || !maps.Equal(before.Labels, after.Labels) ||
			before.Annotations[labelrules.OwnedAnnotation] != after.Annotations[labelrules.OwnedAnnotation] {
			c.queue.Add(kube.Latest(before, after).Name)
		}
	})
	controller.Run(ctx, c.queue, &reloader{dir: c.Dir, apply: c.setRules})
}

func (c *labelController) setRules(rules *labelrules.Rules) {
	c.rules.Store(rules)
	for _, node := range c.nodes.List() {
		c.queue.Add(node.Name)
	}
}

func (c *labelController) syncNode(ctx context.Context, name string) error {
	node, rules := c.nodes.Get(name), c.rules.Load()
	if node == nil || rules == nil {
		c.swapClashes(name, nil)
		c.contests.forget(name)
		return nil
	}
	evaluations.Inc()
	outcome := rules.Derive(node, c.Adopt)
	keep, found := c.contests.check(name, labelrules.Removed(node, outcome.Node))
	if len(keep) > 0 {
		outcome = rules.Derive(node, c.Adopt, keep...)
	}
	for _, key := range found {
		c.Events.Eventf(node, corev1.EventTypeWarning, "LabelContested",
			"The label %s came back after it was removed, so it stays. Another installation of Mooring probably derives it: give all rules to one of them.", key)
	}
	known := c.swapClashes(name, outcome.Clashes)
	for _, key := range outcome.Clashes {
		if !slices.Contains(known, key) {
			c.Events.Eventf(node, corev1.EventTypeWarning, "LabelClash", "The rule %s matches, but someone else has set that label to %q. It stays.", key, node.Labels[key])
		}
	}
	// The patch fails if the node has changed, so a label that someone has just set is not overwritten.
	err := c.nodes.Patch(ctx, node, outcome.Node)
	if err == nil && !c.DryRun {
		c.contests.notePatch(node, outcome.Node)
	} else if kube.Rejected(err) && c.queue.NumRequeues(name) == 0 {
		c.Events.Eventf(node, corev1.EventTypeWarning, "NodePatchRefused", "The node's derived labels cannot be written: %v", err)
	}
	return kube.IgnoreNotFound(err)
}

func (c *labelController) swapClashes(name string, clashes []string) (known []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known = c.clashes[name]
	if delete(c.clashes, name); len(clashes) > 0 {
		c.clashes[name] = clashes
	}
	return known
}
