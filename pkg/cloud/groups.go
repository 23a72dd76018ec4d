package cloud

import (
	"context"
	"strings"
)

// Groups are the scaling groups of one region. Reads may lag behind changes, and no change has a token against repeats.
type Groups interface {
	// ParseProviderID finds the instance in a Node's spec.providerID.
	ParseProviderID(providerID string) (InstanceID, error)
	// Describe leaves out a group that does not exist.
	Describe(ctx context.Context, names []string) (map[string]Group, error)
	// Template describes the version of its template that a launch names, which may be $Latest or $Default.
	Template(ctx context.Context, launch Launch) (TemplateVersion, error)
	// Instances has an entry for each ID, in a group or not.
	Instances(ctx context.Context, ids []InstanceID) (map[InstanceID]Instance, error)
	// Rollout describes the cloud's own replacement of the group's instances, or returns "" if none is running.
	Rollout(ctx context.Context, group Group) (string, error)
	// TerminationHooks names the hooks that run when the group itself terminates an instance, but for one that only drains its node.
	TerminationHooks(ctx context.Context, group Group) ([]string, error)
	// Protection names the setting for which the cloud refuses to Terminate the instance, or returns "".
	Protection(ctx context.Context, id InstanceID) (string, error)
	// MissingImages returns, for each instance whose image can no longer be launched, that image.
	MissingImages(ctx context.Context, ids []InstanceID) (map[InstanceID]string, error)

	// Detach takes an instance out of its group, which then launches another.
	Detach(ctx context.Context, group string, id InstanceID) error
	// Attach puts it back, and raises the desired capacity by one.
	Attach(ctx context.Context, group string, id InstanceID) error
	// Terminate ends an instance that is in no group. It is no error if there is none.
	Terminate(ctx context.Context, id InstanceID) error
	// Shrink ends a member, and lowers the desired capacity by one.
	Shrink(ctx context.Context, id InstanceID) error
	// SetDesired sets the desired capacity. Below the number of members, the group chooses which to end.
	SetDesired(ctx context.Context, group string, capacity int32) error
	// SetMax sets the maximum size.
	SetMax(ctx context.Context, group string, size int32) error
}

// Group is a scaling group.
type Group struct {
	Name         string
	Desired, Max int32
	// Weighted is true if the capacity counts something other than instances.
	Weighted bool
	// LaunchSuspended is true if the group launches no instance, and lets none be attached.
	LaunchSuspended bool
	// Operator, if set, is the only service that may change the group.
	Operator string
	// Zones are those whose instances can be attached.
	Zones []string
	Tags  map[string]string
	// Launch is what a new member gets, unless one of Overrides is for its type.
	Launch    Launch
	Overrides []Launch
	// Members leaves out the instances that are on their way out, on standby or in a warm pool.
	Members map[InstanceID]Member
}

// Member is an instance in a group.
type Member struct {
	Zone string
	// InService is true once it has started, for as long as the group finds it healthy.
	InService bool
	Launch    Launch
}

// Launch is what an instance is made from: a launch configuration or a template.
type Launch struct {
	Configuration            string
	TemplateID, TemplateName string
	// Version is a number, or for a group also $Latest or $Default.
	Version string
	// InstanceType is empty for an override that picks types by their attributes.
	InstanceType string
	// Image is set for an override that has its own, and for a member where the cloud says. It may name a parameter.
	Image string
}

// ImageIsParameter reports whether the image is looked up at each launch, and so changes with no new version.
func (l Launch) ImageIsParameter() bool { return strings.HasPrefix(l.Image, "resolve:ssm:") }

// TemplateVersion is one version of a launch template.
type TemplateVersion struct{ Number, Image string }
