package simulator

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
)

func projectURL(project string) string {
	return "https://www.googleapis.com/compute/v1/projects/" + cmp.Or(project, Project)
}

// Compute Engine counts requests by the minute, for groups of methods.
var (
	gceReads  = limit{"read", 1500, 25}
	gceWrites = limit{"write", 1500, 25}
	gceWaits  = limit{"operation read", 1500, 25}
)

func (c *Cloud) routeGCE() {
	c.gce = gceState{operations: map[string]*operation{}, requests: map[string]*operation{}}
	const project = "/compute/v1/projects/{project}"
	const instance = project + "/zones/{zone}/instances/{instance}"
	c.mux.HandleFunc("POST /token", serveToken)
	c.mux.HandleFunc("GET "+project+"/regions/{region}/addresses", c.listAddresses)
	c.mux.HandleFunc("POST "+project+"/regions/{region}/addresses", c.insertAddress)
	c.mux.HandleFunc("GET "+project+"/regions/{region}/addresses/{address}", c.getAddress)
	c.mux.HandleFunc("POST "+project+"/regions/{region}/addresses/{address}/setLabels", c.setAddressLabels)
	c.mux.HandleFunc("POST "+project+"/regions/{region}/operations/{operation}/wait", c.waitForOperation)
	c.mux.HandleFunc("GET "+instance, c.getInstance)
	c.mux.HandleFunc("POST "+instance+"/addAccessConfig", c.addAccessConfig)
	c.mux.HandleFunc("POST "+instance+"/updateAccessConfig", c.updateAccessConfig)
	c.mux.HandleFunc("POST "+instance+"/deleteAccessConfig", c.deleteAccessConfig)
	c.mux.HandleFunc("POST "+project+"/zones/{zone}/operations/{operation}/wait", c.waitForOperation)
}

type gceAddress struct {
	Name        string            `json:"name"`
	Address     string            `json:"address"`
	Type        string            `json:"addressType"`
	Status      string            `json:"status"`
	Tier        string            `json:"networkTier"`
	Labels      map[string]string `json:"labels,omitempty"`
	Users       []string          `json:"users,omitempty"`
	Fingerprint string            `json:"labelFingerprint,omitempty"`
}

func (c *Cloud) gceAddress(a Address) gceAddress {
	out := gceAddress{Name: a.ID, Address: a.IP.String(), Type: "EXTERNAL", Status: "IN_USE", Tier: a.Tier, Labels: a.Tags, Fingerprint: fingerprint(a.Tags)}
	if a.Internal {
		out.Type = "INTERNAL"
	}
	switch {
	case a.Instance != "":
		out.Users = []string{fmt.Sprintf("%s/zones/%s/instances/%s", projectURL(c.instances[a.Instance].now().Project), c.instances[a.Instance].now().Zone, a.Instance)}
	case a.Service != "":
		out.Users = []string{fmt.Sprintf("%s/regions/%s/routers/%s", projectURL(a.Project), c.dialect.region, a.Service)}
	default:
		out.Status = "RESERVED"
	}
	return out
}

// A value with dots, such as an IP, must be quoted.
var gceTermPattern = regexp.MustCompile(`^\s*\(?\s*([\w.-]+)\s*=\s*(?:"([^"]*)"|([\w-]+))\s*\)?`)

func (a gceAddress) matches(filter string) (matches, valid bool) {
	if either, or, found := strings.Cut(filter, " OR "); found {
		first, firstValid := a.matches(either)
		second, secondValid := a.matches(or)
		return first || second, firstValid && secondValid
	}
	matches = true
	for strings.TrimSpace(filter) != "" {
		term := gceTermPattern.FindStringSubmatch(filter)
		if term == nil {
			return false, false
		}
		got, known := map[string]string{"name": a.Name, "address": a.Address, "addressType": a.Type, "status": a.Status}[term[1]]
		if key, isLabel := strings.CutPrefix(term[1], "labels."); isLabel {
			got, known = a.Labels[key], true
		}
		if !known {
			return false, false
		}
		matches, filter = matches && got == term[2]+term[3], filter[len(term[0]):]
	}
	return matches, true
}

func (c *Cloud) listAddresses(w http.ResponseWriter, r *http.Request) {
	c.serveGoogle(w, r, Call{Action: "compute.addresses.list"}, gceReads, func(_ Call, effect Effect) reply {
		if region := r.PathValue("region"); region != c.dialect.region {
			return invalid("Invalid value for field 'region': '" + region + "'. Unknown region.").reply()
		}
		filter := r.FormValue("filter")
		if _, valid := (gceAddress{}).matches(filter); !valid {
			return invalid("Invalid list filter expression: '" + filter + "'").reply()
		}
		var out struct {
			Items []gceAddress `json:"items,omitempty"`
			Next  string       `json:"nextPageToken,omitempty"`
		}
		start, _ := netip.ParseAddr(r.FormValue("pageToken"))
		asked, _ := strconv.Atoi(r.FormValue("maxResults"))
		for _, address := range c.addressesAt(c.readMoment()) {
			listed := c.gceAddress(address)
			if matches, _ := listed.matches(filter); !matches || !inProject(r, address.Project) || (effect == Empty && !start.IsValid()) || address.IP.Less(start) {
				continue
			}
			if len(out.Items) == cmp.Or(c.behaviour.PageSize, min(asked, 500), 500) {
				out.Next = listed.Address
				break
			}
			out.Items = append(out.Items, listed)
		}
		return jsonReply(http.StatusOK, out)
	})
}

