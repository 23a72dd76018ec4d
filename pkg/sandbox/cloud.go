package sandbox

import (
	"io/fs"
	"net/http/httptest"

	"mooring.dev/mooring/deploy"
	"mooring.dev/mooring/pkg/simulator"
)

// Cloud is a simulated cloud, served on loopback.
type Cloud struct {
	*simulator.Cloud
	server *httptest.Server
}

// StartCloud serves a cloud that permits only what the files in deploy/iam do.
func StartCloud(kind simulator.Kind, behaviour simulator.Behaviour, seed uint64) (*Cloud, error) {
	var err error
	if behaviour.Allowed, err = ShippedActions(kind); err != nil {
		return nil, err
	}
	if behaviour.Policy, err = PolicyIn(deploy.Files); err != nil {
		return nil, err
	}
	cloud := simulator.New(kind, behaviour, seed)
	return &Cloud{Cloud: cloud, server: httptest.NewServer(cloud)}, nil
}

// PolicyIn returns the AWS policies of a folder like deploy.
func PolicyIn(deployed fs.FS) (*simulator.Policy, error) {
	documents, err := deploy.AWSPolicies(deployed)
	if err != nil {
		return nil, err
	}
	return simulator.ParsePolicy(documents...)
}

// URL is the cloud's endpoint.
func (c *Cloud) URL() string { return c.server.URL }

// Stop ends the server.
func (c *Cloud) Stop() {
	c.server.CloseClientConnections()
	_ = c.server.Config.Close()
}

// Env returns the variables that point Mooring and the SDKs at this cloud, and
// away from every real one. A key file goes into dir.
func (c *Cloud) Env(dir, actor string) ([]string, error) {
	return c.Kind().ClientEnv(c.URL(), dir, actor)
}
