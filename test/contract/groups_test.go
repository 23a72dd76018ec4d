package contract

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/cloud/providers"
	"mooring.dev/mooring/pkg/simulator"
)

func TestGroupsOnTheSimulator(t *testing.T) {
	sim, config := startSimulator(t, simulator.AWS, simulator.Behaviour{PageSize: 1})
	provider, err := providers.Groups(t.Context(), "aws", config)
	must(t, err)
	sim.SetTemplate("base", simulator.Template{Latest: 2, Default: 1})
	sim.AddGroup(simulator.Group{Name: "sip", Min: 1, Desired: 2, Max: 2, Launch: simulator.Launch{Template: "base", Version: "$Latest"}})
	sim.AddGroup(simulator.Group{Name: "classic", Desired: 1, Max: 1, Launch: simulator.Launch{Configuration: "old"}})
	groupsContract(t, provider)
}

// groupsContract needs the group "sip", with two instances of at most two, on $Latest of the
// template "base", whose versions are 1 and 2; and "classic", with one from the launch configuration "old".
func groupsContract(t *testing.T, provider cloud.Groups) {
	ctx := t.Context()
	look := func(desired, members int) cloud.Group {
		t.Helper()
		groups, err := provider.Describe(ctx, []string{"sip"})
		if must(t, err); int(groups["sip"].Desired) != desired || len(groups["sip"].Members) != members {
			t.Fatalf("want %d of %d, got %+v", members, desired, groups)
		}
		return groups["sip"]
	}
	state := func(id cloud.InstanceID, want cloud.InstanceState) {
		t.Helper()
		if got, err := provider.Instances(ctx, []cloud.InstanceID{id}); got[id].State != want {
			t.Errorf("%s is %s, not %s: %v", id, got[id].State, want, err)
		}
	}
	if none, err := provider.Describe(ctx, nil); len(none) > 0 || err != nil {
		t.Errorf("no names give %v, %v", none, err)
	}
	groups, err := provider.Describe(ctx, []string{"absent", "classic", "sip"})
	if must(t, err); len(groups) != 2 || groups["classic"].Launch != (cloud.Launch{Configuration: "old"}) {
		t.Fatalf("got %+v", groups)
	}
	group := look(2, 2)
	old := slices.Min(slices.Collect(maps.Keys(group.Members)))
	version, err := provider.Template(ctx, group.Launch)
	if member := group.Members[old]; version.Number != "2" || group.Launch.Version != "$Latest" ||
		!member.InService || member.Zone == "" || member.Launch.TemplateID != group.Launch.TemplateID {
		t.Errorf("got %+v in %+v: %v", version, group, err)
	}

	must(t, provider.Detach(ctx, "sip", old))
	if _, still := look(2, 2).Members[old]; still {
		t.Error("the instance is still a member")
	}
	state(old, cloud.InstanceRunning)
	if err := provider.Attach(ctx, "sip", old); err == nil || errors.Is(err, cloud.ErrDenied) {
		t.Errorf("attaching past the maximum: %v", err)
	}
	must(t, provider.SetMax(ctx, "sip", 3))
	must(t, provider.Attach(ctx, "sip", old))
	look(3, 3)
	must(t, provider.Shrink(ctx, old))
	state(old, cloud.InstanceEnded)

	old = slices.Min(slices.Collect(maps.Keys(look(2, 2).Members)))
	must(t, provider.Detach(ctx, "sip", old))
	must(t, provider.Terminate(ctx, old))
	must(t, provider.Terminate(ctx, old))
	must(t, provider.Terminate(ctx, "i-0fffffffffffffff0"))
	state(old, cloud.InstanceEnded)
	look(2, 2)
	must(t, provider.SetDesired(ctx, "sip", 1))
	look(1, 1)
}
