package gcp

import (
	"context"

	"google.golang.org/api/compute/v1"
)

// computeCalls are the few methods of Google's client that Mooring uses. They are
// closures so that the client's type is reachable from no interface: in a build
// that uses text/template, the linker would then keep all of its methods.
type computeCalls struct {
	listAddresses      func(ctx context.Context, project, region, filter, pageToken string) (*compute.AddressList, error)
	getInstance        func(ctx context.Context, v vm) (*compute.Instance, error)
	addAccessConfig    func(ctx context.Context, v vm, config *compute.AccessConfig, requestID string) (*compute.Operation, error)
	deleteAccessConfig func(ctx context.Context, v vm, name, requestID string) (*compute.Operation, error)
	updateAccessConfig func(ctx context.Context, v vm, config *compute.AccessConfig) (*compute.Operation, error)
	waitForOperation   func(ctx context.Context, v vm, name string) (*compute.Operation, error)
	testSubnetwork     func(ctx context.Context, project, region, name, permission string) (*compute.TestPermissionsResponse, error)

	insertAddress    func(ctx context.Context, project, region string, address *compute.Address, requestID string) (*compute.Operation, error)
	getAddress       func(ctx context.Context, project, region, name string) (*compute.Address, error)
	setAddressLabels func(ctx context.Context, project, region, name string, labels *compute.RegionSetLabelsRequest) (*compute.Operation, error)
	waitInRegion     func(ctx context.Context, project, region, name string) (*compute.Operation, error)
}

func newComputeCalls(service *compute.Service) computeCalls {
	return computeCalls{
		listAddresses: func(ctx context.Context, project, region, filter, pageToken string) (*compute.AddressList, error) {
			request := service.Addresses.List(project, region).Context(ctx)
			if filter != "" {
				request.Filter(filter)
			}
			if pageToken != "" {
				request.PageToken(pageToken)
			}
			return request.Do()
		},
		getInstance: func(ctx context.Context, v vm) (*compute.Instance, error) {
			return service.Instances.Get(v.project, v.zone, v.name).Fields("id", "status", "labels", "networkInterfaces").Context(ctx).Do()
		},
		addAccessConfig: func(ctx context.Context, v vm, config *compute.AccessConfig, requestID string) (*compute.Operation, error) {
			return service.Instances.AddAccessConfig(v.project, v.zone, v.name, primaryInterface, config).RequestId(requestID).Context(ctx).Do()
		},
		deleteAccessConfig: func(ctx context.Context, v vm, name, requestID string) (*compute.Operation, error) {
			return service.Instances.DeleteAccessConfig(v.project, v.zone, v.name, name, primaryInterface).RequestId(requestID).Context(ctx).Do()
		},
		updateAccessConfig: func(ctx context.Context, v vm, config *compute.AccessConfig) (*compute.Operation, error) {
			return service.Instances.UpdateAccessConfig(v.project, v.zone, v.name, primaryInterface, config).Context(ctx).Do()
		},
		testSubnetwork: func(ctx context.Context, project, region, name, permission string) (*compute.TestPermissionsResponse, error) {
			request := &compute.TestPermissionsRequest{Permissions: []string{permission}}
			return service.Subnetworks.TestIamPermissions(project, region, name, request).Context(ctx).Do()
		},
		insertAddress: func(ctx context.Context, project, region string, address *compute.Address, requestID string) (*compute.Operation, error) {
			return service.Addresses.Insert(project, region, address).RequestId(requestID).Context(ctx).Do()
		},
		getAddress: func(ctx context.Context, project, region, name string) (*compute.Address, error) {
			return service.Addresses.Get(project, region, name).Context(ctx).Do()
		},
		setAddressLabels: func(ctx context.Context, project, region, name string, labels *compute.RegionSetLabelsRequest) (*compute.Operation, error) {
			return service.Addresses.SetLabels(project, region, name, labels).Context(ctx).Do()
		},
		waitInRegion: func(ctx context.Context, project, region, name string) (*compute.Operation, error) {
			return service.RegionOperations.Wait(project, region, name).Context(ctx).Do()
		},
		waitForOperation: func(ctx context.Context, v vm, name string) (*compute.Operation, error) {
			return service.ZoneOperations.Wait(v.project, v.zone, name).Context(ctx).Do()
		},
	}
}
