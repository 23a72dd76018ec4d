package labelrules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Rules are a folder's rules, parsed.
type Rules struct {
	// Problems are by file and line. The label of a file that has one is left as it is.
	Problems []Problem

	// ordered has each rule after those that it builds on.
	ordered []*rule
	// broken has the keys of files, and the prefixes of folders, that have a problem.
	broken sets.Set[string]
}

// Problem is a fault in a rule.
type Problem struct {
	File string `json:"file"`
	// Line is 0 if the fault is the whole file's.
	Line    int    `json:"line"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

type rule struct {
	key       string
	selectors []labels.Selector
	// reads maps each label key that the rule tests to the first line that does so.
	// negates does the same for the tests that pass when the label is absent.
	reads, negates map[string]int
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse parses every file of the folder.
func (f *Folder) Parse() *Rules {
	r := &Rules{broken: sets.New[string]()}
	parsed := map[string]*rule{}
	for _, key := range slices.Sorted(maps.Keys(f.Files)) {
		if rule := r.parseFile(key, f.Files[key]); !r.broken.Has(key) {
			parsed[key] = rule
		}
	}
	r.refuseCycles(parsed)

	r.order(parsed)
	return r
}

// order sorts the rules so that each comes after those whose labels it reads. It refuses a rule that matches
// on the absence of an address label, of a broken rule's label, or of a label derived from those.
func (r *Rules) order(parsed map[string]*rule) {
	// unreliable has the keys whose absence a rule must not match on, with the reason.
	unreliable, placed := map[string]string{}, sets.New[string]()
	var place func(key string)
	place = func(key string) {
		switch rule := parsed[key]; {
		case placed.Has(key):
		case isAddressLabel(key):
			unreliable[key] = "it follows the node's address, and a pool that selects on this rule would never settle"
		case r.isBroken(key):
			unreliable[key] = "it depends on the bad rule " + key
		case rule != nil:
			placed.Insert(key)
			for _, input := range slices.Sorted(maps.Keys(rule.reads)) {
				place(input)
				unreliable[key] = cmp.Or(unreliable[key], unreliable[input])
				if line := rule.negates[input]; line > 0 && unreliable[input] != "" {
					r.refuse(key, line, fmt.Sprintf("cannot match on the absence of %s: %s", input, unreliable[input]))
					return
				}
			}
			r.ordered = append(r.ordered, rule)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(parsed)) {
		place(key)
	}
}

func isAddressLabel(key string) bool {
	return strings.HasPrefix(key, "mooring.dev/") || strings.HasPrefix(key, "tag.mooring.dev/") || strings.HasPrefix(key, markerPrefix)
}

func (r *Rules) isBroken(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return r.broken.Has(key) || r.broken.Has(prefix)
}

// Len counts the rules that work.
func (r *Rules) Len() int { return len(r.ordered) }

func (r *Rules) refuse(key string, line int, message string) {
	r.broken.Insert(key)
	r.Problems = append(r.Problems, Problem{key, line, message})
}

// parseFile stops at the first error, so that a file that is not a rule at all is reported only once.
func (r *Rules) parseFile(key string, file File) *rule {
	switch faults := content.IsLabelKey(key); {
	case file.Problem != "":
		r.refuse(key, 0, file.Problem)
	case len(faults) > 0:
		r.refuse(key, 0, "the file's path is not a label's key: "+faults[0])
	case isAddressLabel(key):
		r.refuse(key, 0, "labels under this prefix belong to the address controller")
	}
	parsed := &rule{key: key, reads: map[string]int{}, negates: map[string]int{}}
	for i, line := range strings.Split(lineEnds.Replace(file.Text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.Join(strings.Fields(line), " "); line == "" || r.broken.Has(key) {
			continue
		}
		selector, err := labels.Parse(line)
		if strings.ContainsRune(line, 0) {
			// The parser takes NUL for the end, and an empty selector matches every node.
			err = errors.New("it holds a NUL byte")
		}
		if err != nil {
			r.refuse(key, i+1, fmt.Sprintf("%.80q is not a label selector: %.300s", line, err))
			break
		}
		parsed.selectors = append(parsed.selectors, selector)
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			parsed.reads[requirement.Key()] = cmp.Or(parsed.reads[requirement.Key()], i+1)
			if requirement.Matches(labels.Set{}) {
				parsed.negates[requirement.Key()] = cmp.Or(parsed.negates[requirement.Key()], i+1)
			}
		}
	}
	return parsed
}

// refuseCycles refuses each rule that depends on itself, and names a shortest such cycle in the message.
func (r *Rules) refuseCycles(parsed map[string]*rule) {
	inputs := map[string][]string{}
	for key, rule := range parsed {
		inputs[key] = slices.DeleteFunc(slices.Sorted(maps.Keys(rule.reads)), func(input string) bool { return parsed[input] == nil })
	}
	for _, start := range slices.Sorted(maps.Keys(parsed)) {
		readBy := map[string]string{}
		for queue := []string{start}; len(queue) > 0 && readBy[start] == ""; queue = queue[1:] {
			for _, input := range inputs[queue[0]] {
				if readBy[input] == "" {
					readBy[input], queue = queue[0], append(queue, input)
				}
			}
		}
		if readBy[start] == "" {
			continue
		}
		cycle := []string{start, readBy[start]}
		for cycle[len(cycle)-1] != start {
			cycle = append(cycle, readBy[cycle[len(cycle)-1]])
		}
		slices.Reverse(cycle)
		r.refuse(start, parsed[start].reads[cycle[1]], fmt.Sprintf("rules build on each other in a cycle: %.500s", strings.Join(cycle, " -> ")))
	}
}
