package sandbox

import (
	"net/http/httptest"
	"os"
	"path/filepath"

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
	cloud := simulator.New(kind, behaviour, seed)
	return &Cloud{Cloud: cloud, server: httptest.NewServer(cloud)}, nil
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
	env := []string{
		"MOORING_CLOUD=" + string(c.Kind()),
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_ENDPOINT_URL=" + c.URL(),
		// Google's libraries have no switch for the metadata server, only an address.
		"GCE_METADATA_HOST=" + c.server.Listener.Addr().String(),
	}
	if c.Kind() == simulator.AWS {
		return append(env, "AWS_REGION="+c.Kind().Region(), "AWS_ACCESS_KEY_ID="+actor, "AWS_SECRET_ACCESS_KEY=simulated"), nil
	}
	key, err := simulator.GoogleCredentials(c.URL(), actor)
	if err != nil {
		return nil, err
	}
	keyFile := filepath.Join(dir, actor+".json")
	return append(env, "GOOGLE_APPLICATION_CREDENTIALS="+keyFile, "MOORING_GCP_ENDPOINT="+c.URL(), "MOORING_REGION="+c.Kind().Region()),
		os.WriteFile(keyFile, key, 0o600)
}
