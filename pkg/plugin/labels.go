package plugin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/controller/label/labelrules"
)

type labelsResult struct {
	Rules    int                  `json:"rules"`
	Problems []labelrules.Problem `json:"problems"`
	// Changes is null if the cluster could not be read.
	Changes []labelChange `json:"changes"`
}

type labelChange struct {
	Node string `json:"node"`
	// Action is add, remove, adopt or clash.
	Action string `json:"action"`
	Label  string `json:"label"`
}

func (p *plugin) labelsCommand() *cobra.Command {
	var adopt bool
	command := &cobra.Command{
		Use: "labels DIR", Short: "Check a folder of label rules, and show what they would change", Args: arguments(1),
		RunE: func(command *cobra.Command, args []string) error {
			folder, err := labelrules.Read(args[0])
			if err != nil {
				return err
			}
			rules := folder.Parse()
			r := &labelsResult{Rules: rules.Len(), Problems: append([]labelrules.Problem{}, rules.Problems...)}
			nodes, err := p.listNodes(command.Context())
			if err == nil {
				r.Changes = []labelChange{}
			}
			for _, node := range nodes {
				r.add(node, rules.Derive(node, adopt))
			}
			if len(r.Problems) > 0 {
				err = errors.Join(err, fmt.Errorf("bad rules: %d", len(r.Problems)))
			}
			return errors.Join(p.out.print(r), err)
		},
	}
	command.Flags().BoolVar(&adopt, "adopt", false, "As under 'mooring as k8s-auto-labeller'")
	return command
}

func (r *labelsResult) add(node *corev1.Node, outcome labelrules.Outcome) {
	before, after := sets.New(labelrules.Owned(node)...), sets.New(labelrules.Owned(outcome.Node)...)
	for _, key := range sets.List(before.SymmetricDifference(after).Insert(outcome.Clashes...)) {
		change := labelChange{node.Name, "add", key + "=true"}
		switch _, present := node.Labels[key]; {
		case slices.Contains(outcome.Clashes, key):
			change.Action, change.Label = "clash", key+"="+node.Labels[key]
		case before.Has(key):
			change.Action = "remove"
		case present:
			change.Action = "adopt"
		}
		r.Changes = append(r.Changes, change)
	}
}

func (r *labelsResult) describe(p printer) {
	table(p, "NODE ACTION LABEL", r.Changes, func(c labelChange) []string { return []string{c.Node, c.Action, c.Label} })
	if r.Changes != nil && len(r.Changes) == 0 {
		p.line("No node would change.")
	}
	p.line(fmt.Sprintf("Rules that work: %d.", r.Rules))
	for _, problem := range r.Problems {
		p.line(problem.String())
	}
}
