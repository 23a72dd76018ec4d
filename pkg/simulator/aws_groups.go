package simulator

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// Launch is what an instance is made from: a launch configuration, or a template and its version.
type Launch struct {
	Configuration     string
	Template, Version string
	InstanceType      string
}

// Member is an instance in a group.
type Member struct {
	ID, Zone string
	Launch   Launch
}

// Group is an Auto Scaling group.
type Group struct {
	Name              string
	Min, Desired, Max int
	Launch            Launch
	// Overrides make it a mixed-instances group, which launches their types in turn.
	Overrides []Launch
	// Weight is each override's weighted capacity, if it has one. It changes nothing else.
	Weight string
	// Interfaces is the number that new instances have.
	Interfaces int
	// LaunchFails keeps it from launching, as a lack of capacity does.
	LaunchFails bool
	// LaunchSuspended keeps it from launching too, and has it refuse to attach an instance.
	LaunchSuspended bool
	// Operator is the service that manages it, if one does.
	Operator string
	// Zones are where it launches, and where an instance must be to be attached; the cloud's first zone if empty.
	Zones []string
	// Image is the AMI of new instances.
	Image string
	// Hooks has each lifecycle hook's transition, by its name.
	Hooks map[string]string
	// Refresh is the status of its newest instance refresh, if it has had one.
	Refresh string
	// NodegroupStatus, if set, makes it the group of an EKS managed node group of the same name.
	NodegroupStatus string
	// Untagged is true if it lacks the cluster's tag.
	Untagged bool
	// Members are oldest first.
	Members []Member
}

// Template is a launch template's versions.
type Template struct {
	Latest, Default int
	// Image is that of every version; DefaultImage if empty.
	Image string
}

// SetTemplate makes or changes a launch template.
func (c *Cloud) SetTemplate(name string, template Template) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.templates[name] = template
}

// AddGroup makes a group, which launches its instances at once.
func (c *Cloud) AddGroup(group Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups[group.Name] = &timeline[Group]{}
	c.balance(group)
}

// EditGroup changes a group as a person in the console could.
func (c *Cloud) EditGroup(name string, edit func(*Group)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	group := c.groups[name].now()
	group.Members, group.Overrides = slices.Clone(group.Members), slices.Clone(group.Overrides)
	edit(&group)
	c.balance(group)
}

// Groups returns the groups as they are now, by name.
func (c *Cloud) Groups() []Group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.groupsAt(time.Now())
}

func (c *Cloud) groupsAt(moment time.Time) (groups []Group) {
	for _, name := range slices.Sorted(maps.Keys(c.groups)) {
		if group, existed := c.groups[name].at(moment); existed {
			groups = append(groups, group)
		}
	}
	return groups
}

func (c *Cloud) zonesOf(group Group) []string {
	if len(group.Zones) == 0 {
		return []string{c.dialect.zone}
	}
	return group.Zones
}

func (g Group) has(id string) bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool { return m.ID == id })
}

func (g Group) without(id string) Group {
	g.Members = slices.DeleteFunc(slices.Clone(g.Members), func(m Member) bool { return m.ID == id })
	return g
}

func (c *Cloud) groupOf(id string) (Group, bool) {
	for _, states := range c.groups {
		if group := states.now(); group.has(id) {
			return group, true
		}
	}
	return Group{}, false
}

// balance stores the group, with instances launched, or the oldest ended, until it has its desired capacity.
func (c *Cloud) balance(group Group) {
	for len(group.Members) < group.Desired && !group.LaunchFails && !group.LaunchSuspended {
		instance := c.launch(Instance{Interfaces: group.Interfaces, Zone: c.zonesOf(group)[0], Image: group.Image})
		group.Members = append(slices.Clip(group.Members), Member{instance.ID, instance.Zone, c.nextLaunch(group)})
	}
	victims := group.Members[:max(0, len(group.Members)-group.Desired)]
	group.Members = group.Members[len(victims):]
	c.groups[group.Name].set(group)
	for _, victim := range victims {
		c.setState(victim.ID, Terminated)
	}
}

func (c *Cloud) nextLaunch(group Group) Launch {
	launch := group.Launch
	if len(group.Overrides) > 0 {
		override := group.Overrides[len(group.Members)%len(group.Overrides)]
		if launch.InstanceType = override.InstanceType; override.Template != "" {
			launch = override
		}
	}
	switch template := c.templates[launch.Template]; {
	case launch.Version == "$Latest":
		launch.Version = strconv.Itoa(template.Latest)
	case launch.Template != "" && (launch.Version == "$Default" || launch.Version == ""):
		launch.Version = strconv.Itoa(template.Default)
	}
	return launch
}
