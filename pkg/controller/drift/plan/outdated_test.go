package plan

import (
	"strings"
	"testing"

	"mooring.dev/mooring/pkg/cloud"
)

func TestLaunchDrift(t *testing.T) {
	launch := func(id, version, kind, image string) cloud.Launch {
		return cloud.Launch{TemplateID: id, TemplateName: "web", Version: version, InstanceType: kind, Image: image}
	}
	mixed := cloud.Group{Launch: launch("lt-1", "2", "", ""), Overrides: []cloud.Launch{launch("lt-1", "2", "m7i", "ami-new"), launch("lt-2", "5", "m7g", "")}}
	byAttributes := cloud.Group{Launch: mixed.Launch, Overrides: []cloud.Launch{mixed.Launch, launch("lt-2", "5", "", "")}}
	for _, c := range []struct {
		group cloud.Group
		has   cloud.Launch
		want  string
	}{
		{mixed, launch("lt-1", "2", "m7i", "ami-new"), ""},
		{mixed, launch("lt-1", "2", "m7i", ""), ""},
		{mixed, launch("", "2", "dropped", "ami-any"), ""},
		{mixed, launch("lt-1", "$Latest", "m7i", ""), ""},
		{byAttributes, launch("lt-2", "5", "any", ""), ""},
		{cloud.Group{}, launch("lt-1", "1", "", ""), ""},
		{mixed, launch("lt-1", "2", "m7i", "ami-old"), "image ami-old, and its group ami-new"},
		{mixed, launch("lt-1", "2", "m7g", ""), "version 2, and its group launch template web version 5"},
		{mixed, launch("lt-1", "3", "m7i", ""), "version 3, and its group version 2"},
		{mixed, cloud.Launch{Configuration: "old"}, "launch configuration old, and its group launch template"},
		{mixed, cloud.Launch{}, "no launch template or configuration"},
	} {
		if got := launchDrift(c.group, c.has); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q, want %q", c.has, got, c.want)
		}
	}
}
