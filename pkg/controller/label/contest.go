package label

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/controller/label/labelrules"
)

// comebackWindow is how soon a removed label must be back to count as another installation's.
const comebackWindow = time.Minute

// contests finds the labels that another installation of Mooring derives. Both list their labels in the
// same annotation, so each would remove the other's without end. Here, a label that comes back is left alone.
type contests struct {
	mu     sync.Mutex
	byNode map[string]map[string]removal
}

type removal struct {
	at        time.Time
	contested bool
}

// check takes the keys that the rules would remove from a node. It returns those that must stay, and those of them that are news.
func (c *contests) check(node string, removing []string) (keep, found []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	removals := c.byNode[node]
	maps.DeleteFunc(removals, func(key string, r removal) bool {
		return (r.contested && !slices.Contains(removing, key)) || (!r.contested && time.Since(r.at) > comebackWindow)
	})
	for _, key := range removing {
		if r, removed := removals[key]; removed {
			if keep = append(keep, key); !r.contested {
				found = append(found, key)
			}
			removals[key] = removal{contested: true}
		}
	}
	if len(removals) == 0 {
		delete(c.byNode, node)
	}
	return keep, found
}

// notePatch takes a patch that has succeeded. A label that this installation has put back itself is no contest.
func (c *contests) notePatch(before, after *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range labelrules.Removed(after, before) {
		delete(c.byNode[before.Name], key)
	}
	for _, key := range labelrules.Removed(before, after) {
		if c.byNode[before.Name] == nil {
			c.byNode[before.Name] = map[string]removal{}
		}
		c.byNode[before.Name][key] = removal{at: time.Now()}
	}
}

func (c *contests) forget(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byNode, node)
}
