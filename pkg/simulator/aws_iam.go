package simulator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// clusterTag is on every instance and group that is not Untagged. It is the placeholder of the shipped policies.
const clusterTag = "kubernetes.io/cluster/CLUSTER"

// Policy is the Allow statements of IAM policy documents.
type Policy struct{ statements []statement }

type statement struct {
	Sid, Effect      string
	Action, Resource oneOrMany
	// Condition has the wanted values, by operator and key.
	Condition map[string]map[string]oneOrMany

	resources *regexp.Regexp
}

type oneOrMany []string

func (o *oneOrMany) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("[")) {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]string)(o))
}

// operators compare the values that a request has for a key, which may be none, with those of a condition.
var operators = map[string]func(got, want []string) bool{
	"Null":         func(got, want []string) bool { return slices.Contains(want, fmt.Sprint(len(got) == 0)) },
	"StringEquals": func(got, want []string) bool { return len(got) == 1 && slices.Contains(want, got[0]) },
	"ForAllValues:StringEquals": func(got, want []string) bool {
		return !slices.ContainsFunc(got, func(value string) bool { return !slices.Contains(want, value) })
	},
}

// ParsePolicy reads IAM policy documents. It refuses whatever it could not evaluate.
func ParsePolicy(documents ...[]byte) (*Policy, error) {
	policy := &Policy{}
	for _, text := range documents {
		var document struct {
			Version   string
			Statement []statement
		}
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&document); err != nil {
			return nil, fmt.Errorf("reading an IAM policy: %w", err)
		}
		for _, s := range document.Statement {
			if err := s.compile(); err != nil {
				return nil, fmt.Errorf("statement %q: %w", s.Sid, err)
			}
			policy.statements = append(policy.statements, s)
		}
	}
	return policy, nil
}

func (s *statement) compile() (err error) {
	if s.Effect != "Allow" || strings.Contains(strings.Join(s.Action, ""), "*") {
		return fmt.Errorf("only Allow is simulated, with actions in full, and not %s %v", s.Effect, s.Action)
	}
	for operator := range s.Condition {
		if operators[operator] == nil {
			return fmt.Errorf("the operator %s is not simulated", operator)
		}
	}
	var patterns []string
	for _, resource := range s.Resource {
		patterns = append(patterns, strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(resource)))
	}
	s.resources, err = regexp.Compile("^(" + strings.Join(patterns, "|") + ")$")
	return err
}

// awsResource is one of the things on which a call is authorized, with the condition keys that it brings.
type awsResource struct {
	arn  string
	keys map[string][]string
}

// anyResource is for the actions that have no resource-level permissions.
var anyResource = []awsResource{{arn: "*"}}

// denied returns the first resource on which no statement allows the action, or "".
func (p *Policy) denied(action string, resources []awsResource) string {
	for _, resource := range resources {
		if !slices.ContainsFunc(p.statements, func(s statement) bool { return s.allows(action, resource) }) {
			return resource.arn
		}
	}
	return ""
}

func (s *statement) allows(action string, resource awsResource) bool {
	for operator, wanted := range s.Condition {
		for key, want := range wanted {
			if !operators[operator](resource.keys[key], want) {
				return false
			}
		}
	}
	return slices.Contains(s.Action, action) && s.resources.MatchString(resource.arn)
}

// authorizeAWS returns a request's authorize function.
func (c *Cloud) authorizeAWS(action string, resources func() []awsResource) func() string {
	return func() string {
		if !c.allowed(action) {
			return action
		}
		if c.behaviour.Policy != nil {
			if arn := c.behaviour.Policy.denied(action, resources()); arn != "" {
				return action + " on resource: " + arn
			}
		}
		return ""
	}
}

func (c *Cloud) partition() string { return cmp.Or(c.behaviour.Partition, "aws") }

// regionalResource has the tags under the global key and under the service's own.
func (c *Cloud) regionalResource(service, path string, tags map[string]string) awsResource {
	r := awsResource{fmt.Sprintf("arn:%s:%s:%s:%s:%s", c.partition(), service, c.dialect.region, accountID, path), map[string][]string{}}
	for key, value := range tags {
		r.keys["aws:ResourceTag/"+key], r.keys[service+":ResourceTag/"+key] = []string{value}, []string{value}
	}
	return r
}

func clusterTags(untagged bool) map[string]string {
	if untagged {
		return nil
	}
	return map[string]string{clusterTag: "owned"}
}
