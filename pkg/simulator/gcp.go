package simulator

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Project is the GCP project that the simulator serves.
const Project = "sandbox"

func gcpDialect() dialect {
	const region = "europe-west1"
	return dialect{
		region: region, zone: region + "-b",
		route: func(c *Cloud) {
			c.routeGCE()
			c.routeCloudDNS()
			c.routeGoogleIAM()
		},
		instanceID: func(asked string, serial uint64) string { return cmp.Or(asked, fmt.Sprint("vm-", serial)) },
		addressID:  func(asked string, serial uint64) string { return cmp.Or(asked, fmt.Sprint("address-", serial)) },
		zoneID:     func(serial uint64) string { return fmt.Sprint("zone-", serial) },
		providerID: func(i Instance) string {
			return fmt.Sprintf("gce://%s/%s/%s", cmp.Or(i.Project, Project), i.Zone, i.ID)
		},
		replacesEphemeral: func(Instance) bool { return false },
		isolation:         gcpIsolation,
		clientEnv: func(url, dir, actor string) ([]string, error) {
			key, err := GoogleCredentials(url, actor)
			if err != nil {
				return nil, err
			}
			keyFile := filepath.Join(dir, actor+".json")
			return []string{"GOOGLE_APPLICATION_CREDENTIALS=" + keyFile, "MOORING_GCP_ENDPOINT=" + url, "MOORING_REGION=" + region}, os.WriteFile(keyFile, key, 0o600)
		},
	}
}

// gcpIsolation keeps Google's libraries from the metadata server. They have no switch for it, only an address.
func gcpIsolation(url string) []string {
	return []string{"GCE_METADATA_HOST=" + strings.TrimPrefix(url, "http://")}
}
