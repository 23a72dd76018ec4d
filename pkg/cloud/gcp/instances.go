package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/compute/v1"

	"mooring.dev/mooring/pkg/cloud"
)

const parallelReads = 50

// A kubelet writes its own provider ID, so each part is held to what its URL segment may be.
var providerIDPattern = regexp.MustCompile(`^gce://([a-z0-9][-a-z0-9.:]*/[a-z][-a-z0-9]*/[a-z][-a-z0-9]*)$`)

type vm struct{ project, zone, name string }

func (v vm) id() cloud.InstanceID { return cloud.InstanceID(v.project + "/" + v.zone + "/" + v.name) }

func parseVM(id cloud.InstanceID) (v vm) {
	var rest string
	v.project, rest, _ = strings.Cut(string(id), "/")
	v.zone, v.name, _ = strings.Cut(rest, "/")
	return v
}

func (e *externalAddresses) ParseProviderID(providerID string) (cloud.InstanceID, error) {
	match := providerIDPattern.FindStringSubmatch(providerID)
	if match == nil {
		return "", fmt.Errorf("provider ID %q names no Compute Engine instance", providerID)
	}
	id := cloud.InstanceID(match[1])
	if zone := parseVM(id).zone; regionOf(zone) != e.region {
		return "", fmt.Errorf("the node is in zone %s, and the addresses are in region %s", zone, e.region)
	}
	return id, nil
}

func (e *externalAddresses) Instances(ctx context.Context, ids []cloud.InstanceID) (map[cloud.InstanceID]cloud.Instance, error) {
	var mu sync.Mutex
	found := make(map[cloud.InstanceID]cloud.Instance, len(ids))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, id := range ids {
		reads.Go(func() error {
			instance, err := e.instance(ctx, id)
			if err == nil {
				err = e.checkOwnProject(ctx, &instance)
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				found[id] = instance
			}
			return err
		})
	}
	return found, reads.Wait()
}

// checkOwnProject finds out whether an instance of another project has a static IP of that project, which List does not show.
func (e *externalAddresses) checkOwnProject(ctx context.Context, instance *cloud.Instance) error {
	project := parseVM(instance.ID).project
	if project == e.project || !instance.PublicIP.IsValid() {
		return nil
	}
	reserved, err := e.find(ctx, project, instance.PublicIP)
	if errors.Is(err, cloud.ErrDenied) {
		instance.Unsupported = fmt.Sprintf("its IP %s may be a static one, and telling that takes %s in the project %s", instance.PublicIP, listAddresses.Name, project)
		return nil
	}
	_, instance.Static = reserved[instance.PublicIP]
	return err
}

func (e *externalAddresses) instance(ctx context.Context, id cloud.InstanceID) (cloud.Instance, error) {
	v := parseVM(id)
	in, err := call(ctx, e.session, getInstance, nil, func(ctx context.Context) (*compute.Instance, error) { return e.compute.getInstance(ctx, v) })
	if hasStatus(err, http.StatusNotFound) {
		return cloud.Instance{ID: id, State: cloud.InstanceMissing}, nil
	}
	if err != nil {
		return cloud.Instance{}, err
	}
	out := cloud.Instance{ID: id, UID: strconv.FormatUint(in.Id, 10), State: stateOf(in.Status), Interface: string(id)}
	for _, nic := range in.NetworkInterfaces {
		if nic.Name == primaryInterface && len(nic.AccessConfigs) > 0 {
			config := nic.AccessConfigs[0]
			out.AccessConfig, out.Tier = config.Name, config.NetworkTier
			out.PublicIP, _ = netip.ParseAddr(config.NatIP)
			if config.SetPublicPtr {
				out.PTR = config.PublicPtrDomainName
			}
		}
	}
	return out, nil
}

// stateOf never says "ended": TERMINATED is a stopped instance, and a deleted one is not found.
func stateOf(status string) cloud.InstanceState {
	switch status {
	case "RUNNING":
		return cloud.InstanceRunning
	case "STOPPING", "STOPPED", "SUSPENDING", "SUSPENDED", "TERMINATED":
		return cloud.InstanceStopped
	default:
		return cloud.InstancePending
	}
}
