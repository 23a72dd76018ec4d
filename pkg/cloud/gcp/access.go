package gcp

import (
	"context"
	"regexp"
	"slices"

	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/compute/v1"

	"mooring.dev/mooring/pkg/cloud"
)

const useAddress, useExternalIP = "compute.addresses.use", "compute.subnetworks.useExternalIp"

var (
	testPermissions   = cloud.Action{Name: "testIamPermissions", Limit: readLimit}
	subnetworkPattern = regexp.MustCompile(`projects/([^/]+)/regions/([^/]+)/subnetworks/([^/]+)$`)
)

// checkProject tests permissions on a whole project, which takes none itself.
func (s *session) checkProject(ctx context.Context, project string, permissions ...string) (checks []cloud.AccessCheck) {
	out, err := call(ctx, s, testPermissions, nil, func(ctx context.Context) (*cloudresourcemanager.TestIamPermissionsResponse, error) {
		service, err := cloudresourcemanager.NewService(ctx, s.clientOptions("/")...)
		if err != nil {
			return nil, err
		}
		return service.Projects.TestIamPermissions(project, &cloudresourcemanager.TestIamPermissionsRequest{Permissions: permissions}).Context(ctx).Do()
	})
	for _, permission := range permissions {
		check := cloud.AccessCheck{Action: permission, On: "project " + project}
		if err != nil {
			check.Untested = err.Error()
		} else if !slices.Contains(out.Permissions, permission) {
			check.Denied = "not granted on the project; a grant on single resources, or with a condition, does not show here"
		}
		checks = append(checks, check)
	}
	return checks
}

func (e *externalAddresses) CheckAccess(ctx context.Context, samples []cloud.Change) []cloud.AccessCheck {
	checks := e.checkProject(ctx, e.project, useAddress)
	if len(samples) == 0 {
		return slices.Concat(checks, e.checkInstances(ctx, e.project), []cloud.AccessCheck{{Action: useExternalIP, Untested: "no pool has both an address and a node yet"}})
	}
	var projects, subnetworks []string
	for _, sample := range samples {
		v := parseVM(sample.Instance.ID)
		if !slices.Contains(projects, v.project) {
			projects, checks = append(projects, v.project), append(checks, e.checkInstances(ctx, v.project)...)
		}
		instance, err := call(ctx, e.session, getInstance, nil, func(ctx context.Context) (*compute.Instance, error) { return e.compute.getInstance(ctx, v) })
		if err != nil {
			checks = append(checks, cloud.AccessCheck{Action: useExternalIP, On: v.name, Untested: err.Error()})
			continue
		}
		for _, nic := range instance.NetworkInterfaces {
			if path := subnetworkPattern.FindStringSubmatch(nic.Subnetwork); nic.Name == primaryInterface && path != nil && !slices.Contains(subnetworks, path[0]) {
				subnetworks, checks = append(subnetworks, path[0]), append(checks, e.checkSubnetwork(ctx, path[1], path[2], path[3]))
			}
		}
	}
	return checks
}

func (e *externalAddresses) checkInstances(ctx context.Context, project string) []cloud.AccessCheck {
	checks := e.checkProject(ctx, project, "compute.networks.useExternalIp", deleteAccessConfig.Name, addAccessConfig.Name, waitForOperation.Name)
	if network := &checks[0]; network.Denied != "" {
		network.Denied, network.Untested = "", "it is not shown on the project; some networks need it, and on a Shared VPC the host project grants it"
	}
	return checks
}

// checkSubnetwork allows for a Shared VPC, whose host project often grants this on single subnetworks.
func (e *externalAddresses) checkSubnetwork(ctx context.Context, project, region, name string) cloud.AccessCheck {
	check := e.checkProject(ctx, project, useExternalIP)[0]
	if check.Denied == "" && check.Untested == "" {
		return check
	}
	out, err := call(ctx, e.session, testPermissions, nil, func(ctx context.Context) (*compute.TestPermissionsResponse, error) {
		return e.compute.testSubnetwork(ctx, project, region, name, useExternalIP)
	})
	onSubnetwork := cloud.AccessCheck{Action: useExternalIP, On: "subnetwork " + name + " of project " + project}
	switch {
	case err != nil && project == e.project:
		return check
	case err != nil:
		onSubnetwork.Untested = "it is not shown on the whole project, and the subnetwork cannot be asked: " + err.Error()
	case !slices.Contains(out.Permissions, useExternalIP):
		onSubnetwork.Denied = "not granted; on a Shared VPC, the host project has to grant it"
	}
	return onSubnetwork
}

func (m *managedZones) CheckAccess(ctx context.Context, _ []cloud.Change) []cloud.AccessCheck {
	checks := m.checkProject(ctx, m.project, createChange.Name, "dns.resourceRecordSets.create", "dns.resourceRecordSets.update", "dns.resourceRecordSets.delete")
	for i, check := range checks {
		// Roles for DNS are often granted zone by zone.
		if check.Denied != "" {
			checks[i].Denied, checks[i].Untested = "", check.Denied
		}
	}
	return checks
}
