package compat

import (
	"cmp"
	"errors"

	"mooring.dev/mooring/pkg/app"
)

var estafetteDNS = tool{
	name: "estafette-google-cloud-dns",
	defaults: map[string]string{
		"controllers": "dns", "cloud": "gcp", "dns-adopt": "true", "health-probe-address": "",
		// Use a separate lease: sharing Mooring's would block a Mooring that runs in the same namespace.
		"leader-elect-resource-name": "estafette-google-cloud-dns",
	},
	flags: func() ownFlags { return &estafetteFlags{} },
}

type estafetteFlags struct {
	Project         app.Word `long:"project" env:"GOOGLE_CLOUD_DNS_PROJECT" description:"Project of the zone"`
	Zone            app.List `long:"zone" env:"GOOGLE_CLOUD_DNS_ZONE" description:"Name of the managed zone"`
	ListenAddress   string   `long:"listen-address" default:":9101" description:"Where to serve metrics and probes, unless --health-probe-address is set"`
	LivenessAddress string   `long:"liveness-address" default:":5000" description:"Where the old tool's chart asks for /liveness"`
}

func (f *estafetteFlags) apply(o *app.Options) error {
	o.HealthProbeAddress = cmp.Or(o.HealthProbeAddress, f.ListenAddress)
	o.Takeover.Address, o.Takeover.LivenessPath = f.LivenessAddress, "/liveness"
	o.Cloud.Flags["gcp-project"] = cmp.Or(string(f.Project), o.Cloud.Flags["gcp-project"])
	o.DNS.Zones, o.DNS.Estafette = append(f.Zone, o.DNS.Zones...), true
	if len(o.DNS.Zones) == 0 && !o.Version.On {
		return errors.New("--zone or GOOGLE_CLOUD_DNS_ZONE must name a managed zone")
	}
	return nil
}
