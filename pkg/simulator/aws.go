package simulator

import (
	"fmt"
	"os"
)

func awsDialect() dialect {
	const region = "eu-west-1"
	return dialect{
		region: region, zone: region + "a",
		route: func(c *Cloud) {
			c.mux.HandleFunc("POST /{$}", c.serveEC2)
			c.mux.HandleFunc("GET /clusters/{cluster}/node-groups/{name}", c.serveNodegroup)
			c.routeRoute53()
		},
		instanceID:        func(_ string, serial uint64) string { return fmt.Sprintf("i-%017x", serial) },
		addressID:         func(_ string, serial uint64) string { return fmt.Sprintf("eipalloc-%017x", serial) },
		zoneID:            func(serial uint64) string { return fmt.Sprintf("Z%013X", serial) },
		providerID:        func(i Instance) string { return fmt.Sprintf("aws:///%s/%s", i.Zone, i.ID) },
		replacesEphemeral: func(i Instance) bool { return !i.Private && i.Interfaces == 1 && i.State == Running },
		isolation:         awsIsolation,
		clientEnv: func(_, _, actor string) ([]string, error) {
			return []string{"AWS_REGION=" + region, "AWS_ACCESS_KEY_ID=" + actor, "AWS_SECRET_ACCESS_KEY=simulated"}, nil
		},
	}
}

// awsIsolation keeps the AWS SDK from the machine's own settings and from every host but url.
func awsIsolation(url string) []string {
	return []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		// The client that fetches credentials heeds only its own variable.
		"AWS_ENDPOINT_URL=" + url, "AWS_ENDPOINT_URL_STS=" + url,
	}
}
