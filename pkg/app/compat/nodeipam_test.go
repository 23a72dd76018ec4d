package compat

import (
	"fmt"
	"strings"
	"testing"
)

func TestNodeIPAMController(t *testing.T) {
	for _, c := range []struct{ args, env, want string }{
		{"", "", "[podcidr] :8081   {{true} 15s 10s 2s leases node-ipam-controller  }"},
		{"--enable-leader-election=false --webserver-bind-address=:1 --leader-elect-id me", "IPAM_ENABLE_LEADER_ELECTION=true", "[podcidr] :1   {{false} 15s 10s 2s leases node-ipam-controller  me}"},
		{
			"", "IPAM_API_SERVER_URL=u IPAM_KUBECONFIG=k IPAM_HEALTH_PROBE_ADDR=:2 IPAM_WEBSERVER_BIND_ADDR=:3 IPAM_ENABLE_LEADER_ELECTION=false IPAM_LEASE_DURATION=9s " +
				"IPAM_RENEW_DEADLINE=8s IPAM_LEADER_ELECT_RETRY_PERIOD=1s IPAM_LEADER_ELECT_ID=id IPAM_LEADER_ELECT_NAMESPACE=ns IPAM_RESOURCE_NAME=lock",
			"[podcidr] :2 u k {{false} 9s 8s 1s leases lock ns id}",
		},
	} {
		t.Run(c.args, func(t *testing.T) {
			setenv(t, c.env)
			o, err := Parse(strings.Fields("node-ipam-controller " + c.args))
			if err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprintln(o.Controllers, o.HealthProbeAddress, o.Kubernetes.APIServer, o.Kubernetes.Kubeconfig, o.LeaderElection); got != c.want+"\n" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