type gceAccessConfig struct {
	Name   string `json:"name"`
	Type   string `json:"type,omitempty"`
	NatIP  string `json:"natIP,omitempty"`
	Tier   string `json:"networkTier,omitempty"`
	SetPTR bool   `json:"setPublicPtr,omitempty"`
	PTR    string `json:"publicPtrDomainName,omitempty"`
}

// gceListedConfig has the fields that addAccessConfig is not known to take.
type gceListedConfig struct {
	gceAccessConfig
	SecurityPolicy string `json:"securityPolicy,omitempty"`
	IPCollection   string `json:"ipCollection,omitempty"`
}

func (c *Cloud) defaultTier() string { return cmp.Or(c.behaviour.DefaultTier, "PREMIUM") }

// SetPTR sets the PTR name of an instance's access config, as a person in the console could.
func (c *Cloud) SetPTR(id, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setPTR(id, name)
}

func (c *Cloud) setPTR(id, name string) {
	instance := c.instances[id].now()
	instance.PTR = name
	c.instances[id].set(instance)
}

type gceInterface struct {
	Name          string            `json:"name"`
	Subnetwork    string            `json:"subnetwork"`
	NetworkIP     string            `json:"networkIP,omitempty"`
	AccessConfigs []gceListedConfig `json:"accessConfigs,omitempty"`
}

// findInstance does not lag: only Compute Engine's listings do.
func (c *Cloud) findInstance(r *http.Request) (Instance, *googleProblem) {
	instance, exists := c.instances[r.PathValue("instance")].at(time.Now())
	if !exists || instance.State == Terminated || instance.Zone != r.PathValue("zone") || !inProject(r, instance.Project) {
		return instance, new(notFound(fmt.Sprintf("projects/%s/zones/%s/instances/%s", r.PathValue("project"), r.PathValue("zone"), r.PathValue("instance"))))
	}
	return instance, nil
}

func (c *Cloud) getInstance(w http.ResponseWriter, r *http.Request) {
	c.serveGoogle(w, r, Call{Action: "compute.instances.get", Instance: r.PathValue("instance")}, gceReads, func(Call, Effect) reply {
		instance, problem := c.findInstance(r)
		if problem != nil {
			return problem.reply()
		}
		interfaces := make([]gceInterface, instance.Interfaces)
		for i := range interfaces {
			interfaces[i].Name = "nic" + strconv.Itoa(i)
			interfaces[i].Subnetwork = fmt.Sprintf("%s/regions/%s/subnetworks/nodes", projectURL(cmp.Or(c.behaviour.HostProject, instance.Project)), c.dialect.region)
		}
		interfaces[0].NetworkIP = instance.PrivateIP.String()
		if instance.AccessConfig != "" {
			config := gceAccessConfig{Name: instance.AccessConfig, Type: "ONE_TO_ONE_NAT", Tier: instance.Tier, SetPTR: instance.PTR != "", PTR: instance.PTR}
			if instance.PublicIP.IsValid() {
				config.NatIP = instance.PublicIP.String()
			}
			interfaces[0].AccessConfigs = []gceListedConfig{{config, instance.SecurityPolicy, instance.IPCollection}}
		}
		var out struct {
			ID         uint64            `json:"id,string,omitempty"`
			Name       string            `json:"name,omitempty"`
			Status     string            `json:"status,omitempty"`
			Labels     map[string]string `json:"labels,omitempty"`
			Interfaces []gceInterface    `json:"networkInterfaces,omitempty"`
		}
		for field := range strings.SplitSeq(cmp.Or(r.FormValue("fields"), "id,name,status,labels,networkInterfaces"), ",") {
			switch field {
			case "id":
				out.ID = instance.Number
			case "name":
				out.Name = instance.ID
			case "status":
				out.Status = map[State]string{Pending: "STAGING", Running: "RUNNING", Stopping: "STOPPING", ShuttingDown: "STOPPING", Stopped: "TERMINATED"}[instance.State]
			case "labels":
				if !instance.Untagged {
					out.Labels = map[string]string{"goog-gke-node": ""}
				}
			case "networkInterfaces":
				out.Interfaces = interfaces
			default:
				return invalid(notSimulated("fields=" + field)).reply()
			}
		}
		return jsonReply(http.StatusOK, out)
	})
}
