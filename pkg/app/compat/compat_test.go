package compat

import (
	"flag"
	"testing"

	"k8s.io/klog/v2"
)

func TestEachToolAcceptsEveryFlagOfKlog(t *testing.T) {
	t.Setenv("GOOGLE_CLOUD_DNS_ZONE", "example")
	var klogs flag.FlagSet
	klog.InitFlags(&klogs)
	for _, tool := range tools {
		klogs.VisitAll(func(f *flag.Flag) {
			for _, dashes := range []string{"-", "--"} {
				if _, err := Parse([]string{tool.name, dashes + f.Name + "=" + f.DefValue}); err != nil {
					t.Errorf("%s: %v", tool.name, err)
				}
			}
		})
	}
}

func TestEachToolsOwnPortsAreServed(t *testing.T) {
	t.Setenv("GOOGLE_CLOUD_DNS_ZONE", "example")
	for name, want := range map[string][2]string{
		"node-ipam-controller": {":8081"}, "cyclops-observer": {":8080"}, "k8s-auto-labeller": {":8081", ":8080"}, "estafette-google-cloud-dns": {":9101", ":5000"},
	} {
		if o, err := Parse([]string{name}); err != nil || [2]string{o.HealthProbeAddress, o.Takeover.Address} != want {
			t.Errorf("%s: got %+v (%v)", name, o, err)
		}
	}
}
