// Package rules reads a gateway's configuration, and says who may reach what. It calls nothing, so the kubectl plugin uses it too.
package rules

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// DefaultRule is the name of the rule that a gateway's own from and to make.
const DefaultRule = "default"

// file is one entry of the chart's gateways. The rules stay raw, so that a bad rule spoils no other.
type file struct {
	From, To json.RawMessage
	Rules    map[string]json.RawMessage
	// These are for the chart alone.
	Pool, Replicas, Resources, Tolerations, TerminationGracePeriodSeconds, DNSPolicy json.RawMessage
}

// Config is a gateway's rules.
type Config struct {
	// Rules are sorted by name.
	Rules []*Rule
	// Listen has the one destination of each port for plain TCP.
	Listen map[uint16]Destination
	// Refused says which rules of the file are not in force.
	Refused error

	byNamespace map[string][]*Rule
}

// Parse returns an error if the file as a whole cannot be read. In place of a bad rule, it keeps the one that previous has. previous may be nil.
func Parse(text []byte, previous *Config) (*Config, error) {
	specs, err := readFile(text)
	if err != nil {
		return nil, err
	}
	c := &Config{Listen: map[uint16]Destination{}, byNamespace: map[string][]*Rule{}}
	// A listen port stays with the rule that has it, so a new or changed rule cannot take it.
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if last := previous.rule(name); last != nil && bytes.Equal(last.spec, specs[name]) {
			c.add(last)
		} else {
			changed = append(changed, name)
		}
	}
	// For the same reason, the rules that were there before go first.
	isNew := func(name string) bool { return previous.rule(name) == nil }
	known := slices.DeleteFunc(slices.Clone(changed), isNew)
	added := slices.DeleteFunc(changed, func(name string) bool { return !isNew(name) })
	for _, name := range slices.Concat(known, added) {
		rule, err := parseRule(name, specs[name])
		if err == nil {
			err = c.checkListenPorts(rule)
		}
		if err == nil {
			c.add(rule)
			continue
		}
		c.Refused = errors.Join(c.Refused, fmt.Errorf("rule %s: %w", name, err))
		if last := previous.rule(name); last != nil && c.checkListenPorts(last) == nil {
			c.add(last)
		}
	}
	slices.SortFunc(c.Rules, byName)
	for _, rule := range c.Rules {
		for namespace := range rule.namespaces() {
			c.byNamespace[namespace] = append(c.byNamespace[namespace], rule)
		}
	}
	return c, nil
}

// readFile returns each rule's JSON by its name.
func readFile(text []byte) (map[string]json.RawMessage, error) {
	document, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	var f file
	if err := decode(document, &f); err != nil {
		return nil, err
	}
	specs := map[string]json.RawMessage{}
	maps.Copy(specs, f.Rules)
	if f.From != nil || f.To != nil {
		if specs[DefaultRule] != nil {
			return nil, errors.New("the gateway's own from and to are the rule default, so rules cannot have that name too")
		}
		if specs[DefaultRule], err = json.Marshal(map[string]json.RawMessage{"from": f.From, "to": f.To}); err != nil {
			return nil, err
		}
	}
	if len(specs) == 0 {
		return nil, errors.New("it has no rule: either rules, or both from and to, need an entry")
	}
	return specs, nil
}

// onlyDocument returns the file's one YAML document as JSON. That keeps a number a number, where a string is due.
func onlyDocument(text []byte) ([]byte, error) {
	none := []byte("null")
	only := none
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return only, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		switch {
		case err != nil:
			return nil, err
		case bytes.Equal(document, none):
		case !bytes.Equal(only, none):
			return nil, errors.New("it has a second YAML document; put all the rules into one")
		default:
			only = document
		}
	}
}

func decode[T file | ruleSpec | selectorSpec](text []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Type.Name() == "string" {
		return fmt.Errorf("a value of %s is a %s to YAML; put it in quotes", wrong.Field, wrong.Value)
	}
	return err
}

func (c *Config) rule(name string) *Rule {
	if c == nil {
		return nil
	}
	if i, found := slices.BinarySearchFunc(c.Rules, &Rule{Name: name}, byName); found {
		return c.Rules[i]
	}
	return nil
}

func (c *Config) checkListenPorts(rule *Rule) error {
	for port, destination := range rule.Listen {
		if other, taken := c.Listen[port]; taken && other != destination {
			return fmt.Errorf("listen is %d, which another rule has for %s", port, other)
		}
	}
	return nil
}

func (c *Config) add(rule *Rule) {
	c.Rules = append(c.Rules, rule)
	maps.Copy(c.Listen, rule.Listen)
}

// Namespaces returns those that some rule names.
func (c *Config) Namespaces() sets.Set[string] { return sets.KeySet(c.byNamespace) }

// For returns the rules that select the pod.
func (c *Config) For(pod *corev1.Pod) (rules Set) {
	for _, rule := range c.byNamespace[pod.Namespace] {
		if rule.selects(pod) {
			rules = append(rules, rule)
		}
	}
	return rules
}
