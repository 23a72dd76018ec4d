package simulator

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

func (c *Cloud) routeGoogleIAM() {
	c.mux.HandleFunc("POST /v1/projects/{method}", func(w http.ResponseWriter, r *http.Request) {
		project, ok := strings.CutSuffix(r.PathValue("method"), ":testIamPermissions")
		if !ok {
			http.NotFound(w, r)
			return
		}
		r.SetPathValue("project", project)
		c.testPermissions(w, r, "", func(permission string) bool { return c.grantedIn(project, permission) })
	})
	c.mux.HandleFunc("POST /compute/v1/projects/{project}/regions/{region}/subnetworks/{name}/testIamPermissions", func(w http.ResponseWriter, r *http.Request) {
		c.testPermissions(w, r, "compute.subnetworks.list", c.grantedOnSubnetwork)
	})
}

// testPermissions answers with those that are granted. The call itself needs one permission, or none.
func (c *Cloud) testPermissions(w http.ResponseWriter, r *http.Request, needs string, granted func(string) bool) {
	var body struct {
		Permissions []string `json:"permissions,omitempty"`
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		invalid(err.Error()).reply().send(w)
		return
	}
	c.serveGoogle(w, r, Call{Action: needs, DryRun: true}, gceReads, func(Call, Effect) reply {
		body.Permissions = slices.DeleteFunc(body.Permissions, func(permission string) bool { return !granted(permission) })
		return jsonReply(http.StatusOK, body)
	})
}

func (c *Cloud) projectExists(project string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, other := c.behaviour.OtherProjects[project]
	return other || project == Project
}

func (c *Cloud) grantedIn(project, permission string) bool {
	if project == Project {
		return c.allowed(permission)
	}
	return slices.Contains(c.behaviour.OtherProjects[project], permission)
}

func (c *Cloud) grantedOnSubnetwork(permission string) bool {
	return c.grantedIn(cmp.Or(c.behaviour.HostProject, Project), permission) || slices.Contains(c.behaviour.SubnetworkGrants, permission)
}

// authorizeGoogle returns a permission that the call lacks, or "". On a Shared VPC, the host project grants those on the network.
func (c *Cloud) authorizeGoogle(project string, call Call) string {
	for _, permission := range call.Permissions() {
		granted := c.grantedIn(project, permission)
		if c.behaviour.HostProject != "" && strings.HasSuffix(permission, "networks.useExternalIp") {
			granted = c.grantedOnSubnetwork(permission)
		}
		if !granted {
			return permission
		}
	}
	if c.behaviour.DeletionUsesSubnetwork && call.Action == "compute.instances.deleteAccessConfig" && !c.grantedOnSubnetwork(useExternalIP) {
		return useExternalIP
	}
	return ""
}

const useExternalIP = "compute.subnetworks.useExternalIp"
