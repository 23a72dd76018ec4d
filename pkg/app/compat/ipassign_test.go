package compat

import (
	"fmt"
	"strings"
	"testing"
)

func setenv(t *testing.T, variables string) {
	t.Helper()
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestIPAssign(t *testing.T) {
	for _, c := range []struct{ args, env, want string }{
		{"", "", "aws  false map[voice:proxy] map[voice:proxy]"},
		{"-ipTagKey k --ipTagVal=V -nodeKey=a/b --nodeVal c -test", "GROUP=blue", "aws  true map[group:blue k:V] map[a/b:c]"},
		{"-ipTagKey flag -cloud aws -zone flag", "IP_TAG_KEY=k IP_TAG_VAL=v NODE_KEY=n NODE_VAL=m CLOUD=GCP ZONE=us-east1-b GROUP=blue", "gcp us-east1-b false map[k:v] map[n:m]"},
		{"-cloud gcp -zone us-east1-b --region europe-west1 -test=false -v 2", "", "gcp europe-west1 false map[voice:proxy] map[voice:proxy]"},
		{"-nodeKey a/b/c", "", "-nodeKey"},
		{"-ipTagKey=", "", "-ipTagKey"},
	} {
		t.Run(c.args, func(t *testing.T) {
			setenv(t, "GROUP= CLOUD= ZONE= "+c.env)
			o, err := Parse(strings.Fields("ipassign " + c.args))
			got := fmt.Sprint(err)
			if err == nil {
				spec := o.Address.Pool.Spec
				got = fmt.Sprintln(o.Cloud.Name, o.Cloud.Region, o.DryRun.On, spec.AddressSelector.MatchTags, spec.NodeSelector.MatchLabels)
			}
			if !strings.HasPrefix(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestUnknownToolIsNamed(t *testing.T) {
	if _, err := Parse([]string{"kubeip"}); !strings.Contains(fmt.Sprint(err), `got ["kubeip"]`) {
		t.Errorf("got %v", err)
	}
}
